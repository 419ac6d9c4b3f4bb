"""Runs every row of the table: `python -m tests.trainers.table FOLDER`.

Each rank writes what it saw to FOLDER/RANKS-RANK.json. Ranks are forked and run all their rows, so
that the trainers are imported once. A row uses its trainer as that trainer's own manual does.
"""

import itertools
import json
import multiprocessing
import os
import sys
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

import torchrecords as tr
from tests.support import end_abandoned_workers_soon, ids, open_numbered
from tests.trainers.support import Recorder, flat, hugging_face_arguments, with_draw

TRAINING_RECORDS, EVALUATION_RECORDS, BATCH, EPOCHS = 32, 19, 4, 3
FORMS = {
    "DataLoader": ["map-style", "samples"],
    "torchdata": ["map-style", "batches"],
    "Lightning": ["map-style", "batches", "RecordLoader"],
    "Accelerate": ["map-style", "batches", "RecordLoader"],
    "Trainer": ["map-style", "samples"],
    "our Trainer": ["map-style", "batches"],
}


class Row(NamedTuple):
    trainer: str
    form: str  # "batches" and "samples" are streams, with and without a batch_size.
    ranks: int
    workers: int

    def __str__(self):
        return f"{self.trainer}, {self.form}, {self.ranks} ranks, {self.workers} workers"

    @property
    def steps(self):
        return TRAINING_RECORDS // (self.ranks * BATCH)

    @property
    def saved_at(self):
        """In the second epoch. Lightning cannot take up a plain sampler in mid-epoch."""
        is_plain = (self.trainer, self.form) == ("Lightning", "map-style")
        return self.steps + (0 if is_plain else 3)

    def data(self, dataset, shuffle, batch=BATCH):
        if self.form == "map-style":
            return dataset
        batch = None if self.form == "samples" else batch
        return tr.IterableRecordDataset(dataset, batch, shuffle=shuffle)

    def loader(self, dataset, shuffle, kind=DataLoader, batch=BATCH):
        """Workers persist on two ranks and not on one, so that both kinds are tried."""
        data = self.data(dataset, shuffle, batch)
        options = {"num_workers": self.workers, "persistent_workers": self.persists}
        if self.form == "RecordLoader":
            return tr.RecordLoader(data, **options)
        if self.form == "map-style" and self.trainer in ("DataLoader", "torchdata"):
            options["sampler"] = DistributedSampler(data, shuffle=False)
        return kind(data, None if self.form == "batches" else batch, **options)

    @property
    def persists(self):
        return self.workers > 0 and self.ranks > 1


ROWS = [
    Row(trainer, form, ranks, workers * (1 if form == "map-style" else ranks))
    for trainer, forms in FORMS.items()
    for form, ranks, workers in itertools.product(forms, (1, 2), (0, 1))
]
# Saved by the row on two ranks, and resumed on one with another batch size.
ELASTIC = [
    Row("Lightning", "RecordLoader", 2, 0),
    Row("Accelerate", "RecordLoader", 2, 0),
    Row("our Trainer", "batches", 2, 0),
    Row("our Trainer", "map-style", 2, 0),
]
OTHER_BATCH = 3


def plain_loop(row, dataset, folder, resumes, batch):
    loader, first = row.loader(dataset, True), row.saved_at // row.steps
    seen = []
    for epoch in range(first if resumes else 0, EPOCHS):
        if resumes:  # A DataLoader has no state, so the user names the epoch and skips.
            loader.dataset.set_epoch(epoch)
        elif dist.get_rank() == 0 and not epoch:
            next(iter(loader))
        seen += [ids([batch]) for batch in loader]
    return seen[row.saved_at % row.steps :] if resumes else seen


def with_torchdata(row, dataset, folder, resumes, batch):
    from torchdata.stateful_dataloader import StatefulDataLoader

    loader, seen = row.loader(dataset, True, StatefulDataLoader), []
    path = folder / f"state-{dist.get_rank()}"
    if resumes:
        loader.load_state_dict(torch.load(path, weights_only=False))
    for _ in range(EPOCHS - resumes):
        for batch in loader:
            seen.append(ids([batch]))
            if len(seen) == row.saved_at and not resumes:
                torch.save(loader.state_dict(), path)
    return seen


def lightning_parts(**options):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.recorder = Recorder()

        def training_step(self, batch):
            return self.recorder(**batch)["loss"]

        test_step = training_step

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options |= {"devices": dist.get_world_size(), "enable_checkpointing": "callbacks" in options}
    return lightning.Trainer(accelerator="cpu", max_epochs=EPOCHS, **quiet, **options), Model()


def with_lightning(row, dataset, folder, resumes, batch):
    from lightning.pytorch.callbacks import ModelCheckpoint

    when = {"every_n_train_steps": row.saved_at} if row.saved_at % row.steps else {}
    saver = ModelCheckpoint(folder, "{step}", save_top_k=-1, **when)
    trainer, model = lightning_parts(**{} if resumes else {"callbacks": [saver]})
    saved = folder / f"step={row.saved_at}.ckpt" if resumes else None
    trainer.fit(model, row.loader(dataset, True, batch=batch), ckpt_path=saved)
    return model.recorder.seen


def with_accelerate(row, dataset, folder, resumes, batch):
    from accelerate import Accelerator

    accelerator, seen = Accelerator(cpu=True), []
    loader = accelerator.prepare(row.loader(dataset, True, batch=batch))
    first, done = divmod(row.saved_at, row.steps) if resumes else (0, 0)
    if resumes:
        accelerator.load_state(folder)
        loader.set_epoch(first)
    for epoch in range(first, EPOCHS):
        skips = resumes and epoch == first
        for batch in accelerator.skip_first_batches(loader, done) if skips else loader:
            seen.append(ids([batch]))
            if len(seen) == row.saved_at and not resumes:
                accelerator.save_state(folder)
    return seen


def hugging_face_trainer(row, folder, dataset=None, **options):
    import transformers

    import torchrecords.huggingface

    options |= {
        "dataloader_num_workers": row.workers,
        "dataloader_persistent_workers": row.persists,
    }
    module = transformers if row.trainer == "Trainer" else torchrecords.huggingface
    arguments = hugging_face_arguments(folder, **options)
    return module.Trainer(Recorder(), arguments, train_dataset=dataset)


def with_hugging_face(row, dataset, folder, resumes, batch):
    options = {"per_device_train_batch_size": batch}
    options |= {} if resumes else {"save_steps": row.saved_at}
    trainer = hugging_face_trainer(row, folder, row.data(dataset, True, batch), **options)
    trainer.train(f"{folder}/checkpoint-{row.saved_at}" if resumes else None)
    return trainer.model.seen


TRAIN = {
    "DataLoader": plain_loop,
    "torchdata": with_torchdata,
    "Lightning": with_lightning,
    "Accelerate": with_accelerate,
    "Trainer": with_hugging_face,
    "our Trainer": with_hugging_face,
}


def evaluate(row, dataset, folder):
    """What this rank counts. Where the trainer gathers, that is rank 0's to count."""
    if row.trainer == "DataLoader":
        return ids(row.loader(dataset, False))
    if row.trainer == "torchdata":
        from torchdata.stateful_dataloader import StatefulDataLoader

        return ids(row.loader(dataset, False, StatefulDataLoader))
    if row.trainer == "Lightning":
        trainer, model = lightning_parts()
        trainer.test(model, row.loader(dataset, False), verbose=False)
        return flat(model.recorder.seen)
    if row.trainer == "Accelerate":
        from accelerate import Accelerator

        accelerator = Accelerator(cpu=True)
        loader = accelerator.prepare(row.loader(dataset, False))
        counted = flat(accelerator.gather_for_metrics(batch["id"]).tolist() for batch in loader)
    else:
        predictions = hugging_face_trainer(row, folder).predict(row.data(dataset, False))
        counted = predictions.predictions[-1].tolist()
    return [] if dist.get_rank() else counted


def refusals(folder):
    """The message with which each thing that cannot be right is refused on this rank."""
    from accelerate import Accelerator

    def prepared(dataset):
        loader = DataLoader(tr.IterableRecordDataset(dataset, BATCH), None, num_workers=1)
        return next(iter(Accelerator(cpu=True).prepare(loader)))

    def trained(stream, checkpoint=None):
        hugging_face_trainer(row, folder, stream).train(checkpoint)

    dataset, row = open_numbered(folder / "training"), Row("Trainer", "samples", 2, 0)
    saved = f"{folder}/{row}/checkpoint-{row.saved_at}"
    attempts = {
        "bytes": lambda: prepared(dataset.map(lambda sample: b"text")),
        "lengths": lambda: prepared(dataset.map(lambda sample: torch.ones(1 + sample["id"] // 4))),
        "batched twice": lambda: trained(tr.IterableRecordDataset(dataset, BATCH)),
        "other steps": lambda: trained(tr.IterableRecordDataset(dataset.select(slice(24))), saved),
    }
    for name, attempt in attempts.items():
        try:
            attempt()
        except ValueError as error:
            yield name, str(error)


def results(folder, ranks):
    def train(row, resumes, batch=BATCH):
        (own := folder / str(row)).mkdir(exist_ok=True)
        dataset = with_draw(open_numbered(folder / "training"))
        seen = TRAIN[row.trainer](row, dataset, own, resumes, batch)
        dist.barrier()
        return seen

    for row in ROWS:
        if row.ranks == ranks:
            evaluated = evaluate(row, open_numbered(folder / "evaluation"), folder / str(row))
            unbroken, resumed = train(row, False), train(row, True)
            yield str(row), {"unbroken": unbroken, "resumed": resumed, "evaluated": evaluated}
    if ranks == 1:
        yield "elastic", {str(row): train(row, True, OTHER_BATCH) for row in ELASTIC}
    else:
        yield "refusals", dict(refusals(folder))


def run_rank(folder, rank, ranks):
    if ranks > 1:
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1")
        os.environ.update(WORLD_SIZE=str(ranks), LOCAL_WORLD_SIZE=str(ranks), OMP_NUM_THREADS="1")
    dist.init_process_group("gloo", f"file://{folder}/store-{ranks}", rank=rank, world_size=ranks)
    warnings.filterwarnings("error", module="torchrecords")
    found = {}
    try:
        for name, result in results(folder, ranks):
            found[name] = result
    except Exception:  # The rows before it still count.
        found["error"] = traceback.format_exc()
    (folder / f"{ranks}-{rank}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    import gc

    import lightning  # noqa: F401
    import torchdata.stateful_dataloader  # noqa: F401

    import torchrecords.huggingface

    gc.freeze()  # The trainers call the collector often, and it would touch all that is imported.
    end_abandoned_workers_soon()
    fork = multiprocessing.get_context("fork")
    for count in (2, 1):
        arguments = [(Path(sys.argv[1]), rank, count) for rank in range(count)]
        processes = [fork.Process(target=run_rank, args=own) for own in arguments]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
