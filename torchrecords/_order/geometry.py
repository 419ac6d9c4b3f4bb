"""How many samples go into a block and into a window."""

from typing import NamedTuple

import numpy as np

from .._kernels.arrays import Ints

_MIB = 1 << 20
BOOKKEEPING = 64  # Bytes of arrays for each record in a window.
UNITS_IN_A_BLOCK = 4  # The one that a block's edge cuts is read twice.


class Geometry(NamedTuple):
    """Sizes in records, so that the order does not depend on where a file's checkpoints fall."""

    block: int
    window: int

    @classmethod
    def fitting(
        cls,
        window_bytes: int,
        record_bytes: float,
        compressed: bool,
        remote: bool,
        unit_bytes: float = 0,
        growth: float = 1,
    ) -> "Geometry":
        """`unit_bytes` are read as one, and `growth` is how they swell in a window."""
        # A block costs a request, or the inflation of what lies between it and its checkpoint.
        shortest = 4 * _MIB if compressed and remote else _MIB if compressed or remote else 4096
        shortest = max(shortest, int(UNITS_IN_A_BLOCK * unit_bytes))
        most_blocks = 16 if remote else 32 if compressed else 512
        block_bytes = min(max(shortest, window_bytes // most_blocks), window_bytes // 2)
        window = max(1, int(window_bytes / (record_bytes * growth + BOOKKEEPING)))
        return cls(max(1, min(int(block_bytes / max(1, record_bytes)), window // 2)), window)


class Window(NamedTuple):
    """The samples that a process holds in memory together."""

    samples: Ints  # In the order of delivery.
    ascending: Ints  # The same ones.
    places: Ints | None = None  # For a worker that makes parts: where each is among its rank's.

    @classmethod
    def of(cls, samples: Ints, places: Ints | None = None) -> "Window":
        if samples.max(initial=0) < 1 << 31:  # These sort twice as fast.
            return cls(samples, np.sort(samples.astype(np.int32)).astype(np.int64), places)
        return cls(samples, np.sort(samples), places)
