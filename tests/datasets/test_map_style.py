import copy
import io
import pickle
from collections.abc import MutableMapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    DistributedSampler,
    StackDataset,
    Subset,
    default_collate,
    random_split,
)

import torchrecords as tr
from tests.support import example, ids, numbered, plain, write
from torchrecords import Feature

FEATURES = {
    "id": Feature(torch.int64),
    "pair": Feature(torch.float32, (2,)),
    "name": Feature(bytes),
    "tags": Feature(bytes, (2,)),
    "ragged": Feature(torch.int32, (None,)),
    "padded": Feature(torch.int64, (None,), pad=-1, key="ragged"),
}


def stored(n):
    return {
        "id": n,
        "pair": [n / 2, 1.0],
        "name": b"%d\0" % n,
        "tags": [b"a", b"%d" % n],
        "ragged": [n] * (n % 3),
    }


def expected_batch(numbers):
    batch = {key: [stored(n)[key] for n in numbers] for key in stored(0)}
    longest = max(map(len, batch["ragged"]))
    return batch | {"padded": [row + [-1] * (longest - len(row)) for row in batch["ragged"]]}


def assert_sound(batch):
    assert type(batch) is dict
    assert plain(batch) == expected_batch(batch["id"].tolist())
    assert (type(batch["ragged"]), batch["ragged"].values.dtype) == (tr.Ragged, torch.int32)


@pytest.fixture
def dataset(tmp_path):
    for name, numbers in {"a": range(7), "b": [], "c": [7], "d": range(8, 20)}.items():
        write(
            tmp_path / name,
            [example(**stored(n)) for n in numbers],
            "GZIP" if name == "c" else None,
        )
    return tr.TFRecordDataset(tmp_path, FEATURES)


def test_an_index_is_any_kind_of_integer(dataset):
    for index in (8, -12, np.uint8(8), torch.tensor(8)):
        assert plain(dataset[index]) == stored(8) | {"padded": [8, 8]}
    for indices in (
        [3, -1, 3],
        np.array([3, 19, 3], np.uint64),
        torch.tensor([3, 19, 3]),
        iter([3, 19, 3]),
    ):
        assert plain(dataset.read_batch(indices)) == expected_batch([3, 19, 3])
    assert isinstance(dataset[0], dict)
    assert [int(sample["id"]) for sample in dataset] == list(range(20))
    assert (dataset.__getitems__([]), dataset.read_batch([])["pair"].shape) == ([], (0, 2))


@pytest.mark.parametrize(
    ("index", "error"),
    [
        (20, IndexError),
        (-21, IndexError),
        (2**70, IndexError),
        (1.0, TypeError),
        (slice(2), TypeError),
        ([1], TypeError),
    ],
)
def test_other_indices_are_refused(dataset, index, error):
    with pytest.raises(error):
        dataset[index]


def test_locate_and_repr(dataset, tmp_path):
    assert dataset.locate(9) == (str(tmp_path / "d"), 1, len(example(**stored(8))) + 16)
    assert repr(dataset).startswith(f"TFRecordDataset(20 records in 4 files from '{tmp_path}/a'")


@pytest.mark.slow
@pytest.mark.parametrize(
    "wrap",
    [
        lambda d: d,
        lambda d: Subset(d, range(19, -1, -1)),
        lambda d: ConcatDataset(random_split(d, [13, 7])),
        lambda d: random_split(d, [20, 0])[0],
    ],
)
@pytest.mark.parametrize("workers", [0, 2])
def test_a_batch_looks_the_same_through_torchs_wrappers(dataset, wrap, workers):
    batches = list(DataLoader(wrap(dataset), 6, shuffle=True, num_workers=workers))
    for batch in batches:
        assert_sound(batch)
    assert sorted(ids(batches)) == list(range(20))
    torch.save(batches[0], io.BytesIO())


def test_distributed_samplers_and_stacks(dataset):
    samplers = [DistributedSampler(dataset, 2, rank) for rank in (0, 1)]
    assert sorted(n for s in samplers for n in ids(DataLoader(dataset, 4, sampler=s))) == list(
        range(20)
    )
    for batch in next(iter(DataLoader(StackDataset(dataset, dataset), 5))):
        assert_sound(batch)


def test_the_stock_loader_builds_no_samples(dataset, monkeypatch):
    monkeypatch.setattr("torchrecords._batching.rows.to_samples", None)
    assert_sound(next(iter(DataLoader(dataset, 8, shuffle=True))))


def test_a_collate_fn_may_sort_filter_and_edit(dataset):
    def collate(samples):
        assert type(samples) is list
        assert all(isinstance(sample, MutableMapping) for sample in samples)
        samples = sorted(samples[1:], key=lambda sample: -sample["id"])
        samples[0]["id"] += 100
        for sample in samples:
            sample["twice"] = sample.pop("pair")[0] * 2
        return default_collate(samples)

    batch = next(iter(DataLoader(dataset, 4, collate_fn=collate)))
    assert plain([batch["id"], batch["twice"], batch["ragged"]]) == [
        [103, 2, 1],
        [3, 2, 1],
        [[], [2, 2], [1]],
    ]
    assert "pair" not in batch


def test_rows_may_be_reordered_joined_copied_and_sent_on(dataset):
    first, second = dataset.__getitems__([1, 2]), dataset.__getitems__([4, 5])
    assert plain(default_collate([second[1], first[0], second[0]])) == expected_batch([5, 1, 4])
    assert plain(default_collate([copy.deepcopy(first[1]), first[0] | {}])) == expected_batch(
        [2, 1]
    )
    assert plain(next(iter(DataLoader(dataset, 2, collate_fn=list, num_workers=1)))[1]) == plain(
        dataset[1]
    )


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (lambda s: (s["id"] * 2, s["name"]), [[2, 4], [b"1\0", b"2\0"]]),
        (lambda s: {"x": s["ragged"], "n": len(s["ragged"])}, {"x": [[1], [2, 2]], "n": [1, 2]}),
        (
            lambda s: s.update(ragged=s["ragged"] + 1) or s,
            expected_batch([1, 2]) | {"ragged": [[2], [3, 3]]},
        ),
    ],
)
def test_a_transform_maps_one_sample(dataset, tmp_path, transform, expected):
    mapped = tr.TFRecordDataset(tmp_path, FEATURES, transform=transform)
    assert plain(next(iter(DataLoader(mapped, 2, sampler=[1, 2])))) == expected
    assert (
        plain(mapped.read_batch([1, 2]))
        == plain(next(iter(DataLoader(ConcatDataset([mapped]), 2, sampler=[1, 2]))))
        == expected
    )


def test_a_subclasses_getitem_is_never_bypassed(dataset, tmp_path):
    class Ids(tr.TFRecordDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)["id"]

    own = Ids(tmp_path, FEATURES)
    assert (
        next(iter(DataLoader(own, 3))).tolist() == own.read_batch([0, 1, 2]).tolist() == [0, 1, 2]
    )
    with pytest.raises(TypeError, match="transform="):
        tr.IterableRecordDataset(own)


def test_samples_are_the_callers_own(dataset):
    first, twin = dataset.__getitems__([5, 5])
    first["pair"].zero_()
    assert twin["pair"].tolist() == dataset[5]["pair"].tolist() == [2.5, 1]
    assert twin["pair"].untyped_storage().nbytes() == 8


def test_large_batches_cross_from_workers_whole(tmp_path):
    rows = np.random.default_rng(0).integers(256, size=(8, 100_001), dtype=np.uint8)
    rows.tofile(tmp_path / "data")
    dtype = [("a", "u1"), ("b", "<i8", 10_000), ("c", "V20000")]
    batches = list(
        DataLoader(tr.FixedLengthRecordDataset(tmp_path / "data", dtype=dtype), 4, num_workers=1)
    )
    assert batches[1]["b"].numpy().tobytes() == rows[4:, 1:80_001].tobytes()
    assert batches[1]["c"][3] == rows[7, 80_001:].tobytes()
    assert batches[1]["b"].add_(1).data_ptr() % 8 == 0


@pytest.mark.slow
def test_datasets_pickle_small_and_work_when_spawned(tmp_path):
    records = numbered(tmp_path / "data", 20_000)
    assert len(pickle.dumps(records)) < 3000
    whole = tr.WholeFileDataset([tmp_path / "data"], transform=len)
    loader = DataLoader(
        StackDataset(Subset(records, [-1]), whole), num_workers=1, multiprocessing_context="spawn"
    )
    assert plain(list(loader)) == [[{"id": [19_999]}, [(tmp_path / "data").stat().st_size]]]


@pytest.mark.parametrize("options", [{}, {"mmap": True}, {"compression": "GZIP"}])
def test_threads_share_a_dataset(tmp_path, options):
    records = numbered(tmp_path / "data", 400, filler=1000, **options)
    wanted = np.random.default_rng(0).integers(400, size=(200, 5)).tolist()
    with ThreadPoolExecutor(8) as pool:
        assert [ids([batch]) for batch in pool.map(records.read_batch, wanted)] == wanted
