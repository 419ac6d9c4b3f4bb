"""A file that is wholly in the cache, and so can be read as fast as a plain local one."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ..._errors import StaleIndexError, printable
from ..._kernels.arrays import Ints, spread
from ..base import Storage
from ..local import LocalFile
from ..location import Location
from .cached import Cached
from .entry import BLOCK

_BLOCKS_AT_ONCE = 128


class Filled(Storage):
    """`file` is the cache's entry, in which the bytes lie in order from the offset `start` on.

    Whoever reads from `file` then asks `vouches_for`. If that fails, `read` mends the entry.
    """

    remote = False
    is_confirmed = True

    def __init__(self, cached: Cached, mapped: bool, report: Callable[[float], None]) -> None:
        self.name, self.size, self.start = cached.name, cached.size, cached.entry.table_bytes
        self._cached, self._entry, self._mapped = cached, cached.entry, mapped
        self.file: LocalFile | None = None
        self._checked_at: tuple[LocalFile, tuple[int, int]] | None = None
        self._fill(report)

    def read(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self.size)
        if self._is_in_doubt or 0 in self._entry.offsets(range(offset // BLOCK, -(-end // BLOCK))):
            self._fill(lambda fraction: None)  # Block by block, some codecs would take for ever.
        return self._cached.read(offset, size)

    def confirm(self) -> None:
        """Each block has been checked."""

    def discard_cached(self) -> bool:
        return self._cached.discard_cached()

    def distrust(self) -> None:
        self.file, self._is_in_doubt = None, True

    def vouches_for(self, file: LocalFile, starts: Ints, sizes: Ints) -> bool:
        """For ranges that were read from `file`. A block is checked when it is first read."""
        if self._checked_at != (file, file.stamp):
            self._unchecked, self._is_all_checked = np.ones(self._entry.blocks, bool), False
            self._checked_at = file, file.stamp  # Last, as other threads are looking.
        if self._is_all_checked:
            return True
        unchecked, firsts = self._unchecked, starts // BLOCK
        counts = np.where(sizes > 0, (starts + sizes - 1) // BLOCK - firsts + 1, 0)
        numbers = spread(firsts, counts)
        for number in (new := set(numbers[unchecked[numbers]].tolist())):
            if self._entry.checked(range(number, number + 1), file.read) == [None]:
                return False
            unchecked[number] = False
        if new:
            self._is_all_checked = not self._unchecked.any()
        return True

    def _fill(self, report: Callable[[float], None]) -> None:
        """It reads in order, as some codecs need, and passes over what other processes bring."""
        entry, is_in_order = self._entry, True
        self._is_in_doubt = False
        with suppress(BlockingIOError):  # Another process is stuck. Reading can go on without.
            for first in range(0, entry.blocks, _BLOCKS_AT_ONCE):
                numbers = range(first, min(first + _BLOCKS_AT_ONCE, entry.blocks))
                in_order = list(map(entry.offset_in_order, numbers))
                if entry.offsets(numbers) != in_order:
                    report(first / entry.blocks)
                    self._bring(numbers)
                    is_in_order &= entry.offsets(numbers) == in_order
            with suppress(FileNotFoundError, StaleIndexError):
                if is_in_order:
                    self.file = LocalFile(Location(self.name, entry.path), self._mapped)

    def _bring(self, numbers: range) -> None:
        cache = self._cached.cache
        data = self._cached.read_unkept(numbers)
        while not cache.put(self._entry, numbers.start, data):
            if cache.is_full:
                raise ValueError(
                    f"{printable(self.name)} can only be decoded from its start, and its "
                    f"{self.size:,} plain bytes do not fit in the cache. Raise cache_bytes."
                )
