"""The memory that windows are read into."""

import threading
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

from .._kernels.arrays import Bytes, new_buffer

_LARGEST_SPARE = 128 << 20

# The blocks of the last two windows. Fresh memory has to be faulted in and zeroed, which in a
# virtual machine can take as long as reading and parsing what goes into it.
_spares: deque[Bytes] = deque(maxlen=2)


def _lend(size: int) -> Bytes:
    """At least `size` bytes, which become a spare once no view of them is left."""
    block = new_buffer(0)
    with suppress(IndexError):
        block = _spares.pop()
    if len(block) < size:
        block = new_buffer(int(1.1 * size))  # Windows vary a little.
    loan = np.frombuffer(block.data, np.uint8)
    if len(block) <= _LARGEST_SPARE:
        weakref.finalize(loan, _spares.append, block).atexit = False
    return loan


class Slab:
    """One block for all of a window's parts. Separate ones would linger in their threads' heaps."""

    def __init__(self, size: int) -> None:
        self.memory = _lend(size + size // 64) if size else new_buffer(0)
        self._free, self._lock = self.memory, threading.Lock()

    def offset_of(self, buffer: Bytes) -> int | None:
        """Where a buffer starts in `memory`, if it lies there."""
        offset: int = buffer.ctypes.data - self.memory.ctypes.data
        return offset if 0 <= offset < len(self.memory) else None

    def allocate(self, size: int) -> Bytes:
        with self._lock:
            if size > len(self._free):
                return new_buffer(size)
            taken, self._free = self._free[:size], self._free[size + -size % 8 :]
            return taken
