"""A small transformer on a mixture of packed gzip sources, trained for a number of steps.

It resumes on any number of ranks with the losses of an unbroken run. The weights may change at any
checkpoint, or as here from epoch 2 on:

torchrun --standalone --nproc-per-node 2 language_model.py run --steps 30
torchrun --standalone --nproc-per-node 3 language_model.py run --steps 80 --phase 2 1 1
"""

import argparse
import itertools
import os
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional

import torchrecords as tr

VOCABULARY, CONTEXT, WIDTH, HEADS = 32, 64, 32, 2
GLOBAL_BATCH = 24  # Packs in a step, over all ranks.
STEPS_IN_AN_EPOCH = 20  # A mixture has no natural epoch.
SOURCES = {"web": 1, "code": 5}  # What each one's documents count up by.


def write_source(path, stride):
    rng = np.random.default_rng(stride)
    with tr.TFRecordWriter(path, compression_type="GZIP") as writer:
        for length in rng.integers(4, 48, size=2000):
            tokens = rng.integers(VOCABULARY) + stride * np.arange(length)
            writer.write({"tokens": tokens % VOCABULARY})


def make_loader(folder, weights):
    features = {"tokens": tr.Feature(torch.int64, (None,))}
    documents = {name: tr.TFRecordDataset(folder / f"{name}.gz", features) for name in SOURCES}
    packs = {name: source.pack("tokens", CONTEXT) for name, source in documents.items()}
    draws = STEPS_IN_AN_EPOCH * GLOBAL_BATCH
    mixture = tr.MixedDataset(packs, weights, length=draws, source_key="source")
    batch = GLOBAL_BATCH // dist.get_world_size()
    # With `lanes` given, even runs that start on different numbers of ranks have the same batches.
    return tr.RecordLoader(tr.IterableRecordDataset(mixture, batch, shuffle=True, lanes=12))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.token, self.position = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 2 * WIDTH, dropout=0, batch_first=True)
        self.layers, self.head = nn.TransformerEncoder(layer, 2), nn.Linear(WIDTH, VOCABULARY)

    def forward(self, batch):
        segments = batch["segment_ids"]
        # A token sees those before it in its own document. Padding is a segment too, so that no
        # row is wholly masked.
        visible = (segments[:, :, None] == segments[:, None, :]).tril()
        embedded = self.token(batch["tokens"]) + self.position(batch["positions"])
        return self.head(self.layers(embedded, ~visible.repeat_interleave(HEADS, dim=0)))


def loss_of(logits, batch):
    """Each token predicts the next, unless that is padding or begins a document."""
    counted = batch["positions"][:, 1:] > 0
    targets = batch["tokens"][:, 1:][counted]
    total = functional.cross_entropy(logits[:, :-1][counted], targets, reduction="sum")
    tokens = counted.sum()
    dist.all_reduce(tokens)  # So that every token weighs the same, whichever rank has it.
    return total * dist.get_world_size() / tokens


def train(folder, steps, weights):
    torch.manual_seed(0)
    loader, model = make_loader(folder, weights), nn.parallel.DistributedDataParallel(Transformer())
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    parts, done = {"model": model, "optimizer": optimizer, "loader": loader}, 0
    if (folder / "last").exists():
        checkpoint = torch.load(folder / "last")
        done = checkpoint["step"]
        for name, part in parts.items():
            part.load_state_dict(checkpoint[name])

    drawn = torch.zeros(len(SOURCES), dtype=torch.int64)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))  # One epoch after another.
    for step, batch in zip(range(done + 1, steps + 1), batches, strict=False):
        loss = loss_of(model(batch), batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        drawn += batch["source"].bincount(minlength=len(SOURCES))
        mean_loss = loss.detach() / dist.get_world_size()
        dist.all_reduce(mean_loss)
        if (step % 10 == 0 or step == steps) and dist.get_rank() == 0:
            print(f"step {step}: loss {mean_loss.item():.4f}")
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save({"step": step, **states}, folder / "new")
            os.replace(folder / "new", folder / "last")
    dist.all_reduce(drawn)
    if dist.get_rank() == 0:
        print(f"packs from each source: {drawn.tolist()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=80, help="in all, with those already done")
    phase = {"nargs": 3, "type": int, "metavar": ("EPOCH", "WEB", "CODE"), "action": "append"}
    parser.add_argument("--phase", default=[(0, 3, 1)], help="weights from an epoch on", **phase)
    arguments = parser.parse_args()
    dist.init_process_group("gloo")
    for name, stride in SOURCES.items():
        if dist.get_rank() == 0 and not (arguments.folder / f"{name}.gz").exists():
            write_source(arguments.folder / f"{name}.gz", stride)
    dist.barrier()
    phases = {epoch: dict(zip(SOURCES, own, strict=True)) for epoch, *own in arguments.phase}
    train(arguments.folder, arguments.steps, phases)
    dist.barrier()  # Or torch 2.4 can hang on freeing the last collective.
    dist.destroy_process_group()
