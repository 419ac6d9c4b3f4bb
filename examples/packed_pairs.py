"""Sequence to sequence on packed pairs: a small transformer learns to write a sequence's start.

Inputs and targets differ in length, so each has its own length in a pack. A pair has the same
segment id on both sides, which is what the three attention masks are made from.
"""

import tempfile

import numpy as np
import torch
from torch import nn

import torchrecords as tr

VOCABULARY, WIDTH, HEADS = 16, 32, 2
LENGTHS = {"inputs": 48, "targets": 24}
START, IGNORED = 0, -100


def write_data(path):
    rng = np.random.default_rng(0)
    with tr.TFRecordWriter(path) as writer:
        for length in rng.integers(4, 17, size=500):
            inputs = rng.integers(1, VOCABULARY, size=length)
            writer.write({"inputs": inputs, "targets": inputs[: rng.integers(2, length // 2 + 1)]})


def hidden(queries, keys):
    """For each head, which keys a query may not see: those of other pairs."""
    # Padding sees everything, since a row that is wholly masked gives NaN. Its loss is ignored.
    apart = (queries[:, :, None] != keys[:, None, :]) & (queries[:, :, None] > 0)
    return apart.repeat_interleave(HEADS, dim=0)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.token = nn.Embedding(VOCABULARY, WIDTH)
        self.position = nn.Embedding(max(LENGTHS.values()), WIDTH)
        self.layers = nn.Transformer(WIDTH, HEADS, 1, 1, 2 * WIDTH, dropout=0, batch_first=True)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, batch):
        inputs, targets = batch["inputs_segment_ids"], batch["targets_segment_ids"]
        # The decoder reads each target one step late, and START where a pair or padding begins.
        earlier = (
            batch["targets"].roll(1, dims=1).masked_fill(batch["targets_positions"] == 0, START)
        )
        future = torch.ones(earlier.shape[1], earlier.shape[1], dtype=torch.bool).triu(1)
        decoded = self.layers(
            self.token(batch["inputs"]) + self.position(batch["inputs_positions"]),
            self.token(earlier) + self.position(batch["targets_positions"]),
            src_mask=hidden(inputs, inputs),
            tgt_mask=hidden(targets, targets) | future,
            memory_mask=hidden(targets, inputs),
        )
        return self.head(decoded)


def train(path):
    features = {
        "inputs": tr.Feature(torch.int64, (None,)),
        "targets": tr.Feature(torch.int64, (None,), pad=IGNORED),
    }
    pairs = tr.TFRecordDataset(path, features)
    packs = pairs.pack(LENGTHS)
    fill = pairs.column("inputs", lengths=True).sum() / (len(packs) * LENGTHS["inputs"])
    print(f"{len(pairs)} pairs in {len(packs)} packs, whose inputs are {fill:.0%} full")

    torch.manual_seed(0)
    model, loader = Model(), tr.RecordLoader(tr.IterableRecordDataset(packs, 8, shuffle=True))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(3):
        losses = []
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch).mT, batch["targets"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_data(f"{folder}/pairs.tfrecord")
        train(f"{folder}/pairs.tfrecord")
