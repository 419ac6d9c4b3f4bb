"""Accelerate on two ranks: `torchrun --standalone --nproc-per-node 2 with_accelerate.py run`."""

import sys

import numpy as np
import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader

import torchrecords as tr

RECORDS = 2400


def train(accelerator, loader, label):
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    ids = []
    for batch in loader:
        optimizer.zero_grad()
        accelerator.backward(torch.nn.functional.mse_loss(model(batch["x"])[:, 0], batch["y"]))
        optimizer.step()
        ids += accelerator.gather_for_metrics(batch["id"]).tolist()
    accelerator.print(f"{label}: {len(ids)} records, {len(set(ids))} distinct")


if __name__ == "__main__":
    accelerator, path = Accelerator(cpu=True), f"{sys.argv[1]}/train.tfrecord"
    if accelerator.is_main_process:
        with tr.TFRecordWriter(path) as writer:
            for number, x in enumerate(np.random.default_rng(0).normal(size=(RECORDS, 4))):
                writer.write({"id": number, "x": x, "y": x.sum()})
    accelerator.wait_for_everyone()
    dataset = tr.TFRecordDataset(path, features="auto")

    train(accelerator, DataLoader(dataset, 16, shuffle=True), "map-style")
    # A RecordLoader also reads in long runs, and accelerator.save_state() saves its place.
    stream = tr.IterableRecordDataset(dataset, 16, shuffle=True)
    train(accelerator, tr.RecordLoader(stream), "stream")
    accelerator.end_training()
