"""Tokenise two corpora of raw JSON Lines once, then train on a mixture of their packs.

python tokenise_once.py FOLDER [--tokenizer openai-community/gpt2]

FOLDER has `prose.jsonl.gz` and `sums.jsonl.gz`, which are made up if they are missing. The tokens
are saved beside them, where a later run finds them. With no tokenizer, bytes are the tokens.
"""

import argparse
import gzip
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import torchrecords as tr

WEIGHTS, LENGTH, BATCH, STEPS = {"prose": 3, "sums": 1}, 32, 4, 6


class ByteTokenizer:
    """As much of a Hugging Face tokenizer as this example uses."""

    eos_token_id = 256

    def __len__(self):
        return 257

    def encode(self, text):
        return list(text.encode())


def write_corpus(path, name):
    rng, animals = np.random.default_rng(0), ["fox", "heron", "otter", "hare"]
    with gzip.open(path, "wt", encoding="utf-8") as out:
        for number in range(400):
            pairs = rng.integers(4, size=(rng.integers(1, 12), 2)).tolist()
            if name == "prose":
                text = " ".join(f"The {animals[a]} met the {animals[b]}." for a, b in pairs)
            else:
                text = "\n".join(f"{a} + {b} = {a + b}" for a, b in pairs)
            print(json.dumps({"id": f"{name}-{number}", "text": text}), file=out)


def tokenise(tokenizer, row):
    return {"tokens": [*tokenizer.encode(row["text"]), tokenizer.eos_token_id]}


def tokens_of(raw, saved, tokenizer):
    """`resume=True` keeps each finished shard, so only the first run does the work."""
    texts = tr.JSONLinesDataset(raw, {"text": tr.Feature(str)})
    return texts.map(partial(tokenise, tokenizer)).save(saved, resume=True)


def train(folder, tokenizer, tokenizer_name):
    packs = {}
    for name in WEIGHTS:
        raw = folder / f"{name}.jsonl.gz"
        if not raw.exists():
            write_corpus(raw, name)
        documents = tokens_of(raw, folder / tokenizer_name / name, tokenizer)
        tokens = documents.column("tokens", lengths=True).sum()
        print(f"{name}: {len(documents):,} documents, {tokens:,} tokens")
        packs[name] = documents.pack("tokens", LENGTH, split=True)
    mixture = tr.MixedDataset(packs, WEIGHTS, length=BATCH * STEPS)
    loader = tr.RecordLoader(tr.IterableRecordDataset(mixture, BATCH, shuffle=True))

    torch.manual_seed(0)
    words = len(tokenizer)
    model = torch.nn.Sequential(torch.nn.Embedding(words, 8), torch.nn.Linear(8, words))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for epoch in range(3):
        for batch in loader:
            # The next token is a target unless it begins a document or is padding.
            targets = batch["tokens"][:, 1:].masked_fill(batch["positions"][:, 1:] == 0, -100)
            logits = model(batch["tokens"][:, :-1])
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", nargs="?", help="for the corpora and their tokens")
    parser.add_argument("--tokenizer", help="a name on the Hugging Face Hub, or a folder")
    arguments = parser.parse_args()
    tokenizer, name = ByteTokenizer(), "bytes"
    if arguments.tokenizer:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(arguments.tokenizer)
        name = Path(arguments.tokenizer).name
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(arguments.folder or scratch)).mkdir(exist_ok=True)
        train(folder, tokenizer, name)
