"""What every storage is: a size and a positional read. All are safe under threads and fork."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._kernels import copy_ranges
from .._kernels.arrays import Array, Bytes, Ints
from .errors import changed
from .jobs import run_all
from .location import Location

SAMPLE_BYTES = 8192  # Of the head and of the tail, in a fingerprint. Part of the index format.
_READ_BYTES = 4 << 20  # A longer run is shared among reads of about this size.

Job = Callable[[], None]
Reader = Callable[[int, int], bytes]


class Ranges(NamedTuple):
    """Range i is `sizes[i]` bytes from `starts[i]` in storage `which[i]`, for `targets[i]`."""

    which: Ints
    starts: Ints
    sizes: Ints
    targets: Ints

    def between(self, first: int, stop: int) -> "Ranges":
        """Some of the ranges, with their storages numbered from 0 again."""
        which, *rest = (array[first:stop] for array in self)
        return Ranges(which - which[0], *rest)


class Storage(ABC):
    name: str
    size: int
    remote: bool
    is_confirmed = False  # True while `confirm` has nothing to do.

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """The bytes in a range: fewer only where the range runs past `self.size`."""

    @abstractmethod
    def confirm(self) -> None:
        """Raise StaleIndexError if what was read so far may have come from another file."""

    def discard_cached(self) -> bool:
        """After a failed read, drop what is cached of these bytes. False if nothing is."""
        return False

    @property
    def worth_reading_through(self) -> int:
        """The longest gap between ranges that costs less than another read."""
        return 32 << 10

    def read_into(self, offset: int, out: Bytes) -> None:
        out[:] = np.frombuffer(self.read(offset, len(out)), np.uint8)

    def jobs(self, ranges: Ranges, out: Bytes) -> list[Job]:
        """Independent reads that together put the ranges, which are in order, into `out`."""
        _, starts, sizes, _ = ranges
        apart = self._worth_skipping((starts + sizes)[:-1], starts[1:])
        runs = pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(starts)])
        cuts = [cut for first, stop in runs for cut in _even_cuts(starts, first, stop)]
        reads = pairwise([*cuts, len(starts)])
        return [partial(self._read_run, ranges.between(a, b), out) for a, b in reads]

    def _worth_skipping(self, starts: Ints, ends: Ints) -> Array:
        """For each gap between two ranges, whether a new read costs less than reading through."""
        return ends - starts > self.worth_reading_through

    def _read_run(self, ranges: Ranges, out: Bytes) -> None:
        which, starts, sizes, targets = ranges
        first = int(starts.min())
        size, target = int((starts + sizes).max()) - first, int(targets[0])
        if size == sizes.sum() and (starts - targets == first - target).all():
            self.read_into(first, out[target : target + size])
        else:
            copy_ranges([self.read(first, size)], which, starts - first, sizes, targets, out)


def _even_cuts(starts: Ints, first: int, stop: int) -> list[int]:
    """Where the reads of one run of ranges begin. A run of about one read stays whole."""
    low, high = int(starts[first]), int(starts[stop - 1])
    count = round((high - low) / _READ_BYTES)
    if count < 2:
        return [first]
    offsets = np.linspace(low, high, count, endpoint=False)
    return sorted({first, *(first + np.searchsorted(starts[first : stop - 1], offsets)).tolist()})


def fingerprint_of(size: int, head_and_tail: bytes) -> str:
    return hashlib.sha256(size.to_bytes(8, "little") + head_and_tail).hexdigest()[:32]


class StoredFile(Storage):
    """A file's own bytes. The fingerprint identifies them wherever the file is copied to."""

    location: Location
    fingerprint: str
    version: str  # Changes whenever this copy of the file does.
    head: bytes  # Its first bytes, kept only until their format is known.

    @property
    def head_at_hand(self) -> bytes:
        """Its `head`, or nothing if that would take a request."""
        head: bytes = vars(self).get("head", b"")
        return head

    def _sample(self, read: Reader) -> tuple[bytes, str]:
        """The head and the fingerprint."""
        offsets = 0, max(SAMPLE_BYTES, self.size - SAMPLE_BYTES)
        head, tail = run_all([partial(read, at, SAMPLE_BYTES) for at in offsets], self.remote)
        return head, fingerprint_of(self.size, head + tail)

    def _require_same(self, size: int, read: Reader) -> None:
        """A new time stamp alone is no change: files get touched, and copied over again."""
        if size != self.size:
            raise changed(self.name, f"it had {self.size:,} bytes and now has {size:,}")
        if self._sample(read)[1] != self.fingerprint:
            raise changed(self.name, "it has other contents of the same size")
