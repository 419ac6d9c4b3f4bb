"""Files of our own, such as indexes, as arrays: opened in constant time and shared by processes.

Anyone may truncate or overwrite such a file, and its array then holds zeros or other bytes. So read
it inside `reading`, and let only copies out of that block.
"""

import mmap
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from .._errors import StaleIndexError
from .._kernels import Mapping
from .._kernels.arrays import Bytes
from .._kernels.mapping import Mapping as Copy

_WORTH_COPYING = 1 << 20  # Where the process has no mappings left.
_HEAD_BYTES = 64  # Each of our formats has a checksum of its contents within these.


class OverwrittenError(StaleIndexError):
    """A mapped file changed while it was in use. Whoever can open it again should."""


class MappedFile:
    """A whole file as `data`. It holds no descriptor.

    `renamed` is the path that the file is about to get, if it is a draft.
    """

    def __init__(self, path: str, renamed: str | None = None) -> None:
        self.path = renamed or path
        with open(path, "rb", buffering=0) as file:
            self._status = os.fstat(file.fileno())
            self._mapping = _map(file.fileno(), self._status.st_size)
        self.data: Bytes = np.frombuffer(self._mapping, np.uint8)
        self._head = self.data[:_HEAD_BYTES].tobytes()

    def has_changed(self) -> bool:
        """Whether anything read from `data` so far may differ from the file as it was opened."""
        if isinstance(self._mapping, Copy):
            return False
        # A file that was deleted or renamed is still mapped, but only its head can be watched.
        with suppress(OSError):
            now, then = os.stat(self.path), self._status
            same_stamp = (now.st_size, now.st_mtime_ns) == (then.st_size, then.st_mtime_ns)
            if not same_stamp and os.path.samestat(now, then):
                return True
        Mapping.guard()
        return self.data[:_HEAD_BYTES].tobytes() != self._head or self._mapping.torn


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
