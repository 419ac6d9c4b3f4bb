"""What the tests of trainers share, in this process and on two ranks."""

import runpy

import torch
from torch.utils.data import DataLoader

from tests.support import ROOT, ids


def _add_draw(sample, rng):
    return {**sample, "id": sample["id"] * 10**6 + int(rng.integers(10**6))}


def with_draw(dataset):
    """A seeded map that puts a random number in the last six digits of each id."""
    return dataset.map(_add_draw, seed=0)


def drawn(dataset, epoch):
    """The ids of `with_draw` in a plain loop that names its epoch."""
    (mapped := with_draw(dataset)).set_epoch(epoch)
    return ids(DataLoader(mapped, len(dataset)))


def stream_trainer():
    """The recipe for Hugging Face's Trainer, as the example gives it."""
    return runpy.run_path(str(ROOT / "examples" / "with_hugging_face.py"))["StreamTrainer"]


class Recorder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.seen = torch.nn.Linear(1, 1), []

    def forward(self, id):
        self.seen += id.tolist()
        return {"loss": self.linear(torch.ones(1)).sum()}


def train_with_hugging_face(make_trainer, folder, resume_at=None, **options):
    """The ids that this rank trains on, in three epochs with a checkpoint at every step."""
    from transformers import TrainingArguments

    options = {"num_train_epochs": 3, "per_device_train_batch_size": 4, **options}
    options |= {"save_strategy": "no"} if resume_at else {"save_steps": 1}
    arguments = TrainingArguments(
        str(folder), use_cpu=True, report_to=[], disable_tqdm=True, **options
    )
    trainer = make_trainer(model := Recorder(), arguments)
    trainer.train(resume_from_checkpoint=resume_at and f"{folder}/checkpoint-{resume_at}")
    trainer.accelerator.wait_for_everyone()
    return model.seen
