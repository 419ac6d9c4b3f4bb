import pickle
import threading
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import epoch_in_stages, ids, numbered, open_numbered, write


@pytest.fixture
def dataset(tmp_path):
    return numbered(tmp_path / "data", 60)


def with_noise(sample, rng):
    return {"id": sample["id"], "noise": rng.integers(1 << 60)}


def noise_by_id(batches):
    return {
        number: noise
        for batch in batches
        for number, noise in zip(ids([batch]), batch["noise"].reshape(-1).tolist(), strict=True)
    }


@pytest.mark.parametrize(
    ("batch_size", "shuffle", "threads", "workers"),
    [(7, False, 0, 0), (None, "global", 3, 0), (4, "window", None, 2)],
)
def test_a_samples_generator_depends_on_nothing_about_the_loader(
    dataset, batch_size, shuffle, threads, workers
):
    noisy = dataset.map(with_noise, seed=5)
    stream = tr.IterableRecordDataset(noisy, batch_size, shuffle=shuffle, num_threads=threads)
    loader = tr.RecordLoader(stream, num_workers=workers)
    for epoch in range(2):
        noisy.set_epoch(epoch)
        assert noise_by_id(loader) == noise_by_id(DataLoader(noisy, 9))


def test_a_resume_on_other_ranks_repeats_the_noise(dataset):
    noisy = dataset.map(with_noise, seed=5)
    samples, _ = epoch_in_stages(noisy, [(2, 4, 3), (3, 5, None)], shuffle=True)
    assert {s["id"]: s["noise"] for s in samples} == noise_by_id(noisy)


def test_seed_epoch_and_sample_each_change_the_generator(dataset):
    values = []
    for seed, epoch in [(0, 0), (0, 1), (1, 0), (-1, 0)]:
        noisy = dataset.map(with_noise, seed=seed)
        noisy.set_epoch(epoch)
        values += noise_by_id(noisy).values()
    assert len(set(values)) == 4 * len(dataset)


def test_a_samples_generator_can_be_pickled_and_can_spawn_others(dataset):
    def draw(sample, rng):
        assert pickle.loads(pickle.dumps(rng)).random() == rng.random()
        return [one.random() for one in [rng, *rng.spawn(2), *rng.spawn(1)]]

    drawn = dataset.map(draw, seed=0)
    assert drawn[3] == drawn[3]
    assert len({*drawn[3], *drawn[4]}) == 8


@pytest.mark.parametrize("advance", [False, True])
def test_a_source_gets_new_generators_on_each_pass(dataset, advance):
    noisy = dataset.map(with_noise, seed=0)
    mixed = tr.MixedDataset([noisy], [1], length=150, advance=advance)
    loader = tr.RecordLoader(tr.IterableRecordDataset(mixed, 150))
    assert len({noise for _ in range(3) for b in loader for noise in b["noise"].tolist()}) == 450


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_set_epoch_reaches_the_persistent_workers_of_a_stock_loader(dataset, method):
    noisy = dataset.map(with_noise, seed=0)
    options = {"persistent_workers": True, "multiprocessing_context": method}
    loader = DataLoader(noisy, 30, num_workers=1, **options)
    for epoch in (0, 4):
        noisy.set_epoch(epoch)
        assert noise_by_id(loader) == noise_by_id(noisy)


@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_map_runs_on_several_threads_and_keeps_its_order(dataset, batch_size):
    together, seen = threading.Barrier(3, timeout=20), set()

    def meet(sample):
        # The first samples are mapped here, to see whether that moves a global generator.
        if sample["id"] >= 8 and threading.current_thread() not in seen:
            seen.add(threading.current_thread())
            together.wait()
        return sample

    stream = tr.IterableRecordDataset(dataset.map(meet), batch_size, num_threads=3)
    assert ids(stream) == list(range(60))
    assert threading.main_thread() not in seen


def test_a_transform_beneath_a_map_still_runs_in_order_on_the_iterating_thread(dataset, tmp_path):
    calls = []

    def note(sample):
        calls.append((threading.current_thread(), int(sample["id"])))
        return sample

    mapped = open_numbered(tmp_path / "data", transform=note).map(dict)
    order = ids(tr.IterableRecordDataset(mapped, 4, shuffle=True, num_threads=3))
    assert calls == [(threading.main_thread(), number) for number in order]


def test_a_map_gets_a_thread_for_each_of_the_ranks_cores(dataset, monkeypatch):
    monkeypatch.setattr("torchrecords._loading.pipeline.cores_of_rank", lambda: 7)
    before = set(threading.enumerate())
    batches = iter(tr.IterableRecordDataset(dataset.map(dict), 1))
    next(batches)
    started = [thread.name for thread in set(threading.enumerate()) - before]
    assert started.count("torchrecords-read") == 7


def test_torch_takes_one_thread_in_a_map_and_keeps_its_own_elsewhere(dataset):
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        counting = dataset.map(lambda _: torch.get_num_threads())
        assert set(list(tr.IterableRecordDataset(counting, num_threads=2))[8:]) == {1}
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def without_multiples_of_three(sample):
    return sample if sample["id"] % 3 else None


def test_none_leaves_a_sample_out_and_steps_stay_equal(dataset):
    some = dataset.map(without_multiples_of_three).map(lambda sample: {"id": sample["id"]})
    streams = [tr.IterableRecordDataset(some, 5, rank=rank, world_size=2) for rank in range(2)]
    ranks = list(map(list, streams))
    kept = [number for number in range(60) if number % 3]
    assert list(map(len, ranks)) == [6, 6]
    assert sorted(ids(ranks[0] + ranks[1])) == ids(DataLoader(some, 5)) == kept
    assert some[3] is None


@pytest.mark.parametrize("batch_size", [None, 1])
def test_a_step_with_nothing_left_on_one_of_several_ranks_points_to_select(dataset, batch_size):
    some = dataset.select(slice(1, None)).map(without_multiples_of_three)
    with pytest.raises(ValueError, match=r"data: record \d+\b.*None.*select"):
        list(tr.IterableRecordDataset(some, batch_size, rank=0, world_size=2))


class UndecodableError(Exception):
    pass


def decode(record):
    if record == b"bad":
        raise UndecodableError("not a picture")
    return record


@pytest.mark.slow
@pytest.mark.parametrize("how", ["map", "transform"])
@pytest.mark.parametrize(
    "read",
    [
        lambda d: d[187],
        lambda d: list(DataLoader(d, 16)),
        lambda d: list(DataLoader(d, 16, num_workers=1)),
        lambda d: list(tr.IterableRecordDataset(d, 16, shuffle="window")),
        lambda d: list(tr.RecordLoader(tr.IterableRecordDataset(d), num_workers=1)),
    ],
)
def test_an_exception_keeps_its_type_and_gains_the_file_and_record(tmp_path, how, read):
    write(tmp_path / "first", [b"good"] * 50)
    write(tmp_path / "second", [b"good"] * 137 + [b"bad"] + [b"good"] * 9)
    if how == "map":
        dataset = tr.TFRecordDataset(tmp_path).map(decode)
    else:
        dataset = tr.TFRecordDataset(tmp_path, transform=decode)
    with pytest.raises(UndecodableError, match=r"(?s)not a picture.*second: record 137\b"):
        read(dataset)


@pytest.mark.parametrize("threads", [0, 2])
def test_a_stop_iteration_from_a_map_never_ends_the_epoch_early(dataset, threads):
    exhausted = dataset.map(lambda sample: sample if sample["id"] < 30 else next(iter(())))
    with pytest.raises(RuntimeError):
        list(tr.IterableRecordDataset(exhausted, 4, num_threads=threads))
    with pytest.raises(RuntimeError):
        list(DataLoader(exhausted, 4))


def test_collate_fn_gets_each_batchs_samples_on_the_threads(dataset):
    def collate(samples):
        return [int(sample["id"]) for sample in samples], threading.current_thread()

    some = dataset.map(without_multiples_of_three)
    batches, threads = zip(*tr.IterableRecordDataset(some, 6, collate_fn=collate), strict=True)
    assert batches == tuple([n + 1, n + 2, n + 4, n + 5] for n in range(0, 60, 6))
    assert threading.main_thread() not in threads[1:]


def test_each_sample_is_mapped_once(dataset):
    calls = Counter()
    counted = dataset.map(lambda sample: calls.update([int(sample["id"])]) or sample)
    list(tr.IterableRecordDataset(counted, 7, shuffle="window", num_threads=1))
    assert calls == Counter(range(60))


def test_a_map_may_edit_its_sample_in_place(dataset):
    def edit(sample):
        sample["id"] += 100
        return sample

    repeated = dataset.select([1, 1, 2]).map(edit)
    assert ids(tr.IterableRecordDataset(repeated, 3)) == [101, 101, 102]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda d: d.map("decode"), TypeError, "callable"),
        (lambda d: d.map(dict, pad=0), TypeError, "pad must be a dict"),
        (lambda d: d.map(dict, seed=np.random.default_rng()), TypeError, "seed"),
        (lambda d: tr.IterableRecordDataset(d, collate_fn=list), ValueError, "batch_size"),
        (lambda d: d.set_epoch(-1), ValueError, "epoch"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(dataset, call, error, words):
    with pytest.raises(error, match=words):
        call(dataset)
