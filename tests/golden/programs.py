"""States, columns and manifests of programs with default arguments, as release 1.1.0 stored them.

`python -m tests.golden.programs` recorded `v1-programs` with that release. Never record it again.
"""

import hashlib
import json
import os
import tempfile
import warnings
from itertools import islice

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset

import torchrecords as tr
from tests.golden.views import with_noise
from tests.support import COMPRESS, GOLDEN, example, flip, open_documents, plain, python, write

FOLDER = GOLDEN / "v1-programs"
STREAMS = [
    {"shuffle": False},
    {"shuffle": True},
    {"shuffle": "window", "window_bytes": 30_000},
    {"shuffle": True, "remainder": "drop"},
    {"shuffle": "window", "window_bytes": 30_000, "remainder": "keep"},
]


def halves(dataset):
    return [dataset.select(slice(90)), dataset.select(slice(90, None))]


def fixed_mixture(sources, **options):
    return tr.MixedDataset(sources, [3, 1], length=211, advance=False, **options)


def advancing(sources, **options):
    return tr.MixedDataset(sources, [3, 1], length=211, advance=True, **options)


KINDS = {
    "records": lambda d: d,
    "subset": lambda d: Subset(d, list(range(399, 0, -3))),
    "torch's concat": lambda d: ConcatDataset(halves(d)[::-1]),
    "map of a selection": lambda d: d.select(slice(1, None, 2)).map(with_noise, seed=3),
    "selection of a map": lambda d: d.map(with_noise, seed=3).select(slice(1, None, 2)),
    "packs of a split": lambda d: d.split(0.8, 0.2)[0].pack("tokens", 24),
    "packs of a scattered selection": lambda d: d.select(np.arange(400) * 7 % 400).pack(
        "tokens", 24
    ),
    "selection of packs": lambda d: d.pack("tokens", 24).select(slice(5, None)),
    "buckets": lambda d: d.bucket("tokens", 24),
    "spans": lambda d: d.spans("tokens", 2),
    "mixture": lambda d: fixed_mixture(halves(d)),
    "labelled mixture": lambda d: fixed_mixture(halves(d), source_key="source"),
    "mixture of packs": lambda d: fixed_mixture([h.pack("tokens", 24) for h in halves(d)]),
    "advancing": lambda d: advancing(halves(d)),
    "map of an advancing mixture": lambda d: advancing(halves(d)).map(with_noise, seed=3),
    "nested advancing": lambda d: advancing([advancing(halves(d)), d], seed=1),
}


def loaders_of(kind, options, ranks, state=None):
    dataset = KINDS[kind](open_documents(GOLDEN / "v1-views" / "documents"))
    for rank in range(ranks):
        batch_size = None if kind == "buckets" else 4
        stream = tr.IterableRecordDataset(
            dataset, batch_size, rank=rank, world_size=ranks, **options
        )
        loader = tr.RecordLoader(stream)
        loader.load_state_dict(state) if state else loader.set_epoch(1)
        yield loader


def digest(batches):
    """Of the keys that release 1.1.0 gave."""
    keys = ("id", "tokens", "noise", "source", "segment_ids", "positions")
    kept = [{key: batch[key] for key in keys if key in batch} for batch in plain(batches)]
    return hashlib.sha256(json.dumps(kept).encode()).hexdigest()[:16]


def resumed(kind, options, state):
    """Each of three ranks' batches, padding included: the saved epoch's rest, and the next."""
    loaders = list(loaders_of(kind, options, 3, state))
    return [digest([batch for loader in loaders for batch in loader]) for _ in range(2)]


def record_state(kind, options):
    loader = next(loaders_of(kind, options, 2))
    list(islice(loader, 3))
    state = loader.state_dict()
    return {"kind": kind, "options": options, "state": state, "rest": resumed(kind, options, state)}


def torchdata_loader(shuffle):
    from torchdata.stateful_dataloader import StatefulDataLoader

    dataset = open_documents(GOLDEN / "v1-views" / "documents")
    stream = tr.IterableRecordDataset(dataset, 7, shuffle=shuffle, window_bytes=30_000)
    return StatefulDataLoader(stream, batch_size=None, num_workers=2)


def record_torchdata():
    saved = {}
    for shuffle in ("global", "window"):
        loader = torchdata_loader(shuffle)
        batches = iter(loader)
        list(islice(batches, 5))
        saved[shuffle] = {"state": loader.state_dict(), "rest": digest(list(batches))}
    torch.save(saved, FOLDER / "torchdata.pt")


def record_columns_and_manifests():
    """Columns of each recipe, for a file and for a manifest, and a manifest of each format."""
    from array_record.python.array_record_module import ArrayRecordWriter

    os.chdir(FOLDER)
    for shard in range(2):
        numbers = range(5 * shard, 5 * shard + 5)
        records = [
            example({"steps": [[n]] * (n % 3)}, id=n, score=n / 2, tokens=[n] * n) for n in numbers
        ]
        write(FOLDER / f"examples-{shard}", records, "GZIP" if shard else None)
        rows = np.array(numbers, "<i2").tobytes()
        (FOLDER / f"rows-{shard}").write_bytes(COMPRESS["GZIP" if shard else None](rows))
        np.save(FOLDER / f"array-{shard}.npy", np.array(numbers, "<i2"))
        writer = ArrayRecordWriter(f"chunks-{shard}", "group_size:2")
        for number in numbers:
            writer.write(example(id=number))
        writer.close()
    flip(write(FOLDER / "damaged", [example(id=n) for n in range(5)]), 75)
    columns = ["--column", "id", "--column", "score", "--lengths", "tokens", "--lengths", "steps"]
    python("-m", "torchrecords", "index", "examples-*", "--manifest", "examples.all", *columns)
    tr.build_index("rows-*", fixed_length=True, manifest="rows.all")
    tr.build_index("array-*", fixed_length=True, manifest="array.all")
    tr.build_index("chunks-*", manifest="chunks.all")
    tr.build_index("damaged", on_corrupt="skip", manifest="damaged.all")


if __name__ == "__main__":
    FOLDER.mkdir()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as os.environ["TORCHRECORDS_CACHE"]:
        record_columns_and_manifests()
        cases = [record_state(kind, options) for kind in KINDS for options in STREAMS]
        (FOLDER / "states.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
        record_torchdata()
