"""The array types that every layer passes around."""

from collections.abc import Callable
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
    np.cumsum(sizes, out=offsets[1:])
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
