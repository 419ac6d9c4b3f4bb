"""Lightning, used the ordinary way, trains on the batches that a plain loop would."""

import os

import pytest
import torch
from torch.utils.data import DataLoader, Subset

import torchrecords as tr
from tests.support import ids, numbered, require
from tests.trainers.support import drawn, with_draw

RECORDS, BATCH, STEPS, EPOCHS = 40, 5, 8, 4

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::UserWarning:lightning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]


@pytest.fixture
def lightning(monkeypatch):
    require("lightning")
    monkeypatch.setattr(os, "environ", os.environ.copy())  # It sets variables of its own.
    import lightning.pytorch

    return lightning.pytorch


@pytest.fixture
def dataset(tmp_path):
    return numbered(tmp_path / "data", RECORDS)


@pytest.fixture
def make_loader(dataset):
    def make(seed=0, shuffle=True, batch=BATCH, **options):
        stream = tr.IterableRecordDataset(dataset, batch, shuffle=shuffle, seed=seed)
        return tr.RecordLoader(stream, **options)

    return make


def orders(loader, epochs=EPOCHS, steps=STEPS):
    return [number for _ in range(epochs) for number in ids(loader)[: steps * BATCH]]


@pytest.fixture
def make_model(lightning, make_loader):
    class Model(lightning.LightningModule):
        def __init__(self, make_loader=make_loader, estimates_steps=False):
            super().__init__()
            self.make_loader, self.estimates_steps = make_loader, estimates_steps
            self.linear = torch.nn.Linear(1, 1)
            self.trained, self.evaluated = [], []

        def train_dataloader(self):
            return self.make_loader()

        val_dataloader = test_dataloader = predict_dataloader = train_dataloader

        def training_step(self, batch):
            self.trained += ids(batch if isinstance(batch, list) else [batch])
            return self.linear(torch.ones(1)).sum()

        def validation_step(self, batch):
            self.evaluated += ids([batch])

        test_step = predict_step = validation_step

        def configure_optimizers(self):
            if self.estimates_steps:
                self.total_steps = self.trainer.estimated_stepping_batches
            return torch.optim.SGD(self.parameters(), lr=0.1)

    return Model


@pytest.fixture
def make_trainer(lightning, tmp_path):
    def make(**options):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        options = {"limit_val_batches": 0, "default_root_dir": tmp_path, **quiet, **options}
        return lightning.Trainer(accelerator="cpu", devices=1, **options)

    return make


@pytest.mark.parametrize("estimates_steps", [False, True])
def test_a_job_for_each_epoch_follows_the_unbroken_order(
    make_model, make_trainer, make_loader, estimates_steps
):
    trained, checkpoint = [], None
    for epochs in range(1, EPOCHS + 1):
        model, trainer = make_model(make_loader, estimates_steps), make_trainer(max_epochs=epochs)
        trainer.fit(model, ckpt_path=checkpoint)
        trained += model.trained
        checkpoint = trainer.checkpoint_callback.best_model_path
    assert trained == orders(make_loader())


@pytest.fixture(scope="module")
def checkpoints():
    """The folder of each unbroken run, for several resumes to share."""
    return {}


@pytest.mark.parametrize(("estimates_steps", "reloads"), [(False, 0), (True, 0), (False, 1)])
@pytest.mark.parametrize(("steps", "by_steps"), [(STEPS, False), (STEPS, True), (3, True)])
@pytest.mark.parametrize("saved", ["in mid-epoch", "on the last batch", "after the epoch"])
def test_every_kind_of_checkpoint_resumes_in_the_unbroken_order(
    lightning, make_model, make_trainer, make_loader, tmp_path, checkpoints,
    saved, steps, by_steps, reloads, estimates_steps,
):  # fmt: skip
    done = 2 * steps - (saved == "in mid-epoch")
    when = ("every_n_epochs" if saved == "after the epoch" else "every_n_train_steps", 1)
    options = {"max_steps": EPOCHS * steps} if by_steps else {"max_epochs": EPOCHS}
    options |= {"limit_train_batches": steps, "reload_dataloaders_every_n_epochs": reloads}
    expected = orders(make_loader(), steps=steps)
    if (folder := checkpoints.setdefault((when, steps, by_steps), tmp_path)) is tmp_path:
        saver = lightning.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1, **dict([when]))
        make_trainer(callbacks=[saver], **options).fit(unbroken := make_model())
        assert unbroken.trained == expected
    resumed = make_model(make_loader, estimates_steps)
    make_trainer(**options).fit(resumed, ckpt_path=folder / f"step={done}.ckpt")
    assert resumed.trained == expected[done * BATCH :]


@pytest.mark.parametrize("done", [STEPS + STEPS // 2, 2 * STEPS])
def test_a_checkpoint_from_validation_in_mid_epoch_resumes_in_the_unbroken_order(
    lightning, make_model, make_trainer, make_loader, tmp_path, done
):
    saver = lightning.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1)
    options = {"max_epochs": 3, "val_check_interval": 0.5, "limit_val_batches": 1}
    make_trainer(callbacks=[saver], **options).fit(make_model())
    make_trainer(**options).fit(resumed := make_model(), ckpt_path=tmp_path / f"step={done}.ckpt")
    assert resumed.trained == orders(make_loader(), 3)[done * BATCH :]


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_that_started_before_the_checkpoint_was_read_start_again(
    lightning, make_model, make_trainer, make_loader, tmp_path, persistent
):
    def with_workers():
        return make_loader(num_workers=2, persistent_workers=persistent)

    saver = lightning.callbacks.ModelCheckpoint(tmp_path, every_n_train_steps=11)
    make_trainer(max_steps=11, callbacks=[saver]).fit(make_model())
    resumed = make_model(with_workers, estimates_steps=True)
    make_trainer(max_epochs=3).fit(resumed, ckpt_path=saver.best_model_path)
    assert resumed.trained == orders(make_loader(), 3)[11 * BATCH :]


def test_a_run_stopped_by_max_steps_goes_on_from_its_default_checkpoint(
    make_model, make_trainer, make_loader
):
    stopped, resumed, trainer = make_model(), make_model(), make_trainer(max_steps=11)
    trainer.fit(stopped)
    checkpoint = trainer.checkpoint_callback.best_model_path
    make_trainer(max_steps=EPOCHS * STEPS).fit(resumed, ckpt_path=checkpoint)
    assert stopped.trained + resumed.trained == orders(make_loader())


def test_each_of_several_loaders_resumes_its_own_count(make_model, make_trainer, make_loader):
    def both():
        ahead = make_loader(seed=1)
        ahead.set_epoch(10)
        return [make_loader(), ahead]

    unbroken, stopped, resumed = (make_model(both) for _ in range(3))
    make_trainer(max_epochs=3).fit(unbroken)
    (trainer := make_trainer(max_epochs=1)).fit(stopped)
    checkpoint = trainer.checkpoint_callback.best_model_path
    make_trainer(max_epochs=3).fit(resumed, ckpt_path=checkpoint)
    assert stopped.trained + resumed.trained == unbroken.trained


def test_training_goes_on_with_other_data_after_an_epoch(make_model, make_trainer, make_loader):
    (trainer := make_trainer(max_epochs=1)).fit(make_model())
    resumed = make_model(lambda: make_loader(seed=1))
    make_trainer(max_epochs=2).fit(resumed, ckpt_path=trainer.checkpoint_callback.best_model_path)
    assert resumed.trained == orders(make_loader(seed=1), 2)[RECORDS:]


def test_a_second_trainer_takes_the_loader_up_where_it_stands(
    make_model, make_trainer, make_loader
):
    loader = make_loader()
    model = make_model(lambda: loader)
    for _ in range(2):
        make_trainer(max_epochs=2).fit(model)
    assert model.trained == orders(make_loader())


def test_the_users_own_set_epoch_wins(make_model, make_trainer, make_loader):
    class Repeating(make_model):
        def on_train_epoch_start(self):
            self.trainer.train_dataloader.set_epoch(7)

    make_trainer(max_epochs=3).fit(model := Repeating())
    (reference := make_loader()).set_epoch(7)
    assert model.trained == ids(reference) * 3


def test_validation_in_mid_epoch_does_not_move_training_over_the_same_stream(
    make_model, make_trainer, make_loader
):
    stream = make_loader().dataset
    training, validation = tr.RecordLoader(stream), tr.RecordLoader(stream)
    model = make_model(lambda: training)
    model.val_dataloader = lambda: validation
    make_trainer(max_epochs=EPOCHS, limit_val_batches=1.0, val_check_interval=3).fit(model)
    assert sorted(model.evaluated[-RECORDS:]) == list(range(RECORDS))
    assert model.trained == orders(make_loader())


@pytest.mark.parametrize("stage", ["validate", "test", "predict"])
@pytest.mark.parametrize(("from_a_hook", "workers"), [(True, 0), (False, 0)])
def test_evaluation_sees_each_record_once(
    make_model, make_trainer, make_loader, stage, from_a_hook, workers
):
    model = make_model(lambda: make_loader(shuffle=False, num_workers=workers))
    run = getattr(make_trainer(limit_val_batches=1.0), stage)
    run(model, None if from_a_hook else model.make_loader())
    assert model.evaluated == list(range(RECORDS))


@pytest.mark.parametrize(
    ("step", "batch", "estimates_steps", "reloads"),
    [(12, 10, False, 0), (15, 10, True, 0), (9, 32, True, 0), (13, 2, False, 0), (11, 7, True, 1)],
)
def test_a_resume_with_another_batch_size_finishes_the_epoch(
    lightning,
    make_model,
    make_trainer,
    make_loader,
    tmp_path,
    step,
    batch,
    estimates_steps,
    reloads,
):
    saver = lightning.callbacks.ModelCheckpoint(tmp_path, every_n_train_steps=step)
    make_trainer(max_steps=step, callbacks=[saver]).fit(make_model())
    resumed = make_model(lambda: make_loader(batch=batch), estimates_steps)
    options = {"limit_val_batches": 1, "reload_dataloaders_every_n_epochs": reloads}
    make_trainer(max_epochs=3, **options).fit(resumed, ckpt_path=saver.best_model_path)
    assert resumed.trained == orders(make_loader(), 3)[step * BATCH :]


def test_looks_before_training_use_up_nothing_and_epochs_of_one_step_are_no_looks(
    make_model, make_trainer, make_loader
):
    loader = make_loader()
    for _ in range(3):
        next(iter(loader))
    make_trainer(max_epochs=3, limit_train_batches=1).fit(model := make_model(lambda: loader))
    assert model.trained == orders(make_loader(), 3, steps=1)


@pytest.mark.filterwarnings("ignore:.*set_vital")
@pytest.mark.parametrize("step", [STEPS + 3, 2 * STEPS])
@pytest.mark.parametrize("is_stateful", [False, True])
def test_a_stream_of_samples_in_another_loader_resumes_in_the_unbroken_order(
    lightning, make_model, make_trainer, make_loader, dataset, tmp_path, is_stateful, step
):
    require("torchdata")
    from torchdata.stateful_dataloader import StatefulDataLoader

    def make():
        kind = StatefulDataLoader if is_stateful else DataLoader
        return kind(tr.IterableRecordDataset(dataset, shuffle=True), BATCH)

    saver = lightning.callbacks.ModelCheckpoint(tmp_path, every_n_train_steps=step)
    make_trainer(max_steps=step, callbacks=[saver]).fit(make_model(make))
    resumed = make_model(make, estimates_steps=not is_stateful)
    make_trainer(max_epochs=3).fit(resumed, ckpt_path=saver.best_model_path)
    assert resumed.trained == orders(make_loader(), 3)[step * BATCH :]


@pytest.mark.parametrize(
    ("workers", "estimates_steps", "saved"),
    [
        ({"num_workers": 1}, False, {"every_n_train_steps": STEPS}),
        ({"num_workers": 1, "persistent_workers": True}, True, {}),
    ],
)
def test_a_seeded_map_in_a_stock_dataloader_gets_each_epoch_through_a_resume(
    lightning, make_model, make_trainer, dataset, tmp_path, workers, estimates_steps, saved
):
    def make():
        return DataLoader(Subset(with_draw(dataset), range(RECORDS)), BATCH, True, **workers)

    stopped, resumed = (make_model(make, estimates_steps) for _ in range(2))
    saver = lightning.callbacks.ModelCheckpoint(tmp_path, **saved)
    make_trainer(max_epochs=2, callbacks=[saver]).fit(stopped)
    make_trainer(max_epochs=EPOCHS).fit(resumed, ckpt_path=saver.best_model_path)
    epochs = torch.tensor(stopped.trained + resumed.trained).view(EPOCHS, RECORDS)
    assert epochs.sort().values.tolist() == [drawn(dataset, epoch) for epoch in range(EPOCHS)]


def test_the_users_own_set_epoch_wins_on_a_seeded_map(make_model, make_trainer, dataset):
    (mapped := with_draw(dataset)).set_epoch(7)
    make_trainer(max_epochs=2).fit(model := make_model(lambda: DataLoader(mapped, BATCH)))
    assert model.trained == drawn(dataset, 7) * 2
