"""Variable lengths two ways: a Ragged into an EmbeddingBag, and padded SequenceExample steps."""

import tempfile

import numpy as np
import torch
from torch.utils.data import DataLoader

import torchrecords as tr


def write_data(path):
    rng = np.random.default_rng(0)
    with tr.TFRecordWriter(path) as writer:
        for label in rng.integers(2, size=2000):
            words = 2 * rng.integers(50, size=rng.integers(12)) + label  # Some records have none.
            frames = rng.normal(label, size=(rng.integers(1, 9), 4))
            writer.write({"label": label, "words": words}, sequence_features={"frames": frames})


def train(path):
    dataset = tr.TFRecordDataset(
        path,
        {"label": tr.Feature(torch.int64), "words": tr.Feature(torch.int64, (None,))},
        sequence_features={"frames": tr.Feature(torch.float32, (4,), pad=0.0)},
    )
    bag, linear = torch.nn.EmbeddingBag(100, 2, include_last_offset=True), torch.nn.Linear(4, 2)
    optimizer = torch.optim.Adam([*bag.parameters(), *linear.parameters()], lr=0.01)
    for epoch in range(3):
        losses = []
        for batch in DataLoader(dataset, batch_size=100, shuffle=True):
            words, frames = batch["words"], batch["frames"]  # A Ragged; a (100, longest, 4) tensor.
            logits = bag(words.values, words.offsets) + linear(frames.mean(1))
            loss = torch.nn.functional.cross_entropy(logits, batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_data(f"{folder}/sequences.tfrecord")
        train(f"{folder}/sequences.tfrecord")
