"""One of each kind of view. A new view joins the conformance tests by an entry in VIEWS."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import torchrecords as tr


class Kind(NamedTuple):
    make: Callable
    model: Callable | None = None  # The same on a list, unless chance has a say.
    is_dense: bool = True  # Whether an epoch uses each record about once.


def negated(sample):
    return {**sample, "tokens": -sample["tokens"]}


def negated_lists(value):
    return list(map(negated_lists, value)) if isinstance(value, list) else -value


def with_ends(sample):
    return {**sample, "ends": sample["tokens"][-2:]}


def with_noise(sample, rng):
    return {**sample, "noise": rng.integers(1 << 40)}


def scattered(size):
    return np.random.default_rng(size).permutation(np.r_[:size, : size // 8])


def pairs_in(samples):
    return [
        {**sample, "tokens": sample["tokens"][step : step + 2], "step": step}
        for sample in samples
        for step in range(0, len(sample["tokens"]) - 1, 5)
    ]


def halves(dataset):
    middle = (len(dataset) + 1) // 2
    return [dataset.select(slice(middle)), dataset.select(slice(middle - 1, None))]


LENGTH = 700  # Of a pack. No record is longer.
VIEWS = {
    "stored": Kind(lambda d: d, lambda s: s),
    "slice": Kind(lambda d: d.select(slice(None, None, -2)), lambda s: s[::-2]),
    "mask": Kind(
        lambda d: d.select(np.arange(len(d)) % 5 != 3),
        lambda s: [sample for n, sample in enumerate(s) if n % 5 != 3],
    ),
    "indices": Kind(
        lambda d: d.select(scattered(len(d))), lambda s: [s[n] for n in scattered(len(s))]
    ),
    "split": Kind(lambda d: d.split(0.8, 0.2)[0]),
    "split by": Kind(lambda d: d.split(0.8, 0.2, by="id")[0]),
    "twice": Kind(lambda d: tr.concat([d, d]), lambda s: s + s, is_dense=False),
    "concat": Kind(
        lambda d: tr.concat([d.select(slice(9, None)), d.select([]), d.select(slice(9))]),
        lambda s: s[9:] + s[:9],
    ),
    "map": Kind(
        lambda d: d.map(negated), lambda s: [x | {"tokens": negated_lists(x["tokens"])} for x in s]
    ),
    "seeded map": Kind(lambda d: d.map(with_noise, seed=1)),
    "pack": Kind(lambda d: d.pack("tokens", LENGTH)),
    "split pack": Kind(lambda d: d.pack("tokens", LENGTH // 3, split=True)),
    "long pack": Kind(lambda d: d.pack("tokens", LENGTH // 3, split="long", max_records=4)),
    "paired pack": Kind(lambda d: d.map(with_ends).pack({"tokens": LENGTH, "ends": 8})),
    "number bucket": Kind(lambda d: d.bucket("id", 10_000.5)),
    "bucket": Kind(lambda d: d.bucket("tokens", LENGTH)),
    "spans": Kind(lambda d: d.spans("tokens", 2, hop=5), pairs_in),
    "mixture": Kind(
        lambda d: tr.MixedDataset(halves(d), [2, 1], length=len(d), advance=False), is_dense=False
    ),
    "advancing": Kind(lambda d: tr.MixedDataset(halves(d), [1, 1])),
}
CUTTING = {"pack", "split pack", "long pack", "paired pack", "bucket", "number bucket", "spans"}
BATCHES = {"bucket", "number bucket"}
NOT_TO_BE_CUT = CUTTING - {"spans"} | {"seeded map", "mixture", "advancing"}
REPEATING = {"indices", "twice", "mixture", "advancing"}


def is_allowed(names):
    """Records are cut before anything that varies, and split before anything repeats them."""
    for place, name in enumerate(names):
        before = set(names[:place])
        if name in CUTTING and before & NOT_TO_BE_CUT:
            return False
        if name == "split" and before & REPEATING:
            return False
        if name == "split by" and before & NOT_TO_BE_CUT - {"mixture"}:
            return False
    return True
