"""What torch's DataLoader, torchdata and Accelerate do to a dataset."""

import os
import warnings
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, StackDataset, Subset

import torchrecords as tr
from tests.integration.trainers import drawn, with_draw
from tests.support import example, ids, numbered, plain, require, write

# torch's DataLoader


@pytest.mark.parametrize("workers", [0, 1])
def test_torchs_wrappers_batch_as_the_dataset_does(tmp_path, workers):
    records = [example(tokens=list(range(n + 1)), names=[b"a\0"] * (n + 1)) for n in range(4)]
    features = {"tokens": tr.Feature("int64", (None,), pad=-1), "names": tr.Feature(bytes, (None,))}
    dataset = tr.TFRecordDataset(write(tmp_path / "data", records), features)
    expected = {
        "tokens": [[0, -1, -1, -1], [0, 1, -1, -1], [0, 1, 2, -1], [0, 1, 2, 3]],
        "names": [[b"a\0"] * (n + 1) for n in range(4)],
    }

    def batches(wrapper):
        return plain(list(DataLoader(wrapper, 4, num_workers=workers)))

    assert batches(ConcatDataset([Subset(dataset, [0]), Subset(dataset, [1, 2, 3])])) == [expected]
    assert batches(Subset(dataset, range(4))) == [expected]
    assert batches(StackDataset(dataset, dataset)) == [[expected] * 2]


def test_default_collate_gets_whole_bytes_and_numbers_in_native_order(tmp_path):
    np.arange(4, dtype=">i4").tofile(path := tmp_path / "data")
    (raw,) = DataLoader(tr.FixedLengthRecordDataset(path, 8), 2)
    (numbers,) = DataLoader(tr.FixedLengthRecordDataset(path, 8, dtype=">i4"), 2)
    assert list(raw) == [path.read_bytes()[:8], path.read_bytes()[8:]]
    assert numbers.tolist() == [[0, 1], [2, 3]]


def test_whole_batches_give_workers_a_true_length_and_one_order(tmp_path):
    stream = tr.IterableRecordDataset(numbered(tmp_path / "data", 21), 4, shuffle=True)
    loader = DataLoader(stream, None, num_workers=2)
    assert plain(list(loader)) == plain(list(stream))
    assert len(loader) == 6


# torchdata


@pytest.mark.parametrize(
    ("shuffle", "workers", "batch_size", "outer"),
    [
        ("global", 0, 4, None),
        ("window", 0, 4, None),
        ("window", 2, 4, None),
        ("global", 2, None, 4),
    ],
)
@pytest.mark.filterwarnings("ignore:.*set_vital")
def test_statefuldataloader_resumes_without_replay(tmp_path, shuffle, workers, batch_size, outer):
    require("torchdata")
    from torchdata.stateful_dataloader import StatefulDataLoader

    def loader(refused=(), size=batch_size):
        def check(sample):
            assert int(sample["id"]) not in refused
            return sample

        dataset = numbered(tmp_path / "data", 64, transform=check)
        stream = tr.IterableRecordDataset(dataset, size, shuffle=shuffle, window_bytes=1000)
        return StatefulDataLoader(stream, outer, num_workers=workers)

    first = loader()
    first.dataset.set_epoch(3)
    batches = iter(first)
    seen = ids(islice(batches, 5))
    state, rest = first.state_dict(), ids(batches)
    resumed = loader(refused=seen)
    resumed.load_state_dict(state)
    assert ids(resumed) == rest
    assert sorted(seen + rest) == list(range(64))
    resumed = loader()
    resumed.load_state_dict(state)
    assert [len(ids(resumed)) for _ in range(2)] == [44, 64]
    if not workers:
        resized = loader(size=8)
        resized.load_state_dict(state)
        with pytest.raises(ValueError, match="RecordLoader"):
            iter(resized)


# Accelerate


@pytest.fixture
def accelerator(monkeypatch):
    require("accelerate")
    monkeypatch.setattr(os, "environ", os.environ.copy())  # It sets variables of its own.
    from accelerate import Accelerator

    return Accelerator(cpu=True)


@pytest.mark.parametrize("workers", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_accelerate_gives_a_seeded_map_its_epoch(tmp_path, accelerator, workers):
    dataset = numbered(tmp_path / "data", 12)
    loader = accelerator.prepare(DataLoader(with_draw(dataset), 4, shuffle=True, **workers))
    assert [sorted(ids(loader)) for _ in range(2)] == [drawn(dataset, 0), drawn(dataset, 1)]
    loader.set_epoch(7)
    assert sorted(ids(loader)) == drawn(dataset, 7)


def test_an_unprepared_loader_is_part_of_accelerates_checkpoint(tmp_path, accelerator):
    stream = tr.IterableRecordDataset(numbered(tmp_path / "data", 20), 4, shuffle=True)
    accelerator.register_for_checkpointing(loader := tr.RecordLoader(stream))
    next(batches := iter(loader))
    accelerator.save_state(tmp_path / "saved")
    rest = ids(batches)
    accelerator.load_state(tmp_path / "saved")
    assert ids(loader) == rest


def test_preparing_a_record_loader_is_warned_of_and_keeps_a_pending_resume(tmp_path, accelerator):
    stream = tr.IterableRecordDataset(numbered(tmp_path / "data", 20), 4, shuffle=True)
    next(batches := iter(loader := tr.RecordLoader(stream)))
    state, rest = loader.state_dict(), ids(batches)
    loader.load_state_dict(state)
    with pytest.warns(UserWarning, match="in place of the RecordLoader"):
        assert ids(accelerator.prepare(loader)) == rest


def test_bytes_pass_through_a_prepared_map_style_loader(tmp_path, accelerator):
    path = write(tmp_path / "data", [example(id=n, name=b"%d" % n) for n in range(2)])
    dataset = tr.TFRecordDataset(path, {"id": tr.Feature(torch.int64), "name": tr.Feature(bytes)})
    (batch,) = accelerator.prepare(DataLoader(dataset, 2))
    assert list(batch["name"]) == [b"0", b"1"]


@pytest.mark.parametrize("workers", [0, 1])
def test_being_sharded_again_by_accelerate_is_warned_of(tmp_path, workers):
    require("accelerate")
    from accelerate.data_loader import prepare_data_loader

    dataset = numbered(tmp_path / "data", 16)

    def prepared(ranks):
        stream = tr.IterableRecordDataset(dataset, rank=0, world_size=ranks)
        return prepare_data_loader(
            DataLoader(stream, 2, num_workers=workers), num_processes=2, process_index=0
        )

    with warnings.catch_warnings():
        warnings.filterwarnings("error", "This stream")
        assert len(ids(prepared(1))) == 8
        with pytest.raises(UserWarning, match="already sharded"):
            ids(prepared(2))
