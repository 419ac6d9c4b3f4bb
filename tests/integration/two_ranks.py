"""Each trainer on two ranks: `python -m tests.integration.two_ranks DATA FOLDER`.

Each rank writes the ids that it got in each run to FOLDER/RANK.json. The ranks are forked, so that
the trainers are imported only once.
"""

import json
import multiprocessing
import os
import sys
import warnings
from functools import partial
from pathlib import Path

import lightning
import torch
import torch.distributed as dist
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader
from transformers import Trainer

import torchrecords as tr
from tests.integration.trainers import Recorder, stream_trainer, train_with_hugging_face, with_draw
from tests.support import open_numbered

BATCH, STEPS = 4, 4


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.recorder = Recorder()

    def training_step(self, batch):
        return self.recorder(**batch)["loss"]

    def test_step(self, batch):
        self.recorder(**batch)

    validation_step = predict_step = test_step

    def configure_optimizers(self):
        self.total_steps = self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), lr=0.1)


def with_lightning(stage, loader, savers=(), **arguments):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"callbacks": list(savers), "enable_checkpointing": bool(savers), **quiet}
    trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=3, **options)
    getattr(trainer, stage)(model := Model(), loader, **arguments)
    return model.recorder.seen


def runs(dataset, folder):
    def loader(shuffle=True, **options):
        return tr.RecordLoader(tr.IterableRecordDataset(dataset, BATCH, shuffle=shuffle, **options))

    savers = [
        ModelCheckpoint(folder, "mid-{step}", save_top_k=-1, every_n_train_steps=STEPS + 1),
        ModelCheckpoint(folder, "end-{step}", save_top_k=-1),
    ]
    yield "lightning", with_lightning("fit", loader(), savers)
    for name, step in (("mid", STEPS + 1), ("end", STEPS)):
        saved = folder / f"{name}-step={step}.ckpt"
        yield f"lightning from {step}", with_lightning("fit", loader(), ckpt_path=saved)
    for stage in ("validate", "test", "predict"):
        yield stage, with_lightning(stage, loader(False, remainder="keep"))
    mapped = DataLoader(with_draw(dataset), BATCH, shuffle=True, num_workers=1)
    yield "lightning map", with_lightning("fit", mapped)

    for name, make_trainer in {
        "recipe": lambda: partial(stream_trainer(), loader=loader()),
        "trainer map": lambda: partial(Trainer, train_dataset=with_draw(dataset)),
    }.items():
        yield name, train_with_hugging_face(make_trainer(), folder / name)
        resumed = train_with_hugging_face(make_trainer(), folder / name, STEPS + 1)
        yield f"{name} from {STEPS + 1}", resumed


def run_rank(rank, data, folder):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(MASTER_ADDR="127.0.0.1", OMP_NUM_THREADS="1")
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    warnings.filterwarnings("error", "Nobody has called|This stream|Taking one batch")
    (folder / f"{rank}.json").write_text(json.dumps(dict(runs(open_numbered(data), folder))))
    dist.destroy_process_group()


if __name__ == "__main__":
    fork = multiprocessing.get_context("fork")
    paths = list(map(Path, sys.argv[1:]))
    ranks = [fork.Process(target=run_rank, args=[rank, *paths]) for rank in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))
