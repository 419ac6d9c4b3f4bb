"""Local files, read by position through a bounded number of descriptors."""

import errno
import os
import resource
import stat
import weakref
from collections import deque
from collections.abc import Sequence
from functools import partial

import numpy as np

from .._errors import printable
from .._kernels import copy_ranges, read_ranges
from .._kernels.arrays import Buffer, Bytes
from .base import Job, Ranges, StoredFile, changed
from .location import Location
from .mapping import map_file


class _Descriptor:
    """Closes with its last reference, so a file can be evicted while a thread still reads it."""

    def __init__(self, path: str) -> None:
        # Opening a pipe would otherwise wait for a writer.
        self.number = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        weakref.finalize(self, os.close, self.number).atexit = False


_open_files: "deque[weakref.ref[LocalFile]]" = deque()  # Oldest first.


def _descriptor_budget() -> int:
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 4096 if allowed < 0 else max(8, min(4096, allowed // 4))


class LocalFile(StoredFile):
    remote = False

    def __init__(self, location: Location, mapped: bool = False) -> None:
        self.location, self.name, self.mapped = location, location.name, mapped
        descriptor = _Descriptor(location.address)
        status = os.fstat(descriptor.number)
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), self.name)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(
                f"{printable(self.name)} is a pipe or a device, which cannot be read by position. "
                "Save its contents to a file."
            )
        self.size, self.modified_ns = status.st_size, status.st_mtime_ns
        self.version = f"{self.size} {self.modified_ns}"
        self.head, self.fingerprint = self._sample(partial(self._pread, descriptor))
        self._mapping: Bytes | None = None
        self._descriptor: _Descriptor | None = None
        self._keep(descriptor)

    def read(self, offset: int, size: int) -> bytes:
        return self._pread(self._open(), offset, size)

    def confirm(self) -> None:
        self._check(self._open())

    def jobs(self, ranges: Ranges, out: Bytes) -> list[Job]:
        return [partial(read_local, [self], ranges, out)]

    def mapping(self) -> Bytes:
        """The whole file, mapped. Touching it after the file has shrunk kills the process."""
        self.confirm()
        if self._mapping is None:
            descriptor = self._open()
            self._mapping = map_file(descriptor.number, self.size)
        return self._mapping

    def _pread(self, descriptor: _Descriptor, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        data = b""
        while len(data) < size:
            piece = os.pread(descriptor.number, size - len(data), offset + len(data))
            if not piece:
                raise changed(self.name, f"it no longer has its {self.size:,} bytes")
            data += piece
        return data

    def _check(self, descriptor: _Descriptor) -> None:
        status = os.fstat(descriptor.number)
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified_ns):
            self._require_same(status.st_size, partial(self._pread, descriptor))
            self.modified_ns = status.st_mtime_ns

    def _open(self) -> _Descriptor:
        descriptor = self._descriptor
        if descriptor is None:
            try:
                descriptor = _Descriptor(self.location.address)
            except FileNotFoundError:
                raise changed(self.name, "it was deleted") from None
            self._check(descriptor)
            self._keep(descriptor)
        return descriptor

    def _keep(self, descriptor: _Descriptor) -> None:
        # No lock, which a fork could inherit held: each step here is atomic.
        self._descriptor = descriptor
        _open_files.append(weakref.ref(self))
        while len(_open_files) > _descriptor_budget():
            if oldest := _open_files.popleft()():
                oldest._descriptor = None


def read_local(files: Sequence[LocalFile], ranges: Ranges, out: Bytes) -> None:
    """Put ranges into `out`. They are sorted by file, and every file has some."""
    most = _descriptor_budget() // 4  # Several threads may each hold this many beyond the budget.
    if len(files) > most:
        for first in range(0, len(files), most):
            start, stop = np.searchsorted(ranges.which, [first, first + most])
            read_local(files[first : first + most], ranges.between(start, stop), out)
    elif files[0].mapped:
        mappings: list[Buffer] = [file.mapping() for file in files]
        copy_ranges(mappings, *ranges, out)
    else:
        _pread_ranges(files, ranges, out)


def _pread_ranges(files: Sequence[LocalFile], ranges: Ranges, out: Bytes) -> None:
    held = [file._descriptor or file._open() for file in files]
    for _ in range(len(files) + 2):  # Each file may turn out to be merely touched, once.
        rows = [(d.number, f.size, f.modified_ns) for d, f in zip(held, files, strict=True)]
        failed, error = read_ranges(np.array(rows, np.int64), *ranges, out)
        if failed < 0:
            return
        if error:
            raise OSError(error, os.strerror(error), files[failed].name)
        files[failed]._check(held[failed])
    raise changed(files[failed].name, "it is being written to")
