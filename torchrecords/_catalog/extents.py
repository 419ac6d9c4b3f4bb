"""Very many small local files, read with no object for each.

In a shuffle of such files nearly every record is in another one, so whatever a file costs to keep
or to open again is paid for each record. Here a file that was opened and checked once leaves only
its time stamp and its records' extents, in arrays that forked workers share.
"""

import mmap
import os
import threading
from collections.abc import Callable

import numpy as np

from .._containers.base import Format
from .._kernels import read_ranges
from .._kernels.arrays import Array, Bytes, Ints
from .._storage.base import Ranges
from .._storage.local import LocalFile
from .._storage.mapping import OverwrittenError, reading
from .catalog import Catalog
from .opening import Shard

_FEWEST_FILES, _MOST_RECORDS = 1024, 8 << 20
_OPEN_AT_ONCE = 24


class ExtentTable:
    def __init__(self, catalog: Catalog, format: Format, firsts: Ints) -> None:
        self._catalog, self._format, self._firsts = catalog, format, firsts
        self._starts = _shared_zeros(firsts[-1], np.int64)
        self._sizes = _shared_zeros(firsts[-1], np.uint32)
        self._stamps = _shared_zeros(2 * len(catalog.counts), np.int64).reshape(-1, 2)
        self._known = _shared_zeros(len(catalog.counts), np.bool_)
        self._adding: dict[int, threading.Lock] = {}  # By process: a fork could inherit one held.

    @staticmethod
    def suits(catalog: Catalog) -> bool:
        is_small = len(catalog.counts) >= _FEWEST_FILES and catalog.counts.sum() <= _MOST_RECORDS
        return bool(is_small) and not len(catalog.remote()) and not len(catalog.compressed())

    def add_unknown(self, files: list[int], open_file: Callable[[int], Shard]) -> bool:
        """False if an index is in doubt."""
        if self._known[files].all():
            return True
        # In a shuffle, every thread wants nearly the same files, and each would open them all.
        with self._adding.setdefault(os.getpid(), threading.Lock()):
            return all(self._known[file] or self.add(file, open_file(file)) for file in files)

    def add(self, file: int, shard: Shard) -> bool:
        """False if its index is in doubt."""
        assert isinstance(shard.file, LocalFile)
        if shard.index and not shard.index.was_sound:
            return False
        numbers = np.arange(shard.records)
        try:
            with reading(shard.mapped):
                starts, sizes = self._format.extents([shard.directory], 0 * numbers, numbers)
        except OverwrittenError:
            return False
        if ((starts < 0) | (sizes >> 32 != 0) | (starts > shard.file.size - sizes)).any():
            return False
        rows = slice(self._firsts[file], self._firsts[file + 1])
        self._starts[rows], self._sizes[rows], self._stamps[file] = starts, sizes, shard.file.stamp
        self._known[file] = True  # Last, as other threads and processes are looking.
        return True

    def forget(self, files: list[int]) -> None:
        self._known[files] = False

    def extents(self, numbers: Ints) -> tuple[Ints, Ints]:
        return self._starts[numbers], self._sizes[numbers].astype(np.int64)

    def read(self, files: list[int], ranges: Ranges, out: Bytes) -> bool:
        """False if any of the files is not as it was, or cannot be read."""
        table = np.empty((len(files), 3), np.int64)
        table[:, 1:] = self._stamps[files]
        firsts = range(0, len(files), _OPEN_AT_ONCE)
        cuts = np.searchsorted(ranges.which, [*firsts, len(files)]).tolist()
        for step, first in enumerate(firsts):
            some, descriptors = slice(first, first + _OPEN_AT_ONCE), []
            try:
                for path in map(self._catalog.local_path, files[some]):
                    descriptors.append(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
                table[some, 0] = descriptors
                failed, _ = read_ranges(table[some], *ranges.between(*cuts[step : step + 2]), out)
            except OSError:
                failed = 0
            finally:
                for descriptor in descriptors:
                    os.close(descriptor)
            if failed >= 0:
                return False
        return True


def _shared_zeros(count: int, dtype: type) -> Array:
    """Its pages take no memory until they are written."""
    memory = mmap.mmap(-1, max(1, int(count) * np.dtype(dtype).itemsize))
    return np.frombuffer(memory, dtype, int(count))
