"""Local files, read by position. A file that grows is read as far as it went when it was opened."""

import errno
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from ... import _platform
from ..._errors import printable
from ..._kernels import read_ranges
from ..._kernels.arrays import Bytes, Ints
from ..._kernels.ranges import RESTAMPED
from ..base import SAMPLE_BYTES, Job, Ranges, StoredFile, fingerprint_of
from ..errors import changed
from ..location import Location
from .descriptors import Descriptor, Keeper, are_scarce


class LocalFile(StoredFile):
    """`earlier` is a `version` that the file once had. If it is longer now, the rest is ignored."""

    remote = False

    def __init__(self, location: Location, mapped: bool = False, earlier: str = "") -> None:
        self.location, self.name, self.mapped = location, location.name, mapped
        descriptor = Descriptor(location.address)
        status = os.fstat(descriptor.number)
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), self.name)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(
                f"{printable(self.name)} is a pipe or a device, which cannot be read by position. "
                "Save its contents to a file."
            )
        self.stamp = status.st_size, status.st_mtime_ns  # As of the last check.
        self.size, self.modified_ns = self.stamp
        if earlier and int(earlier.split()[0]) < self.size:
            self.size, self.modified_ns = map(int, earlier.split())
        self.version = f"{self.size} {self.modified_ns}"
        self.head, self.fingerprint = self._sample(partial(self._pread, descriptor))
        self._keeper = Keeper()
        self._keeper.keep(descriptor)

    def read(self, offset: int, size: int) -> bytes:
        return self._pread(self.open(), offset, size)

    def confirm(self) -> None:
        self.check(self.open())

    def jobs(self, ranges: Ranges, out: Bytes) -> list[Job]:
        return [partial(read_local, [self], ranges, out)]

    def open(self) -> Descriptor:
        descriptor = self._keeper.descriptor
        if descriptor is None:
            try:
                descriptor = Descriptor(self.location.address)
            except FileNotFoundError:
                raise changed(self.name, "it was deleted") from None
            self.check(descriptor)
            self._keeper.keep(descriptor)
        return descriptor

    @property
    def is_open(self) -> bool:
        return self._keeper.descriptor is not None

    def check(self, descriptor: Descriptor) -> tuple[int, int]:
        """The file's stamp now. It is an error if its first `size` bytes are no longer the same."""
        status = os.fstat(descriptor.number)
        stamp = status.st_size, status.st_mtime_ns
        if stamp != self.stamp:
            self._require_same(min(status.st_size, self.size), partial(self._pread, descriptor))
            self.stamp = stamp
        return stamp

    def _pread(self, descriptor: Descriptor, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        data = b""
        while len(data) < size:
            piece = _platform.read_at(descriptor.number, size - len(data), offset + len(data))
            if not piece:
                raise changed(self.name, f"it no longer has its {self.size:,} bytes")
            data += piece
        return data


def read_small(path: str, size: int, fingerprint: str) -> tuple[bytes, tuple[int, int]] | None:
    """The bytes and the stamp of a file that is small enough for its fingerprint to cover it all.

    None if it is larger, or is not that file.
    """
    if size > 2 * SAMPLE_BYTES:
        return None
    with suppress(OSError):
        descriptor = _platform.open_for_reading(path)
        try:
            status, data = os.fstat(descriptor), _platform.read_at(descriptor, size, 0)
        finally:
            os.close(descriptor)
        if fingerprint_of(status.st_size, data) == fingerprint:
            return data, (status.st_size, status.st_mtime_ns)
    return None


def read_local(files: Sequence[LocalFile], ranges: Ranges, out: Bytes) -> None:
    """Put ranges into `out`. They are sorted by file, and every file has some."""
    first = 0
    while first < len(files):
        held = _open_some(files, first)
        stop = first + len(held)
        if len(held) == len(files):
            _read_open(files, held, ranges, out)
        else:
            some = ranges.between(*np.searchsorted(ranges.which, [first, stop]))
            _read_open(files[first:stop], held, some, out)
        held.clear()
        first = stop


def _open_some(files: Sequence[LocalFile], first: int) -> list[Descriptor]:
    """As many files from the `first` on as there are descriptors for, and one at least."""
    held = [files[first].open()]
    for number in range(first + 1, len(files)):
        if not files[number].is_open and are_scarce(held[-1]):
            break
        held.append(files[number].open())
    return held


def _table_of(files: Sequence[LocalFile], held: list[Descriptor]) -> Ints:
    """Open files, as the kernels take them."""
    pairs = zip(files, held, strict=True)
    return np.array([(descriptor.number, *file.stamp) for file, descriptor in pairs], np.int64)


def _read_open(
    files: Sequence[LocalFile], held: list[Descriptor], ranges: Ranges, out: Bytes
) -> None:
    pairs = list(zip(files, held, strict=True))
    for file, descriptor in pairs:
        if file.mapped and descriptor.mapping is None:
            descriptor.map(file.size)
    mappings = tuple([descriptor.mapping for descriptor in held])
    for _ in range(len(files) + 2):  # Each file may turn out to be merely touched, once.
        table = _table_of(files, held)
        failed, error = read_ranges(table, *ranges, out, mappings)
        if failed < 0:
            return
        if error > 0:
            raise OSError(error, os.strerror(error), files[failed].name)
        before, after = table[:, 1:], np.array([file.check(held) for file, held in pairs])
        # Reading again would never end while a writer keeps appending.
        grown_or_same = (after[:, 0] > before[:, 0]) | (after == before).all(axis=1)
        if error == RESTAMPED and grown_or_same.all():
            return
    raise changed(files[failed].name, "it is being written to")
