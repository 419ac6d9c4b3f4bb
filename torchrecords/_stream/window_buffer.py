"""A window's records in memory."""

import threading
import weakref
from collections import deque
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .._formats.records import Records
from .._kernels.arrays import Buffer, Bytes, Ints, new_buffer
from .._order.window import Window
from .._sources.source import RecordSource

_PART_BYTES = 4 << 20  # A window is read in parts: side by side, and checked while still in cache.
_LARGEST_SPARE = 128 << 20

# The blocks of the last two windows. Fresh memory has to be faulted in and zeroed, which in a
# virtual machine can take as long as reading and parsing what goes into it.
_spares: deque[Bytes] = deque(maxlen=2)


@dataclass(frozen=True, eq=False)
class Held:
    buffers: list[Buffer]
    table: Ints  # [records, 4]: number, buffer, start, size
    picks: Ints  # Rows of the table, in the order of delivery.

    def __len__(self) -> int:
        return len(self.picks)

    def between(self, start: int, stop: int) -> "Held":
        return Held(self.buffers, self.table, self.picks[start:stop])

    def gathered(self) -> tuple[Records, Ints]:
        """A copy of the records, and their numbers."""
        numbers, *ranges = self.table.take(self.picks, axis=0).T.copy()
        return Records.gathered(self.buffers, *ranges), numbers

    def copied_with(self, other: "Held") -> "Held":
        """These records and then the others, without the windows that they came from."""
        if not len(other):
            return self
        records, numbers = other.gathered()
        table = np.concatenate([self.table, np.empty((len(other), 4), np.int64)])
        _fill(table[len(self.table) :], numbers, len(self.buffers), records)
        return Held([*self.buffers, records.buffer], table, np.arange(len(table)))


NOTHING = Held([], np.empty((0, 4), np.int64), np.empty(0, np.int64))


def _fill(rows: Ints, numbers: Ints, buffer: int, records: Records) -> None:
    rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3] = numbers, buffer, records.starts, records.sizes


def _lend(size: int) -> Bytes:
    """At least `size` bytes, which become a spare once no view of them is left."""
    block = new_buffer(0)
    with suppress(IndexError):
        block = _spares.pop()
    if len(block) < size:
        block = new_buffer(int(1.1 * size))  # Windows vary a little, and so do estimates of them.
    loan = np.frombuffer(block.data, np.uint8)
    if len(block) <= _LARGEST_SPARE:
        weakref.finalize(loan, _spares.append, block).atexit = False
    return loan


class _Slab:
    """One block for all of a window's parts. Separate ones would linger in their threads' heaps."""

    def __init__(self, size: int) -> None:
        self._free, self._lock = _lend(size), threading.Lock()

    def allocate(self, size: int) -> Bytes:
        with self._lock:
            if size > len(self._free):
                return new_buffer(size)
            taken, self._free = self._free[:size], self._free[size:]
            return taken


def load(source: RecordSource, window: Window, estimated_bytes: float, pool: Executor) -> Held:
    numbers = window.records
    slab = _Slab(32 * len(numbers) + int(estimated_bytes))
    table = slab.allocate(32 * len(numbers)).view(np.int64).reshape(-1, 4)
    # Parts end between runs of neighbours: a cut inside one would inflate some bytes twice.
    edges = np.concatenate([[0], np.flatnonzero(np.diff(numbers) != 1) + 1, [len(numbers)]])
    stride = max(1, int(_PART_BYTES / max(1, source.cost.record_bytes)))
    cuts = edges[np.searchsorted(edges, [*range(0, len(numbers), stride), len(numbers)])]
    parts = [slice(*pair) for pair in pairwise(sorted(set(cuts.tolist())))]

    def read(buffer: int, part: slice) -> Buffer:
        records = source.read(numbers[part], slab.allocate)
        _fill(table[part], numbers[part], buffer, records)
        return records.buffer

    return Held(list(pool.map(read, range(len(parts)), parts)), table, window.picks)
