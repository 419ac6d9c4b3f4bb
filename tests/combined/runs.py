"""The ways to train. Each gives the steps of an unbroken run, and of one resumed after `stop`."""

from itertools import islice

import numpy as np
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.combined.corpus import record_of
from tests.support import plain
from tests.trainers.support import hugging_face_arguments

EPOCHS = 2


def summary(tokens, draw=None):
    """Tells a sample from any other, however it was padded."""
    return tuple(token for token in np.ravel(tokens).tolist() if token), draw


class Run:
    def __init__(self, case, rng, folder):
        self.case, self.rng, self.folder = case, rng, folder
        self.batch = None if case.shape == "bucket" else rng.choice([2, 4, 6])
        self.options = {"shuffle": rng.choice([False, True, "global", "window"]), "seed": 3}
        self.options |= {"window_bytes": rng.choice([None, 3000]), "lanes": rng.choice([2, 5])}
        self.steps = -(-len(case.dataset) // (self.batch or 1))
        self.stop = rng.randrange(1, EPOCHS * self.steps)

    def __repr__(self):
        return f"{self.case.dataset!r}: {self.batch=}, {self.options}, {self.stop=}"

    def stream(self, ranks=1, **options):
        batch = self.batch and self.batch // ranks
        return tr.IterableRecordDataset(self.case.make(), batch, **self.options, **options)

    def step(self, batch):
        tokens, draws = plain(batch["tokens"]), plain(batch.get("draw"))
        if not self.batch:
            return [summary(tokens)]
        return list(map(summary, tokens, draws or [None] * len(tokens)))

    def follow(self, loader, epochs, save=None):
        seen = []
        for _ in range(epochs):
            for batch in loader:
                seen.append(self.step(batch))
                if save and len(seen) == self.stop:
                    save()
        return seen

    @property
    def epochs_left(self):
        return EPOCHS - self.stop // self.steps


def record_loader(run, workers=0, resumed_workers=0):
    loader, states = tr.RecordLoader(run.stream(), num_workers=workers), []
    unbroken = run.follow(loader, EPOCHS, lambda: states.append(loader.state_dict()))
    traced = loader.trace(*divmod(run.stop, run.steps))
    assert [set(map(run.case.corpus.record_at, places)) for places in traced] == [
        set(map(record_of, tokens)) for tokens, _ in unbroken[run.stop]
    ]
    resumed = tr.RecordLoader(run.stream(), num_workers=resumed_workers)
    resumed.load_state_dict(states[0])
    return unbroken, run.follow(resumed, run.epochs_left)


def with_workers(run):
    return record_loader(run, *run.rng.choice([(2, 0), (0, 2), (1, 3)]))


def on_two_ranks(run):
    """Resumes a lone rank's state. Each epoch's last steps are cut for the ranks that take them."""
    if not run.batch or len(run.case.dataset) % run.batch == 1:
        return record_loader(run)
    loader, states, ranks = tr.RecordLoader(run.stream()), [], []
    unbroken = run.follow(loader, EPOCHS, lambda: states.append(loader.state_dict()))
    for rank in range(2):
        resumed = tr.RecordLoader(run.stream(2, rank=rank, world_size=2))
        resumed.load_state_dict(states[0])
        ranks.append(run.follow(resumed, run.epochs_left))
    resumed = [sorted(first + second) for first, second in zip(*ranks, strict=True)]
    return list(map(sorted, unbroken)), resumed


def skipping(run):
    (skipped := tr.RecordLoader(run.stream())).skip(run.stop)
    return run.follow(tr.RecordLoader(run.stream()), EPOCHS), run.follow(skipped, run.epochs_left)


def stock_loader(run):
    """A DataLoader has no state, so the user names each epoch and passes over batches."""
    is_stream, workers = run.rng.random() < 0.5, run.rng.choice([0, 0, 0, 2])

    def make():
        if is_stream:
            return DataLoader(run.stream(), None, num_workers=workers)
        return DataLoader(run.case.make(), run.batch, num_workers=workers)

    unbroken, loader, resumed = run.follow(make(), EPOCHS), make(), []
    for epoch in range(run.stop // run.steps, EPOCHS):
        loader.dataset.set_epoch(epoch)
        resumed += map(run.step, islice(loader, max(0, run.stop - epoch * run.steps), None))
    return unbroken, resumed


def torchdata(run):
    from torchdata.stateful_dataloader import StatefulDataLoader

    is_stream, workers = run.rng.random() < 0.6, run.rng.choice([0, 0, 0, 2])

    def make():
        if is_stream:
            return StatefulDataLoader(run.stream(), None, num_workers=workers)
        return StatefulDataLoader(run.case.make(), run.batch, num_workers=workers)

    loader, resumed, states = make(), make(), []
    unbroken = run.follow(loader, EPOCHS, lambda: states.append(loader.state_dict()))
    resumed.load_state_dict(states[0])
    # After an epoch's last batch, torchdata first finishes that epoch with no batches.
    return unbroken, run.follow(resumed, EPOCHS - (run.stop - 1) // run.steps)


def accelerate(run):
    from accelerate import Accelerator

    def prepared():
        accelerator = Accelerator(cpu=True)
        return accelerator, accelerator.prepare(tr.RecordLoader(run.stream()))

    accelerator, loader = prepared()
    unbroken = run.follow(loader, EPOCHS, lambda: accelerator.save_state(run.folder))
    accelerator, loader = prepared()
    accelerator.load_state(run.folder)
    return unbroken, run.follow(loader, run.epochs_left)


class Recorder(torch.nn.Module):
    def __init__(self, run):
        super().__init__()
        self.weight, self.run, self.seen = torch.nn.Parameter(torch.ones(())), run, []

    def forward(self, tokens, draw=None, position_ids=None, **_):
        self.seen.append(self.run.step({"tokens": tokens, "draw": draw}))
        return {"loss": self.weight * 0}


def lightning(run):
    from lightning import LightningModule, Trainer
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Model(LightningModule):
        def __init__(self):
            super().__init__()
            self.recorder = Recorder(run)

        def training_step(self, batch):
            return self.recorder(**batch)["loss"]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    def fit(checkpoint, **options):
        options |= {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer, model = Trainer(accelerator="cpu", max_epochs=EPOCHS, **options), Model()
        trainer.fit(model, tr.RecordLoader(run.stream()), ckpt_path=checkpoint)
        return model.recorder.seen

    saver = ModelCheckpoint(run.folder, "{step}", save_top_k=-1, every_n_train_steps=run.stop)
    unbroken = fit(None, callbacks=[saver])
    return unbroken, fit(run.folder / f"step={run.stop}.ckpt", enable_checkpointing=False)


def _hugging_face(run, trainer_class, make):
    def train(checkpoint, **options):
        options |= {"num_train_epochs": EPOCHS, "per_device_train_batch_size": run.batch or 1}
        arguments = hugging_face_arguments(run.folder, **options)
        trainer = trainer_class(Recorder(run), arguments, train_dataset=make())
        trainer.train(checkpoint)
        return trainer.model.seen

    return train(None, save_steps=run.stop), train(f"{run.folder}/checkpoint-{run.stop}")


def our_trainer(run):
    from torchrecords.huggingface import Trainer

    return _hugging_face(run, Trainer, run.rng.choice([run.stream, run.case.make]))


def stock_trainer(run):
    from transformers import Trainer

    if not run.batch:  # It refuses buckets.
        return our_trainer(run)
    return _hugging_face(run, Trainer, run.case.make)


LOADERS = [record_loader, on_two_ranks, skipping, with_workers, stock_loader, torchdata]
TRAINERS = [accelerate, lightning, our_trainer, stock_trainer]
