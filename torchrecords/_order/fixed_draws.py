"""The draws of a mixture whose epochs are all alike, with random access to any of them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .._kernels.arrays import Array, Ints, Words, rows_by_value
from .._kernels.permutation import scramble
from .permutation import Label, make_key, permute

_ROUND_BITS = 8


def draw(
    positions: Ints, sizes: Sequence[int], weights: Sequence[float], label: Label
) -> Iterator[tuple[int, Ints, Ints, Ints]]:
    """For each source that is drawn: its number, its rows of `positions`, their records and passes.

    Source 0 takes its share of all positions, source 1 its share of the rest, and so on.
    """
    rows = np.arange(len(positions))
    for source, (size, weight) in enumerate(zip(sizes, weights, strict=True)):
        if not weight or not len(rows):
            continue
        share = weight / math.fsum(weights[source:])
        taken, before = _choose(positions, share, make_key("mix", *label, source))
        if taken.any():
            yield source, rows[taken], *_in_passes(before[taken], size, label, source)
        rows, positions = rows[~taken], (positions - before)[~taken]


def _choose(positions: Ints, share: float, key: Words) -> tuple[Array, Ints]:
    """Whether each position is chosen, and how many before it are.

    Each round of 256 gets its exact quota, which is halved again and again; a coin says which half
    gets an odd one. A regular pattern would give strided ranks different mixtures.
    """
    rounds = positions >> _ROUND_BITS
    before, after = (
        np.floor((edge << _ROUND_BITS) * share + 0.5).astype(np.int64)
        for edge in (rounds, rounds + 1)
    )
    quota = after - before
    for level in range(_ROUND_BITS, 0, -1):
        node = (positions >> level << 4 | level).view(np.uint64)
        first_half = (quota + (scramble(node, key[0]) >> np.uint64(31)).view(np.int64)) >> 1
        in_second = positions >> level - 1 & 1
        before += first_half * in_second
        quota = np.where(in_second, quota - first_half, first_half)
    return quota > 0, before


def _in_passes(draws: Ints, size: int, label: Label, source: int) -> tuple[Ints, Ints]:
    """The record and the pass of each of a source's draws: every pass is a new permutation."""
    passes, records = np.divmod(draws, size)
    for number, rows in rows_by_value(passes):
        records[rows] = permute(records[rows], size, make_key("pass", *label, source, number))
    return records, passes
