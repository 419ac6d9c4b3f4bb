"""Very many small local files, read with no object for each.

In a shuffle of such files nearly every record is in another one, so whatever a file costs to keep
or to open again is paid for each record. Here a file that was opened and checked once leaves only
its time stamp and its records' extents, in arrays that forked workers share.
"""

import mmap
import os
import threading
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from .._containers.base import Container
from .._containers.ranges import RangeContainer
from .._containers.records import Records
from .._containers.request import Request
from .._errors import RowError
from .._kernels import read_ranges
from .._kernels.arrays import Allocator, Array, Bytes, Ints, offsets_of
from .._platform import open_for_reading
from .._storage import LocalFile, OverwrittenError, Ranges, read_small, reading
from .catalog import Catalog
from .opening import Shard

_FEWEST_FILES, _MOST_RECORDS = 1024, 8 << 20
_OPEN_AT_ONCE = 24


class ExtentTable:
    def __init__(self, catalog: Catalog, container: RangeContainer, firsts: Ints) -> None:
        self._catalog, self._container, self._firsts = catalog, container, firsts
        self._starts = _shared_zeros(firsts[-1], np.int64)
        self._sizes = _shared_zeros(firsts[-1], np.uint32)
        self._stamps = _shared_zeros(2 * len(catalog.counts), np.int64).reshape(-1, 2)
        self._known = _shared_zeros(len(catalog.counts), np.bool_)
        self._adding: dict[int, threading.Lock] = {}  # By process: a fork could inherit one held.

    @classmethod
    def if_it_pays(
        cls, catalog: Catalog, container: Container, firsts: Ints
    ) -> "ExtentTable | None":
        are_small = len(catalog.counts) >= _FEWEST_FILES and firsts[-1] <= _MOST_RECORDS
        if not are_small or len(catalog.remote()) or len(catalog.compressed()):
            return None
        return cls(catalog, container, firsts) if isinstance(container, RangeContainer) else None

    def add_unknown(self, files: list[int], open_file: Callable[[int], Shard]) -> bool:
        """False if an index is in doubt."""
        if self._known[files].all():
            return True
        # In a shuffle, every thread wants nearly the same files, and each would open them all.
        with self._adding.setdefault(os.getpid(), threading.Lock()):
            return all(
                self._known[file] or self._add_tiny(file) or self.add(file, open_file(file))
                for file in files
            )

    def _add_tiny(self, file: int) -> bool:
        """From its own bytes, if its fingerprint vouches for all of them."""
        entry = self._catalog.entry(file)
        found = read_small(self._catalog.local_path(file), entry.size, entry.fingerprint)
        edges = self._container.boundaries_in(found[0]) if found else None
        if not found or edges is None or len(edges) - 1 != entry.records:
            return False
        self._note(file, edges[:-1], edges[1:] - edges[:-1], found[1])
        return True

    def add(self, file: int, shard: Shard) -> bool:
        """False if its index is in doubt."""
        assert isinstance(shard.file, LocalFile)
        if shard.index and not shard.index.was_sound:
            return False
        numbers = np.arange(shard.records)
        try:
            with reading(shard.mapped):
                starts, sizes = self._container.extents([shard.directory], 0 * numbers, numbers)
        except OverwrittenError:
            return False
        if ((starts < 0) | (sizes >> 32 != 0) | (starts > shard.file.size - sizes)).any():
            return False
        self._note(file, starts, sizes, shard.file.stamp)
        return True

    def _note(self, file: int, starts: Ints, sizes: Ints, stamp: tuple[int, int]) -> None:
        rows = slice(self._firsts[file], self._firsts[file + 1])
        self._starts[rows], self._sizes[rows], self._stamps[file] = starts, sizes, stamp
        self._known[file] = True  # Last, as other threads and processes are looking.

    def sizes(self, numbers: Ints) -> Ints:
        return self._sizes[numbers].astype(np.int64)

    def read(
        self,
        numbers: Ints,
        request: Request,
        allocate: Allocator,
        open_file: Callable[[int], Shard],
    ) -> Records | None:
        """None where the files have to be opened, if only to say what is wrong with them."""
        if not self.add_unknown(request.files, open_file):
            return None
        starts, sizes = self._starts[numbers], self.sizes(numbers)
        offsets = offsets_of(sizes)
        buffer, targets = allocate(int(offsets[-1])), offsets[:-1]
        ranges = Ranges(request.which, *map(request.as_read, (starts, sizes, targets)))
        if self._fill(request.files, ranges, buffer):
            with suppress(RowError):
                return self._container.unwrap(buffer, targets, sizes)
        self._known[request.files] = False
        return None

    def _fill(self, files: list[int], ranges: Ranges, out: Bytes) -> bool:
        """False if any of the files is not as it was, or cannot be read."""
        table = np.empty((len(files), 3), np.int64)
        table[:, 1:] = self._stamps[files]
        firsts = range(0, len(files), _OPEN_AT_ONCE)
        cuts = np.searchsorted(ranges.which, [*firsts, len(files)]).tolist()
        for step, first in enumerate(firsts):
            some, descriptors = slice(first, first + _OPEN_AT_ONCE), []
            try:
                for path in map(self._catalog.local_path, files[some]):
                    descriptors.append(open_for_reading(path))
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
