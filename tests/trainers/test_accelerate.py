"""Accelerate in one process, beyond its rows in `test_table.py`."""

import os
from itertools import islice

import pytest
import torch
from torch.utils.data import DataLoader, Subset

import torchrecords as tr
from tests.support import example, ids, numbered, require, source_of, write
from tests.trainers.support import drawn, with_draw


@pytest.fixture
def accelerator(monkeypatch):
    require("accelerate")
    monkeypatch.setattr(os, "environ", os.environ.copy())  # It sets variables of its own.
    from accelerate import Accelerator

    return Accelerator(cpu=True)


@pytest.fixture
def dataset(tmp_path):
    return numbered(tmp_path / "data", 20)


def record_loader(dataset, **options):
    return tr.RecordLoader(tr.IterableRecordDataset(with_draw(dataset), 4, **options))


@pytest.mark.parametrize("workers", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_its_count_reaches_a_dataset_through_a_wrapper(dataset, accelerator, workers):
    wrapper = Subset(with_draw(dataset), range(20))
    loader = accelerator.prepare(DataLoader(wrapper, 4, shuffle=True, **workers))
    next(iter(loader))
    assert [sorted(ids(loader)) for _ in range(2)] == [drawn(dataset, 0), drawn(dataset, 1)]
    loader.set_epoch(7)
    assert sorted(ids(loader)) == drawn(dataset, 7)


def test_a_pass_that_is_left_early_is_followed_by_a_new_epoch(dataset, accelerator):
    loader = accelerator.prepare(DataLoader(tr.IterableRecordDataset(with_draw(dataset), 4), None))
    seen = [ids(islice(loader, 3)), ids(loader), ids(loader)]
    assert seen == [drawn(dataset, 0)[:12], drawn(dataset, 1), drawn(dataset, 2)]


def test_the_users_set_epoch_comes_before_its_count(dataset, accelerator):
    (mapped := with_draw(dataset)).set_epoch(7)
    loader = accelerator.prepare(DataLoader(mapped, 4))
    assert ids(loader) == ids(loader) == drawn(dataset, 7)


def test_a_prepared_record_loader_puts_its_batches_on_the_device(dataset, accelerator, monkeypatch):
    monkeypatch.setattr(type(accelerator), "device", torch.device("meta"))
    assert next(iter(accelerator.prepare(record_loader(dataset))))["id"].is_meta
    assert next(iter(accelerator.prepare(record_loader(dataset), device_placement=[False])))[
        "id"
    ].is_cpu


def test_the_last_batch_of_a_record_loader_ends_an_accumulation(dataset, accelerator, monkeypatch):
    monkeypatch.setitem(accelerator.gradient_state.plugin_kwargs, "num_steps", 3)
    attributes, synced = set(vars(accelerator)), []
    for _ in accelerator.prepare(record_loader(dataset)):
        with accelerator.accumulate():
            synced.append(accelerator.sync_gradients)
    assert synced == [False, False, True, False, True]
    assert set(vars(accelerator)) == attributes


def test_skipping_the_first_batches_of_a_record_loader_reads_none_of_them(
    dataset, accelerator, monkeypatch
):
    expected = drawn(dataset, 0)[8:] + drawn(dataset, 1)
    loader, read, asked = accelerator.prepare(record_loader(dataset)), source_of(dataset).read, []
    monkeypatch.setattr(
        source_of(dataset),
        "read",
        lambda wanted, *rest: asked.extend(wanted) or read(wanted, *rest),
    )
    seen = ids(accelerator.skip_first_batches(loader, 2))
    assert sorted(asked) == list(range(8, 20))
    assert seen + ids(loader) == expected


def test_a_loop_over_accelerates_own_loader_inside_ours_still_drops_its_padding(
    dataset, accelerator
):
    inner = accelerator.prepare(DataLoader(dataset.select(slice(3)), 4))
    for _ in islice(accelerator.prepare(record_loader(dataset)), 1):
        assert [len(accelerator.gather_for_metrics(torch.ones(4))) for _ in inner] == [3]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*set_vital")
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("is_stream", [False, True])
def test_its_stateful_loaders_resume_in_their_epoch(dataset, accelerator, is_stream, workers):
    require("torchdata")
    accelerator.dataloader_config.use_stateful_dataloader = True

    def prepared():
        data = tr.IterableRecordDataset(with_draw(dataset)) if is_stream else with_draw(dataset)
        return accelerator.prepare(DataLoader(data, 4, num_workers=workers))

    first, resumed = prepared(), prepared()
    assert ids(first) + ids(islice(first, 3)) == drawn(dataset, 0) + drawn(dataset, 1)[:12]
    resumed.load_state_dict(first.state_dict())
    assert ids(resumed) + ids(resumed) == drawn(dataset, 1)[12:] + drawn(dataset, 2)


def test_an_unprepared_loader_is_part_of_a_checkpoint_once_registered(
    dataset, accelerator, tmp_path
):
    accelerator.register_for_checkpointing(loader := record_loader(dataset, shuffle=True))
    next(batches := iter(loader))
    accelerator.save_state(tmp_path / "saved")
    rest = ids(batches)
    accelerator.load_state(tmp_path / "saved")
    assert ids(loader) == rest


def test_bytes_pass_through_a_prepared_loader(tmp_path, accelerator):
    path = write(tmp_path / "data", [example(id=n, name=b"%d" % n) for n in range(2)])
    dataset = tr.TFRecordDataset(path, {"id": tr.Feature(torch.int64), "name": tr.Feature(bytes)})
    for loader in (DataLoader(dataset, 2), tr.RecordLoader(tr.IterableRecordDataset(dataset, 2))):
        (batch,) = accelerator.prepare(loader)
        assert list(batch["name"]) == [b"0", b"1"]


@pytest.mark.parametrize("workers", [0, 2])
def test_without_dispatch_each_rank_gets_its_share_of_a_whole_stream(dataset, accelerator, workers):
    from accelerate.data_loader import prepare_data_loader

    def prepared(rank, own_batch=None, batch=3):
        stream = tr.IterableRecordDataset(dataset, own_batch, rank=rank, world_size=2)
        loader = DataLoader(stream, batch, num_workers=workers)
        return prepare_data_loader(loader, num_processes=2, process_index=rank)

    loaders = [prepared(0), prepared(1)]
    steps = list(zip(*loaders, strict=True))
    assert len(steps) == len(loaders[0]) == 4
    assert ids(batch for step in steps for batch in step)[:20] == list(range(20))
    assert loaders[0].remainder == 2  # What gather_for_metrics keeps of the last step.
    with pytest.raises(ValueError, match="Prepare RecordLoader"):
        ids(prepared(0, 3, None))
