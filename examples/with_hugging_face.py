"""Hugging Face's Trainer on a stream, stopped mid-epoch and resumed from its checkpoint:

torchrun --standalone --nproc-per-node 2 with_hugging_face.py run --stop-after 100
torchrun --standalone --nproc-per-node 2 with_hugging_face.py run

A map-style dataset needs none of this: pass it as `train_dataset`.
"""

import argparse
import os

import numpy as np
import torch
from transformers import Trainer, TrainerCallback, TrainingArguments, set_seed
from transformers.trainer_callback import ExportableState
from transformers.trainer_utils import get_last_checkpoint

import torchrecords as tr

RECORDS = 2400


class LoaderState(TrainerCallback, ExportableState):
    """Keeps the loader's state in each checkpoint's trainer_state.json."""

    def __init__(self, loader):
        self.loader = loader

    def state(self):
        return {"loader": self.loader.state_dict(), "steps": len(self.loader)}

    def on_train_begin(self, args, state, control, **kwargs):
        if state.global_step:
            saved = state.stateful_callbacks["LoaderState"]
            if saved["steps"] != len(self.loader):  # The Trainer finds its epoch by counting steps.
                raise ValueError("Resume with the saved run's number of ranks times batch size.")
            self.loader.load_state_dict(saved["loader"])


class StreamTrainer(Trainer):
    def __init__(self, *args, loader, **kwargs):
        super().__init__(*args, train_dataset=loader.dataset, **kwargs)
        self.loader = loader
        self.add_callback(LoaderState(loader))

    def get_train_dataloader(self):
        return self.loader  # Not through Accelerate, which would shard it again.

    def get_resumed_dataloader(self, dataloader, num_batches):
        return dataloader  # Its state has put it there already.


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 1)

    def forward(self, x, labels):
        return {"loss": torch.nn.functional.mse_loss(self.linear(x)[:, 0], labels)}


class StopAfter(TrainerCallback):
    def __init__(self, steps):
        self.steps = steps

    def on_save(self, args, state, control, **kwargs):
        control.should_training_stop |= state.global_step == self.steps


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("--stop-after", type=int, metavar="STEPS", help="a multiple of 25")
    arguments = parser.parse_args()
    training = TrainingArguments(
        arguments.folder,
        num_train_epochs=2,
        learning_rate=0.01,
        save_steps=25,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
    )
    path = f"{arguments.folder}/train.tfrecord"
    with training.main_process_first():
        if not os.path.exists(path):
            with tr.TFRecordWriter(path) as writer:
                for x in np.random.default_rng(0).normal(size=(RECORDS, 4)):
                    writer.write({"x": x, "labels": x.sum()})

    # The Trainer removes no column from these batches, so declare only what the model takes.
    features = {"x": tr.Feature(torch.float32, (4,)), "labels": tr.Feature(torch.float32)}
    stream = tr.IterableRecordDataset(tr.TFRecordDataset(path, features), 16, shuffle=True)
    set_seed(0)
    trainer = StreamTrainer(
        Model(),
        training,
        loader=tr.RecordLoader(stream),
        callbacks=[StopAfter(arguments.stop_after)],
    )
    trainer.train(resume_from_checkpoint=get_last_checkpoint(arguments.folder))
    if trainer.is_world_process_zero():
        print(f"step {trainer.state.global_step}: weights {trainer.model.linear.weight.tolist()}")
    trainer.accelerator.end_training()
