"""Checking what users index and choose samples by."""

import operator
from typing import Any

import numpy as np

from .._kernels.arrays import Array, Ints
from .._order.choices import Choice, Progression, choice_of, choice_of_mask


def one_number(index: Any, size: int) -> Ints:
    if type(index) is not int and (not hasattr(index, "__index__") or np.ndim(index)):
        raise TypeError(
            f"An index must be an integer, got {index!r:.80}. Use read_batch or select for many."
        )
    number = operator.index(index)
    if not -size <= number < size:
        raise IndexError(f"Index {number} is out of range for {size:,} records.")
    return np.array([number % size], np.int64)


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
    if masks and _looks_like_a_mask(given, size):
        raise ValueError(
            f"select got a 0 or a 1 for each of the {size:,} samples. As indices, those would only "
            "repeat the first two. Make them a mask: dataset.select(column != 0)."
        )
    if not masks or given.dtype != bool:
        return choice_of(checked_numbers(given, size), size)
    if given.shape != (size,):
        raise ValueError(
            f"A mask needs one value for each of the {size:,} samples, and this has shape "
            f"{given.shape}. Make it from this dataset's own column."
        )
    return choice_of_mask(given)


def _looks_like_a_mask(given: Array, size: int) -> bool:
    """One or two samples may simply be put in order."""
    if given.dtype.kind not in "iuf" or given.shape not in [(size,), (size, 1)]:
        return False
    is_an_order = size <= 2 and given.dtype.kind != "f" and set(given.flat) == set(range(size))
    return bool(size) and not is_an_order and bool(((given == 0) | (given == 1)).all())
