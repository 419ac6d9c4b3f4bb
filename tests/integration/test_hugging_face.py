"""Hugging Face's Trainer in one process. `test_two_ranks.py` has it on two."""

import os
from functools import partial

import pytest
import torch

import torchrecords as tr
from tests.integration.trainers import drawn, stream_trainer, train_with_hugging_face, with_draw
from tests.support import example, ids, require, write

RECORDS, BATCH, STEPS = 16, 4, 4

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*pin_memory"),
    pytest.mark.filterwarnings("error:Nobody has called"),
]


@pytest.fixture
def transformers(monkeypatch):
    require("accelerate", "transformers")
    monkeypatch.setattr(os, "environ", {**os.environ, "HF_HUB_OFFLINE": "1"})  # It sets more.
    import transformers

    return transformers


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "data", [example(id=n, unused=b"text") for n in range(RECORDS)])


@pytest.fixture
def dataset(path):
    return tr.TFRecordDataset(path, {"id": tr.Feature(torch.int64), "unused": tr.Feature(bytes)})


@pytest.fixture
def make_loader(path):
    dataset = tr.TFRecordDataset(path, {"id": tr.Feature(torch.int64)})
    return lambda size=BATCH: tr.RecordLoader(tr.IterableRecordDataset(dataset, size, shuffle=True))


@pytest.fixture
def train(transformers, tmp_path):
    return partial(train_with_hugging_face, folder=tmp_path / "run")


def three_epochs(loader):
    return [number for _ in range(3) for number in ids(loader)]


def test_a_map_style_dataset_trains_as_it_stands(transformers, train, dataset):
    seen = train(partial(transformers.Trainer, train_dataset=dataset), num_train_epochs=1)
    assert sorted(seen) == list(range(RECORDS))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_seeded_map_gets_each_epoch_through_a_resume(transformers, train, dataset, workers):
    def run(**options):
        make = partial(transformers.Trainer, train_dataset=with_draw(dataset))
        options |= {"dataloader_num_workers": workers, "dataloader_persistent_workers": workers > 0}
        return train(make, **options)

    unbroken = run()
    epochs = torch.tensor(unbroken).view(3, RECORDS).sort().values
    assert epochs.tolist() == [drawn(dataset, epoch) for epoch in range(3)]
    assert run(resume_at=STEPS + 1) == unbroken[(STEPS + 1) * BATCH :]


def test_a_stream_of_samples_on_one_rank_needs_no_recipe(transformers, train, dataset, make_loader):
    def run(**options):
        stream = tr.IterableRecordDataset(dataset, shuffle=True)
        return train(partial(transformers.Trainer, train_dataset=stream), **options)

    assert run() == three_epochs(make_loader())
    assert run(resume_at=STEPS + 1) == three_epochs(make_loader())[(STEPS + 1) * BATCH :]


@pytest.mark.parametrize(("accumulated", "resumes"), [(1, {5: 5, 8: 8}), (3, {3: 7, 4: 8})])
def test_the_recipe_resumes_in_mid_epoch_and_after_the_last_batch(
    train, make_loader, accumulated, resumes
):
    def run(**options):
        make = partial(stream_trainer(), loader=make_loader())
        return train(make, gradient_accumulation_steps=accumulated, **options)

    expected = three_epochs(make_loader())
    assert run() == expected
    for step, batches in resumes.items():
        assert run(resume_at=step) == expected[batches * BATCH :]


def test_the_recipe_refuses_a_resume_with_another_number_of_steps(train, make_loader):
    train(partial(stream_trainer(), loader=make_loader()), max_steps=1)
    with pytest.raises(ValueError, match="ranks times batch size"):
        train(partial(stream_trainer(), loader=make_loader(2 * BATCH)), resume_at=1)


def test_a_resume_that_skips_batches_of_a_record_loader_is_warned_of(
    transformers, train, make_loader
):
    class Incomplete(transformers.Trainer):
        def get_train_dataloader(self):
            return make_loader()

    make = partial(Incomplete, train_dataset=make_loader().dataset)
    train(make, max_steps=1)
    with pytest.warns(UserWarning, match="get_resumed_dataloader"):
        train(make, resume_at=1, max_steps=2)
