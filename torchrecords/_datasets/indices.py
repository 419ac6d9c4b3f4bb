"""Checking what users index and choose samples by."""

import math
import operator
from collections.abc import Sequence
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any

import numpy as np

from .._kernels.arrays import Ints
from .._order.choices import Choice, Progression, RandomPart, choice_of, choice_of_mask


def one_index(index: Any) -> int:
    if not hasattr(index, "__index__") or np.ndim(index):
        raise TypeError(
            f"An index must be an integer, got {index!r:.80}. Use read_batch or select for many."
        )
    number = operator.index(index)
    if abs(number) >= 2**63:
        raise IndexError(f"Index {number} is out of range.")
    return number


def checked_numbers(indices: Any, size: int) -> Ints:
    given = np.asarray(indices if hasattr(indices, "__getitem__") else list(indices))
    if given.ndim != 1 or (len(given) and given.dtype.kind not in "iu"):
        raise TypeError(f"Indices must be a flat sequence of integers, got {indices!r:.80}.")
    lowest = given.min(initial=0)
    if len(given) and (lowest < -size or given.max() >= size):
        wrong = lowest if lowest < -size else given.max()
        raise IndexError(f"Index {wrong} is out of range for {size:,} records.")
    numbers = given.astype(np.int64)
    return numbers % size if lowest < 0 else numbers


def choice_for(which: Any, size: int, masks: bool = True) -> Choice:
    if isinstance(which, slice):
        return Progression(range(size)[which])
    if isinstance(which, range):
        ends = [which[0], which[-1]] if which else []
        checked_numbers(ends, size)
        if min(ends, default=0) >= 0:
            return Progression(which)
    if callable(which):
        raise TypeError(
            "select takes no function. Make a mask from a column: "
            "dataset.select(dataset.column('label') == 3)."
        )
    if isinstance(which, set | frozenset):  # A set's order may differ from rank to rank.
        which = sorted(which)
    if not hasattr(which, "__getitem__") and hasattr(which, "__iter__"):
        which = list(which)
    given = np.asarray(which)
    if not masks or given.dtype != bool:
        return choice_of(checked_numbers(given, size), size)
    if given.shape != (size,):
        raise ValueError(
            f"A mask needs one value for each of the {size:,} samples, and this has shape "
            f"{given.shape}. Make it from this dataset's own column."
        )
    return choice_of_mask(given)


def random_parts(size: int, fractions: Sequence[float], seed: int) -> list[Choice]:
    if not all(isinstance(fraction, Real) for fraction in fractions):
        raise TypeError(f"split takes fractions, as in split(0.9, 0.1), got {fractions!r:.80}.")
    if min(fractions, default=0) < 0 or not math.isclose(sum(fractions), 1, abs_tol=1e-6):
        raise ValueError(
            f"The fractions must not be negative and must sum to 1, got {list(fractions)}."
        )
    sums = list(accumulate(map(float, fractions), initial=0.0))
    edges = [round(size * (part / sums[-1])) for part in sums]
    return [RandomPart(size, start, stop, seed) for start, stop in pairwise(edges)]
