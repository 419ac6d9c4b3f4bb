import copy
import gzip
import itertools
import pickle
import threading
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest
from torch.utils.data import DataLoader, IterableDataset

import torchrecords as tr
from tests.support import (
    example,
    ids,
    needs_native,
    noise,
    numbered,
    open_numbered,
    plain,
    source_of,
    write,
)
from torchrecords._loading import iteration

MIB = 1 << 20


class Tagged(IterableDataset):
    """Many streams through one set of workers, as spawning a set for each would take minutes."""

    def __init__(self, streams):
        self.streams = streams

    def __iter__(self):
        for key, stream in self.streams.items():
            yield str(key), [ids([item]) for item in stream]


@pytest.mark.slow
@pytest.mark.parametrize(("workers", "method"), [(0, None), (1, "fork"), (2, "spawn"), (3, "fork")])
def test_coverage_is_exact_steps_are_equal_and_len_is_true(tmp_path, workers, method):
    datasets = {size: numbered(tmp_path / str(size), size) for size in (0, 1, 2, 7, 24, 50)}
    modes = [(4, "window"), (4, "global"), (None, "window"), (3, False)]
    cases = list(itertools.product(datasets, [1, 2, 3], ["pad", "drop", "keep"], modes))
    streams = {
        (size, ranks, remainder, mode, rank): tr.IterableRecordDataset(
            datasets[size],
            mode[0],
            shuffle=mode[1],
            remainder=remainder,
            window_bytes=1000,
            rank=rank,
            world_size=ranks,
        )
        for size, ranks, remainder, mode in cases
        for rank in range(ranks)
    }
    lanes = defaultdict(list)
    for key, batches in DataLoader(
        Tagged(streams), None, num_workers=workers, multiprocessing_context=method
    ):
        lanes[key].append(batches)
    for case in cases:
        size, ranks, remainder, (batch_size, _) = case
        real, counts = [], []
        for rank in range(ranks):
            stream = streams[(*case, rank)]
            turns = itertools.zip_longest(*lanes[str((*case, rank))])
            batches = [batch for turn in turns for batch in turn if batch]
            numbers = [number for batch in batches for number in batch]
            assert len(batches) == len(stream)
            assert all(
                len(b) == (batch_size or 1) for b in batches[: None if remainder == "drop" else -1]
            )
            assert numbers == stream.indices().tolist()
            real += numbers[: len(numbers) - stream.num_padded]
            counts.append(len(numbers))
        kept = size - size % (ranks * (batch_size or 1)) if remainder == "drop" else size
        assert len(real) == len(set(real)) == kept
        assert max(counts) - min(counts) <= (remainder == "keep")
        assert sum(counts) - kept < (ranks if remainder == "pad" else 1)


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", [False, "global"])
@pytest.mark.parametrize("batch_size", [None, 8])
def test_batches_depend_on_neither_workers_nor_threads(tmp_path, shuffle, batch_size):
    dataset = numbered(tmp_path / "data", 61)

    def run(workers, threads):
        stream = tr.IterableRecordDataset(dataset, batch_size, shuffle=shuffle, num_threads=threads)
        loader = DataLoader(stream, None, num_workers=workers)
        return plain(list(loader)), len(loader)

    assert run(0, 0) == run(0, 3) == run(3, None)
    assert (
        ids(tr.IterableRecordDataset(dataset, batch_size, shuffle=shuffle)) == list(range(61))
    ) != bool(shuffle)


@pytest.mark.parametrize("shuffle", ["global", "window"])
def test_variable_lengths_survive_being_cut_into_batches(tmp_path, shuffle, kernels):
    path = write(
        tmp_path / "data", [example({"s": [[n] * (n % 3)] * (n % 4)}, id=n) for n in range(50)]
    )
    dataset = tr.TFRecordDataset(path, "auto")
    for batch in tr.IterableRecordDataset(dataset, 7, shuffle=shuffle, window_bytes=500):
        assert plain(batch["s"]) == [[[n] * (n % 3)] * (n % 4) for n in batch["id"].tolist()]
    samples = tr.IterableRecordDataset(dataset, shuffle=shuffle)
    batch = next(iter(DataLoader(samples, 5)))
    assert plain(batch) == plain(dataset.read_batch(batch["id"]))


def test_seed_and_epoch_both_choose_the_order(tmp_path):
    dataset, orders = numbered(tmp_path / "data", 40), []
    for seed, epoch in [(0, 0), (0, 1), (1, 0), (0, 0)]:
        stream = tr.IterableRecordDataset(dataset, 8, shuffle=True, seed=seed)
        stream.set_epoch(epoch)
        orders.append(tuple(ids(stream)))
    assert (len(set(orders)), orders[0]) == (3, orders[3])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "copied"),
    [
        ("fork", lambda s: s),
        ("fork", copy.deepcopy),
        ("fork", lambda s: pickle.loads(pickle.dumps(s))),
        ("spawn", lambda s: s),
    ],
)
def test_set_epoch_reaches_persistent_workers(tmp_path, method, copied):
    stream = copied(tr.IterableRecordDataset(numbered(tmp_path / "data", 40), 4, shuffle=True))
    loader = DataLoader(
        stream, None, num_workers=2, persistent_workers=True, multiprocessing_context=method
    )
    for epoch in (0, 5, 1):
        stream.set_epoch(epoch)
        expected, batches = stream.indices().tolist(), iter(loader)
        stream.set_epoch(99)  # Too late for this iteration, however slowly its workers start.
        assert ids(batches) == expected


def test_the_rank_is_looked_up_when_it_is_needed(tmp_path, monkeypatch):
    dataset = numbered(tmp_path / "data", 6)
    stream = tr.IterableRecordDataset(dataset)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert ids(stream) == [1, 4]
    assert ids(tr.IterableRecordDataset(dataset, rank=0, world_size=2)) == [0, 2, 4]


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"shuffle": "yes"},
        {"remainder": "wrap"},
        {"rank": 1},
        {"rank": 2, "world_size": 2},
        {"window_bytes": 0},
        {"num_threads": -1},
        {"lanes": 0},
    ],
)
def test_a_wrong_option_is_refused_by_name(tmp_path, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        tr.IterableRecordDataset(numbered(tmp_path / "data", 1), **options)


@pytest.mark.parametrize("shuffle", ["global", "window"])
def test_threads_end_when_the_loop_is_left(tmp_path, shuffle):
    def reading():
        return [
            thread for thread in threading.enumerate() if thread.name.startswith("torchrecords")
        ]

    def fail(sample):
        assert threading.current_thread() is threading.main_thread()
        raise KeyError

    dataset = numbered(tmp_path / "data", 100, filler=100_000)
    for threads in (0, 2):
        for _ in tr.RecordLoader(
            tr.IterableRecordDataset(dataset, 2, shuffle=shuffle, num_threads=threads)
        ):
            assert bool(reading()) == bool(threads)
            break
        assert not reading()
    with pytest.raises(KeyError) as caught:
        list(
            tr.IterableRecordDataset(
                open_numbered(tmp_path / "data", transform=fail), 2, shuffle=shuffle
            )
        )
    assert (caught.traceback[-1].name, reading()) == ("fail", [])


@pytest.fixture(scope="module")
def sorted_by_label(tmp_path_factory):
    """48 MiB, compressed, in which the first byte of each record counts from 0 to 9."""
    rows = np.frombuffer(noise(48 * MIB), np.uint8).reshape(-1, 1024).copy()
    rows[:, 0] = np.arange(len(rows)) * 10 // len(rows)
    path = tmp_path_factory.mktemp("sorted") / "data"
    path.write_bytes(gzip.compress(rows.tobytes(), 1))
    tr.build_index(path, fixed_length=True)
    return lambda: tr.FixedLengthRecordDataset(path, 1024, dtype="u1")


@pytest.mark.slow
@needs_native
@pytest.mark.parametrize("window_bytes", [4 * MIB, None])
def test_two_ranks_of_two_workers_inflate_little_twice(sorted_by_label, window_bytes, monkeypatch):
    inflated = records = 0
    for rank, worker in itertools.product(range(2), range(2)):
        info = type("WorkerInfo", (), {"id": worker, "num_workers": 2})
        monkeypatch.setattr(iteration, "get_worker_info", lambda info=info: info)
        dataset = sorted_by_label()
        options = {"window_bytes": window_bytes, "rank": rank, "world_size": 2}
        records += sum(map(len, tr.IterableRecordDataset(dataset, 100, shuffle=True, **options)))
        inflated += source_of(dataset).meter.inflated
    assert records == 48 * 1024
    assert inflated <= 1.5 * 48 * MIB


@needs_native
def test_windows_mix_no_worse_than_a_shuffle_buffer_of_their_size(sorted_by_label):
    rng, count = np.random.default_rng(0), 48 * 1024
    buffer, buffered = list(range(4096)), []
    for number in range(4096, count):  # What tf.data's shuffle does.
        place = rng.integers(4096)
        buffered.append(buffer[place] * 10 // count)
        buffer[place] = number

    def entropy(batches):
        shares = [np.unique(batch, return_counts=True)[1] / len(batch) for batch in batches]
        return np.mean([-(share * np.log2(share)).sum() for share in shares])

    stream = tr.IterableRecordDataset(
        sorted_by_label(), 128, shuffle="window", window_bytes=4 * MIB
    )
    assert entropy(batch[:, 0].numpy() for batch in stream) >= entropy(
        np.reshape(buffered, (-1, 128))
    )


def test_streams_side_by_side_never_share_a_window(tmp_path):
    sets = [[b"%d %d" % (name, number) for number in range(3000)] for name in range(3)]
    streams = [
        tr.IterableRecordDataset(
            tr.TFRecordDataset(write(tmp_path / str(name), records)),
            7,
            shuffle="window",
            window_bytes=20_000,
        )
        for name, records in enumerate(sets)
    ]
    steps = list(zip(*streams, strict=True))
    for records, batches in zip(sets, zip(*steps, strict=True), strict=True):
        assert sorted(itertools.chain(*batches)) == sorted(records)


@pytest.mark.slow
def test_memory_follows_window_bytes_even_where_records_are_far_above_the_mean(tmp_path):
    """Sized by the mean, one window would hold all 60 MB of the large records."""
    with tr.TFRecordWriter(tmp_path / "data", compression_type="GZIP") as writer:
        for record in [b""] * 200_000 + [bytes(100_000)] * 600:
            writer.write(record)
    stream = tr.IterableRecordDataset(
        tr.TFRecordDataset(tmp_path / "data"), 8, window_bytes=MIB, num_threads=1
    )
    tracemalloc.start()
    try:
        assert sum(map(len, stream)) == 200_600
        assert tracemalloc.get_traced_memory()[1] < 32 * MIB
    finally:
        tracemalloc.stop()
