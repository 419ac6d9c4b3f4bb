"""The parts of a split: at random, or by a hash of a key."""

import hashlib
import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any

import numpy as np

from .._kernels.arrays import Array, Words, narrowed, offsets_of, spread
from .._kernels.permutation import scramble
from .._order.choices import Choice, RandomPart, choice_of_mask
from .._order.permutation import make_key
from .._schemas.columns import Varying
from .._schemas.lookup import Query
from .._schemas.paths import as_varying
from .._views.protocol import View
from .whole_column import column_pieces


def random_parts(size: int, fractions: Sequence[float], seed: int) -> list[Choice]:
    edges = [round(size * edge) for edge in _edges(fractions)]
    return [RandomPart(size, start, stop, seed) for start, stop in pairwise(edges)]


def parts_by_key(view: View, by: str, fractions: Sequence[float], seed: int) -> list[Choice]:
    """Which part a value is in must never change: users keep data apart by it for years."""
    if not isinstance(by, str):
        raise TypeError(f"by must be a feature's name, got {by!r}.")
    edges, key = np.array(_edges(fractions)[1:-1]) * 2**32, make_key("split by", seed)
    shares = (scramble(_hashes(piece), key[0]) for piece in column_pieces(view, Query(by)))
    parts = np.concatenate([narrowed(np.searchsorted(edges, own, "right")) for own in shares])
    return [choice_of_mask(parts == part) for part in range(len(fractions))]


def _edges(fractions: Sequence[float]) -> list[float]:
    if not all(isinstance(fraction, Real) for fraction in fractions):
        raise TypeError(f"split takes fractions, as in split(0.9, 0.1), got {fractions!r:.80}.")
    if min(fractions, default=0) < 0 or not math.isclose(sum(fractions), 1, abs_tol=1e-6):
        raise ValueError(
            f"The fractions must not be negative and must sum to 1, got {list(fractions)}."
        )
    sums = list(accumulate(map(float, fractions), initial=0.0))
    return [part / sums[-1] for part in sums]


def _hashes(column: Any) -> Words:
    """Equal values get equal words, whatever their dtype, and whether they are bytes or text."""
    if (rows := as_varying(column)) is not None:
        return _of_rows(rows)
    if column.dtype.hasobject:
        return np.fromiter(map(_of_text, column), np.uint64, len(column))
    return _mixed(_bits(column))


def _of_rows(rows: Varying) -> Words:
    lengths = np.diff(rows.offsets)
    positions = spread(np.zeros_like(lengths), lengths).view(np.uint64)
    words = _mixed(_hashes(rows.values)[spread(rows.offsets[:-1], lengths)] + positions)
    sums = np.append(np.uint64(0), np.cumsum(words))
    return np.diff(sums[offsets_of(lengths)])


def _of_text(value: bytes | str) -> int:
    data = value.encode(errors="surrogateescape") if isinstance(value, str) else value
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little")


def _bits(numbers: Array) -> Words:
    if numbers.dtype.kind in "biu":
        return numbers.astype(np.uint64)
    floats = numbers.astype(np.float64)
    is_whole = (np.abs(floats) < 2**63) & (floats == np.round(floats))
    whole = np.where(is_whole, floats, 0).astype(np.int64)
    return np.where(is_whole, whole, floats.view(np.int64)).view(np.uint64)


def _mixed(words: Words) -> Words:
    return scramble(words, np.uint64(1)) << np.uint64(32) | scramble(words, np.uint64(2))
