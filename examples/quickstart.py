"""Write a small data set, index it, and train on it through a DataLoader with workers."""

import tempfile
import time

import numpy as np
import torch
from torch.utils.data import DataLoader

import torchrecords as tr


def write_data(folder):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(10, 16))
    with tr.TFRecordWriter(f"{folder}/train", records_per_shard=5_000) as writer:
        for label in rng.integers(10, size=20_000):
            writer.write({"point": centres[label] + rng.normal(size=16), "label": label})


def train(folder):
    tr.build_index(f"{folder}/train-*")  # Optional: a dataset builds any index that is missing.
    features = {"point": tr.Feature(torch.float32, (16,)), "label": tr.Feature(torch.int64)}
    dataset = tr.TFRecordDataset(f"{folder}/train-*", features)
    loader = DataLoader(
        dataset, batch_size=256, shuffle=True, num_workers=2, persistent_workers=True
    )
    print(f"{len(dataset):,} records, {tr.KERNELS} kernels")

    model = torch.nn.Linear(16, 10)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    for epoch in range(3):
        started, total = time.perf_counter(), 0.0
        for batch in loader:
            loss = torch.nn.functional.cross_entropy(model(batch["point"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        rate = len(dataset) / (time.perf_counter() - started)
        print(f"epoch {epoch}: loss {total / len(loader):.3f}, {rate:,.0f} records/s")


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)  # The model is tiny; leave the cores to the workers.
    with tempfile.TemporaryDirectory() as folder:
        write_data(folder)
        train(folder)
