"""Programs with default arguments, whose states release 1.1.0 recorded in `v1-programs`."""

import hashlib
import json

import numpy as np
from torch.utils.data import ConcatDataset, Subset

import torchrecords as tr
from tests.golden.views import with_noise
from tests.support import GOLDEN, open_documents, plain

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
    """Of the keys that release 1.1.0 gave, so that a new key changes nothing."""
    keys = ("id", "tokens", "noise", "source", "segment_ids", "positions")
    kept = [{key: batch[key] for key in keys if key in batch} for batch in plain(batches)]
    return hashlib.sha256(json.dumps(kept).encode()).hexdigest()[:16]


def resumed(kind, options, state):
    """Each of three ranks' batches, padding included: the saved epoch's rest, and the next."""
    loaders = list(loaders_of(kind, options, 3, state))
    return [digest([batch for loader in loaders for batch in loader]) for _ in range(2)]


def torchdata_loader(shuffle):
    from torchdata.stateful_dataloader import StatefulDataLoader

    dataset = open_documents(GOLDEN / "v1-views" / "documents")
    stream = tr.IterableRecordDataset(dataset, 7, shuffle=shuffle, window_bytes=30_000)
    return StatefulDataLoader(stream, batch_size=None, num_workers=2)
