"""Files of our own, such as indexes, as arrays: opened in constant time and shared by processes.

Anyone may truncate or overwrite such a file, and its array then holds zeros or other bytes. So read
it inside `reading`, and let only copies out of that block.
"""

import mmap
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..._errors import StaleIndexError
from ..._kernels import Mapping
from ..._kernels.arrays import Bytes
from ..._kernels.mapping import Mapping as Copy
from .descriptors import Descriptor

_WORTH_COPYING = 1 << 20  # Where the process has no mappings left.
_HEAD_BYTES = 64  # Each of our formats has a checksum of its contents within these.


class OverwrittenError(StaleIndexError):
    """A mapped file changed while it was in use. Whoever can open it again should."""


class MappedFile:
    """A whole file as `data`. It holds no descriptor. Whoever renames the file sets `path`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._status = os.stat(path)
        descriptor = Descriptor(path)
        self._mapping = _map(descriptor.number, os.fstat(descriptor.number).st_size)
        self.data: Bytes = np.frombuffer(self._mapping, np.uint8)
        self._head = self._read_head()

    def has_changed(self) -> bool:
        """Whether anything read from `data` so far may differ from the file as it was opened."""
        if isinstance(self._mapping, Copy):
            return False
        Mapping.guard()
        return self._is_restamped() or self._read_head() != self._head or self._mapping.torn

    def _read_head(self) -> bytes:
        return self.data[:_HEAD_BYTES].tobytes()

    def _is_restamped(self) -> bool:
        """A file that has lost its name is still mapped, but only its head can be watched."""
        try:
            now, then = os.stat(self.path), self._status
            if os.path.samestat(now, then):
                return (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns)
            # Another process may have found it damaged, and made the same file again.
            with open(self.path, "rb", buffering=0) as successor:
                return successor.read(_HEAD_BYTES) == self._head
        except OSError:
            return False


@contextmanager
def reading(files: Sequence[MappedFile]) -> Iterator[None]:
    """If a file changed, the block's outcome, result or error, gives way to OverwrittenError."""
    Mapping.guard()
    try:
        yield
    except Exception:
        _confirm(files)
        raise
    _confirm(files)


def _confirm(files: Sequence[MappedFile]) -> None:
    for file in files:
        if file.has_changed():
            problem = "the file was overwritten while it was read. Try again once it is complete."
            raise OverwrittenError(problem, file.path) from None


def map_file(descriptor: int, size: int) -> Bytes:
    """The first `size` bytes of a file that has no name, so that nobody else can change it."""
    return np.frombuffer(_map(descriptor, size), np.uint8)


def _map(descriptor: int, size: int) -> Mapping:
    if size > mmap.PAGESIZE:
        Mapping.guard()
        try:
            return Mapping(descriptor, size)
        except OSError:
            if size > _WORTH_COPYING:
                raise
    return Copy(descriptor, size)
