"""Hugging Face's Trainer on a stream, stopped mid-epoch and resumed from its checkpoint:

torchrun --standalone --nproc-per-node 2 with_hugging_face.py run --stop-after 100
torchrun --standalone --nproc-per-node 3 with_hugging_face.py run
"""

import argparse
import os

import numpy as np
import torch
from transformers import TrainerCallback, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint

import torchrecords as tr
from torchrecords.huggingface import Trainer

RECORDS = 2400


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
        per_device_train_batch_size=16,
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

    stream = tr.IterableRecordDataset(tr.TFRecordDataset(path, features="auto"), shuffle=True)
    set_seed(0)
    callbacks = [StopAfter(arguments.stop_after)]
    trainer = Trainer(Model(), training, train_dataset=stream, callbacks=callbacks)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(arguments.folder))
    if trainer.is_world_process_zero():
        print(f"step {trainer.state.global_step}: weights {trainer.model.linear.weight.tolist()}")
    trainer.accelerator.end_training()
