"""Write a small data set, split and augment it, and train on it."""

import tempfile

import numpy as np
import torch

import torchrecords as tr


def write_data(folder):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(10, 16))
    with tr.TFRecordWriter(f"{folder}/train", records_per_shard=1_000) as writer:
        for label in rng.integers(10, size=4_000):
            writer.write({"point": centres[label] + rng.normal(size=16), "label": label})


def add_noise(sample, rng):
    noise = rng.normal(scale=0.1, size=16).astype(np.float32)
    return sample["point"] + torch.from_numpy(noise), sample["label"]


def train(folder):
    features = {"point": tr.Feature(torch.float32, (16,)), "label": tr.Feature(torch.int64)}
    dataset = tr.TFRecordDataset(f"{folder}/train-*", features)
    training, held_out = dataset.split(0.9, 0.1)
    stream = tr.IterableRecordDataset(training.map(add_noise, seed=0), 64, shuffle=True)
    loader = tr.RecordLoader(stream)  # Under torchrun, each rank gets its share.
    print(f"{len(dataset):,} records, {tr.KERNELS} kernels")

    model = torch.nn.Linear(16, 10)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    for epoch in range(3):
        total = 0.0
        for points, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(points), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        batch = held_out.read_batch(range(len(held_out)))
        accuracy = (model(batch["point"]).argmax(1) == batch["label"]).float().mean()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}, held-out accuracy {accuracy:.1%}")


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)  # The model is tiny; leave the cores to the loader.
    with tempfile.TemporaryDirectory() as folder:
        write_data(folder)
        train(folder)
