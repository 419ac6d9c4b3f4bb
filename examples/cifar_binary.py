"""Train on CIFAR-10's binary files: `cifar_binary.py 'data_batch_*.bin'`, or on made-up ones."""

import sys
import tempfile

import numpy as np
import torch

import torchrecords as tr

CIFAR = np.dtype([("label", "u1"), ("image", "u1", (3, 32, 32))])
# MNIST's images, compressed or not, are dtype=("u1", (28, 28)) with header_bytes=16.


def write_data(folder):
    rng = np.random.default_rng(0)
    patterns = rng.integers(128, size=(10, 3, 32, 32))
    for number in range(2):
        rows = np.empty(1000, CIFAR)
        rows["label"] = rng.integers(10, size=1000)
        rows["image"] = patterns[rows["label"]] + rng.integers(128, size=(1000, 3, 32, 32))
        rows.tofile(f"{folder}/data_batch_{number}.bin")
    return f"{folder}/data_batch_*.bin"


def train(files):
    dataset = tr.FixedLengthRecordDataset(files, dtype=CIFAR)
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, batch_size=100, shuffle=True))
    model = torch.nn.Linear(3 * 32 * 32, 10)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for epoch in range(3):
        for batch in loader:
            logits = model(batch["image"].flatten(1) / 255 - 0.5)
            loss = torch.nn.functional.cross_entropy(logits, batch["label"].long())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        train(sys.argv[1:] or write_data(folder))
