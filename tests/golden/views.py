"""What the views delivered in release 1.1.0, and their states, as recorded in `v1-views`."""

import hashlib
import json

import numpy as np

import torchrecords as tr
from tests.golden.order1 import in_order_1
from tests.support import GOLDEN, epoch_in_stages, open_documents

FOLDER = GOLDEN / "v1-views"
SHUFFLES = [False, "global", "window"]
ADDED_SINCE = {"position_ids", "tokens_lengths"}


def with_noise(sample, rng):
    return {"id": sample["id"], "noise": rng.integers(1 << 60)}


def advancing(*sources):
    return tr.MixedDataset(sources, {0: [3, 1], 1: [1, 2]}, length=300, seed=2, advance=True)


KINDS = {
    "slice": lambda d: d.select(slice(-3, 7, -2)),
    "mask": lambda d: d.select(np.arange(len(d)) % 7 < 4),
    "indices": lambda d: d.select(np.arange(400) ** 2 % len(d)),
    "split": lambda d: d.split(0.3, 0.7, seed=5)[1],
    "concat": lambda d: tr.concat([d.select(slice(300, None)), d]),
    "seeded map": lambda d: d.map(with_noise, seed=3),
    "pack": lambda d: d.pack("tokens", 24),
    "split pack": lambda d: d.pack("tokens", 10, split=True),
    "bucket": lambda d: d.bucket("tokens", 24),
    "spans": lambda d: d.spans("tokens", range(-1, 2), hop=3),
    "padded spans": lambda d: d.spans("tokens", 2, hop=4, pad=True),
    "advancing": lambda d: advancing(d.select(slice(90)), d.select(slice(90, None))),
    "advancing packs": lambda d: advancing(d.pack("tokens", 24), d.pack("tokens", 24, split=True)),
    "advancing blocks": lambda d: advancing(tr.concat([d] * 200), d),
}


def delivered(kind, shuffle, state=None):
    """Without a state, a few steps into the second epoch. With one, the rest of that epoch."""
    dataset, size = KINDS[kind](open_documents(FOLDER / "documents")), 4 * (kind != "bucket")
    options = {"shuffle": shuffle, "seed": 1, "window_bytes": 30_000}
    stages = [(3, size or None, None)]
    if state is None:
        loader = in_order_1(tr.RecordLoader(tr.IterableRecordDataset(dataset, **options)))
        loader.set_epoch(1)
        stages, state = [(2, size or None, 5)], loader.state_dict()
    samples, state = epoch_in_stages(dataset, stages, state, **options)
    samples = [{k: v for k, v in s.items() if k not in ADDED_SINCE} for s in samples]
    return hashlib.sha256(json.dumps(samples, sort_keys=True).encode()).hexdigest()[:16], state


def record(kind, shuffle):
    first, state = delivered(kind, shuffle)
    rest, _ = delivered(kind, shuffle, state)
    return {"kind": kind, "shuffle": shuffle, "first": first, "state": state, "rest": rest}
