"""The array types that every layer passes around."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Ints = NDArray[np.int64]
Words = NDArray[np.uint64]
Bytes = NDArray[np.uint8]
Buffer = bytes | bytearray | memoryview | Array
Allocator = Callable[[int], Bytes]


def new_buffer(size: int) -> Bytes:
    return np.empty(size, np.uint8)


def view_of(buffer: Buffer) -> memoryview:
    return memoryview(buffer.data if isinstance(buffer, np.ndarray) else buffer)


def offsets_of(sizes: Ints) -> Ints:
    """Where pieces of these sizes start when laid back to back, and where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, 0, np.int64, offsets[1:])  # Half the overhead of np.cumsum.
    return offsets


def spread(starts: Ints, sizes: Ints) -> Ints:
    """Every integer in the ranges [start, start + size), in order."""
    offsets = offsets_of(sizes)
    return np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])


def runs_of(values: Array) -> Ints:
    """Where each run of equal values starts, and where the last one ends."""
    edges = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=edges[1:-1])
    return np.flatnonzero(edges)


def rows_by_value(values: Ints) -> Iterator[tuple[int, Ints | slice]]:
    """Each distinct value in ascending order, and the rows that hold it."""
    if len(runs_of(values)) == 2:
        yield int(values[0]), slice(None)
        return
    order = np.argsort(narrowed(values), kind="stable")  # A radix sort, if they are small.
    for start, stop in pairwise(runs_of(values[order]).tolist()):
        yield int(values[order[start]]), order[start:stop]


def distinct(values: Ints) -> Ints:
    """As `np.unique`, which in some versions of NumPy takes ten times as long."""
    ordered = np.sort(values)
    return ordered[runs_of(ordered)[:-1]]


def narrowed(counts: Ints) -> Array:
    """Integers that are not negative, in the smallest type that holds them."""
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))
