"""With the same ranks x batch size, every step has the same samples on any topology."""

import gzip
import json
import random
from itertools import islice

import numpy as np
import pytest
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import documents, ids, needs_native, noise, numbered, open_documents, plain
from tests.support import unbatched as samples_in

STEP = 12


def with_noise(sample, rng):
    return {"tokens": sample["tokens"], "noise": rng.integers(1 << 60)}


def tokens_only(sample):
    return {"tokens": sample["tokens"]}


def some_view(rng, dataset):
    choose = rng.choice(
        [
            lambda d: d,
            lambda d: d.select(slice(None, None, -2)),
            lambda d: d.select(rng.choices(range(len(d)), k=90)),
            lambda d: d.split(0.7, 0.3)[0],
            lambda d: tr.concat([d.select(slice(40)), d]),
        ]
    )
    shape = rng.choice(
        [
            lambda d: d,
            lambda d: d.pack("tokens", 12),
            lambda d: d.pack("tokens", 7, split=True),
            lambda d: d.spans("tokens", 2, hop=3),
        ]
    )
    return shape(choose(dataset))


def some_pipeline(rng, folder, http):
    compression = rng.choice([None, "GZIP"])
    documents(folder / "data", [rng.randint(2, 9) for _ in range(120)], compression=compression)
    stored = open_documents(rng.choice([folder / "data", f"{http.url}/data"]))
    dataset = some_view(rng, stored)
    if rng.random() < 0.4:
        sources = [some_view(rng, stored).map(tokens_only) for _ in range(rng.randint(1, 3))]
        weights = [rng.randint(1, 5) for _ in sources]
        dataset = tr.MixedDataset(sources, weights, length=100, advance=rng.random() < 0.8)
    return dataset.map(with_noise, seed=1) if rng.random() < 0.4 else dataset


def as_rows(samples):
    return [json.dumps(sample, sort_keys=True) for sample in plain(samples)]


def steps_on(dataset, topology, state, count, options):
    """Up to `count` steps of an epoch, each as the sorted samples of all ranks, and the state."""
    ranks, workers, threads = topology
    shares, saved = [], None
    for rank in range(ranks):
        place = {"rank": rank, "world_size": ranks, "num_threads": threads}
        stream = tr.IterableRecordDataset(
            dataset, STEP // ranks, remainder="keep", collate_fn=as_rows, **place, **options
        )
        loader = tr.RecordLoader(stream, num_workers=workers)
        if state:
            loader.load_state_dict(json.loads(json.dumps(state)))
        shares.append(list(islice(loader, count)))
        saved = saved or loader.state_dict()
    steps = range(len(shares[0]))
    return [sorted(row for own in shares if n < len(own) for row in own[n]) for n in steps], saved


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_any_chain_of_resumes_gives_the_steps_of_the_unbroken_run(tmp_path, http, seed):
    rng = random.Random(seed)
    dataset = some_pipeline(rng, tmp_path, http)
    options = {"shuffle": rng.choice([False, True, "global", "window", "window"]), "seed": seed}
    options["window_bytes"] = rng.choice([4000, None])
    first = rng.choice([1, 2, 3]), 0, 0
    expected, state = steps_on(dataset, first, None, None, options)
    expected += steps_on(dataset, first, state, None, options)[0]
    found, state = steps_on(dataset, first, None, 1, options)
    while len(found) < len(expected):
        ranks = rng.choice([1, 2, 3, 4])
        topology = ranks, rng.choice([0, 0, 0, 2] if ranks > 2 else [0, 1, 2, 3]), rng.randint(0, 2)
        more, state = steps_on(dataset, topology, state, rng.choice([3, None, None]), options)
        found += more
    assert found == expected


def test_lanes_make_fresh_runs_agree_and_the_state_keeps_them(tmp_path):
    dataset = numbered(tmp_path / "data", 600, compression="GZIP")
    options = {"shuffle": True, "window_bytes": 3000}
    runs = [steps_on(dataset, (ranks, 0, 0), None, None, options) for ranks in (1, 3)]
    assert runs[0][0] != runs[1][0]
    runs = [steps_on(dataset, (n, 0, 0), None, None, options | {"lanes": 6}) for n in (1, 3)]
    assert runs[0] == runs[1]
    later = [
        steps_on(dataset, (2, 0, 0), runs[0][1], 5, own)
        for own in (options | {"lanes": 6}, {"shuffle": True})
    ]
    assert later[0] == later[1]
    assert (later[1][1]["epoch"], later[1][1]["lanes"]) == (1, 6)


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [None, 5])
@pytest.mark.parametrize("mapped", [False, True])
def test_a_batch_joined_from_workers_is_the_one_that_a_lone_reader_makes(
    tmp_path, batch_size, mapped
):
    documents(tmp_path / "data", [n % 7 for n in range(151)], compression="GZIP")
    features = {"id": tr.Feature("int64"), "tokens": tr.Feature("int64", (None,), pad=-100)}
    dataset = tr.TFRecordDataset(tmp_path / "data", features)
    dataset = (
        dataset.map(lambda s: None if batch_size and s["id"] == 3 else s) if mapped else dataset
    )
    options = {"shuffle": True, "window_bytes": 3000, "rank": 2, "world_size": 3}
    alone, joined = (
        plain(
            list(tr.RecordLoader(tr.IterableRecordDataset(dataset, batch_size, **options), **own))
        )
        for own in ({}, {"num_workers": 3})
    )
    assert alone == joined
    assert not batch_size or [len(samples_in(batch)) for batch in alone[-2:]] in ([4, 1], [3, 1])


@needs_native
@pytest.mark.slow
@pytest.mark.parametrize("compress", [bytes, lambda data: gzip.compress(data, 1)])
def test_ranks_and_workers_together_download_little_more_than_the_data(tmp_path, http, compress):
    rows = np.frombuffer(noise(24 << 20), np.uint8).reshape(-1, 2048)
    (tmp_path / "data").write_bytes(stored := compress(rows.tobytes()))
    tr.build_index(tmp_path / "data", fixed_length=True)
    dataset = tr.FixedLengthRecordDataset(f"{http.url}/data", 2048, dtype="u1")
    for make in (tr.RecordLoader, lambda stream, **options: DataLoader(stream, None, **options)):
        before, count = http.bytes_sent, 0
        for rank in range(3):
            stream = tr.IterableRecordDataset(dataset, 12, shuffle=True, rank=rank, world_size=3)
            count += sum(map(len, make(stream, num_workers=2)))
        assert count == len(rows)
        assert len(stored) <= http.bytes_sent - before < 1.3 * len(stored)


def test_a_state_of_8192_ranks_and_a_billion_records_is_small(tmp_path):
    with open(tmp_path / "data", "wb") as file:
        file.truncate(4 * 10**9)
    dataset = tr.FixedLengthRecordDataset(tmp_path / "data", dtype="<i4")
    options = {"shuffle": True, "window_bytes": 1 << 20, "rank": 5000, "world_size": 8192}
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, 8, **options))
    assert [len(batch) for batch in islice(loader, 2)] == [8, 8]
    assert loader.state_dict()["position"] == 2 * 8 * 8192
    assert len(json.dumps(loader.state_dict())) < 1024


@pytest.mark.parametrize(
    ("size", "record_bytes", "mode"),
    [(1 << 20, 64, "global"), (1 << 26, 64, "window"), (1 << 30, 1 << 17, "global")],
)
def test_shuffle_true_chooses_by_the_datas_size_and_mean_record(tmp_path, size, record_bytes, mode):
    with open(tmp_path / "data", "wb") as file:
        file.truncate(size)
    dataset = tr.FixedLengthRecordDataset(tmp_path / "data", record_bytes)
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, 8, shuffle=True))
    assert loader.state_dict()["shuffle"] == mode


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_by_default_ranks_take_equal_steps_and_nothing_is_repeated(tmp_path, workers):
    dataset = numbered(tmp_path / "data", 97)
    streams = [tr.IterableRecordDataset(dataset, 16, rank=r, world_size=3) for r in range(3)]
    shares = [list(tr.RecordLoader(stream, num_workers=workers)) for stream in streams]
    sizes = [[len(batch["id"]) for batch in share] for share in shares]
    assert sizes == [[16, 16, 1], [16, 15, 1], [16, 15, 1]]
    assert sorted(number for share in shares for number in ids(share)) == list(range(97))
