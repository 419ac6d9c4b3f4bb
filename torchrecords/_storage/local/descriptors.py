"""Open files, within a share of the process's limit on descriptors.

There is no lock, which a fork could inherit held: each step here is atomic.
"""

import errno
import os
import time
import weakref
from collections import deque
from contextlib import suppress

from ... import _platform
from ..._kernels import KERNELS, Mapping

_PATIENCE = 100  # Waits of 10 ms, for other threads to close their files.

_open_numbers: set[int] = set()
_kept: "deque[weakref.ref[Keeper]]" = deque()  # Oldest first.


class Descriptor:
    """Closes with its last reference, so a file can be evicted while a thread still reads it."""

    def __init__(self, path: str) -> None:
        self.number = _open_patiently(path)
        self.mapping: Mapping | None = None
        _open_numbers.add(self.number)
        weakref.finalize(self, _close, self.number).atexit = False

    def map(self, size: int) -> None:
        """Map the file if that can be done. It reads the same either way."""
        if KERNELS == "native":
            with suppress(OSError):
                self.mapping = Mapping(self.number, size)


class Keeper:
    """Keeps one file's descriptor open until it is the oldest of too many."""

    descriptor: Descriptor | None = None

    def keep(self, descriptor: Descriptor) -> None:
        self.descriptor = descriptor
        _kept.append(weakref.ref(self))
        _evict(down_to=1 if _is_near_the_limit(descriptor) else _budget())


def are_scarce(latest: Descriptor) -> bool:
    """Whether a thread should finish with the files that it holds before it opens another."""
    return len(_open_numbers) > _budget() * 5 // 4 or _is_near_the_limit(latest)


def _budget() -> int:
    return max(8, min(4096, _platform.descriptor_limit() // 4))


def _is_near_the_limit(descriptor: Descriptor) -> bool:
    """A file gets the lowest free number, so this counts the rest of the program's too."""
    return descriptor.number >= _platform.descriptor_limit() * 7 // 8


def _evict(down_to: int) -> None:
    with suppress(IndexError):  # Another thread may take the last one.
        while len(_kept) > down_to:
            if oldest := _kept.popleft()():
                oldest.descriptor = None


def _open_patiently(path: str) -> int:
    waits = 0
    while True:
        try:
            return _platform.open_for_reading(path)
        except OSError as error:
            if error.errno != errno.EMFILE or waits == _PATIENCE:
                raise
        _evict(down_to=0)
        time.sleep(0.01 if waits else 0)
        waits += 1


def _close(number: int) -> None:
    _open_numbers.discard(number)
    os.close(number)
