"""Predict the next token from overlapping windows over one flat file of uint16 tokens."""

import tempfile

import numpy as np
import torch

import torchrecords as tr

CONTEXT, STRIDE, VOCABULARY = 64, 16, 100


def train(path):
    dataset = tr.FixedLengthRecordDataset(path, dtype=("<u2", CONTEXT + 1), hop_bytes=2 * STRIDE)
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, batch_size=32, shuffle=True))
    print(f"{len(dataset):,} windows")
    model = torch.nn.Embedding(VOCABULARY, VOCABULARY)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for epoch in range(3):
        for windows in loader:
            inputs, targets = windows[:, :-1].long(), windows[:, 1:].long()
            loss = torch.nn.functional.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        steps = np.random.default_rng(0).integers(1, 4, size=20_000)
        (steps.cumsum() % VOCABULARY).astype("<u2").tofile(f"{folder}/tokens.bin")
        train(f"{folder}/tokens.bin")
