"""Accelerate, both ways: `torchrun --standalone --nproc-per-node 2 with_accelerate.py run`."""

import sys

import numpy as np
import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader

import torchrecords as tr

RECORDS = 2400


def train(accelerator, loader, label):
    model = torch.nn.Linear(4, 1)
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.02))
    ids = []
    for batch in loader:
        x, y = batch["x"].to(accelerator.device), batch["y"].to(accelerator.device)
        optimizer.zero_grad()
        accelerator.backward(torch.nn.functional.mse_loss(model(x)[:, 0], y))
        optimizer.step()
        ids += accelerator.gather(batch["id"].to(accelerator.device)).tolist()
    accelerator.print(f"{label}: {len(ids)} records, {len(set(ids))} distinct")


if __name__ == "__main__":
    accelerator, path = Accelerator(cpu=True), f"{sys.argv[1]}/train.tfrecord"
    if accelerator.is_main_process:
        with tr.TFRecordWriter(path) as writer:
            for number, x in enumerate(np.random.default_rng(0).normal(size=(RECORDS, 4))):
                writer.write({"id": number, "x": x, "y": x.sum()})
    accelerator.wait_for_everyone()
    dataset = tr.TFRecordDataset(path, features="auto")

    # Either Accelerate shards a map-style loader...
    train(accelerator, accelerator.prepare(DataLoader(dataset, 16, shuffle=True)), "prepared")

    # ...or the stream shards itself. Preparing this loader too would lose half of the records.
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, 16, shuffle=True))
    accelerator.register_for_checkpointing(loader)
    train(accelerator, loader, "unprepared")
    accelerator.end_training()
