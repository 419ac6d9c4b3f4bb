"""How many bytes each subfolder of a cache holds. Whoever changes the cache holds this first.

The kernel frees the lock when its holder dies. A write is charged before it is made, so a kill can
only overstate a count, which `recount` mends.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from ... import _platform
from ..._kernels.crc import crc32c

BUCKETS = 256

_WAITS, _WAIT_SECONDS = 500, 0.002  # For one holder, which may be stopped or stuck on the disk.

_given_up_at: dict[str, int] = {}  # By folder: the ledger's time stamp when it was found stuck.


def bucket_folder(folder: str, bucket: int) -> str:
    return os.path.join(folder, f"{bucket:02x}")


class Ledger:
    def __init__(self, folder: str, descriptor: int) -> None:
        self._folder, self._descriptor = folder, descriptor
        self._sizes = np.zeros(BUCKETS, np.int64)
        stored = _platform.read_at(descriptor, self._sizes.nbytes + 4, 0)
        if len(stored) == self._sizes.nbytes + 4 and stored == _sealed(stored[:-4]):
            self._sizes[:] = np.frombuffer(stored[:-4], np.int64)
        else:
            for bucket in range(BUCKETS):
                self.recount(bucket)

    @property
    def total(self) -> int:
        return int(self._sizes.sum())

    def charge(self, bucket: int, size: int) -> None:
        self._sizes[bucket] += size
        self.save()

    def remove(self, bucket: int, path: str) -> None:
        with suppress(FileNotFoundError):
            size = os.stat(path).st_size
            _platform.remove_file(path)
            self._sizes[bucket] = max(0, self._sizes[bucket] - size)

    def recount(self, bucket: int) -> list[os.DirEntry[str]]:
        """Also returns what the bucket holds."""
        entries, size = [], 0
        with suppress(FileNotFoundError), os.scandir(bucket_folder(self._folder, bucket)) as found:
            for entry in found:
                size += entry.stat().st_size
                entries.append(entry)
        self._sizes[bucket] = size
        return entries

    def save(self) -> None:
        _platform.write_at(self._descriptor, _sealed(self._sizes.tobytes()), 0)


@contextmanager
def held_ledger(folder: str) -> Iterator[Ledger]:
    """Raises BlockingIOError if one holder keeps it for too long."""
    os.makedirs(folder, exist_ok=True)
    descriptor = os.open(os.path.join(folder, "ledger"), os.O_RDWR | os.O_CREAT, 0o660)
    try:
        _lock(descriptor, folder)
        try:
            ledger = Ledger(folder, descriptor)
            yield ledger
            ledger.save()
        finally:
            _platform.unlock(descriptor)
    finally:
        os.close(descriptor)


def _lock(descriptor: int, folder: str) -> None:
    """Every holder saves the ledger, so its time stamp tells a long queue from a stuck holder."""
    seen, waits = 0, 0
    while True:
        try:
            return _platform.try_lock(descriptor)
        except BlockingIOError:
            stamp = os.fstat(descriptor).st_mtime_ns
            seen, waits = stamp, waits + 1 if stamp == seen else 0
            if waits == _WAITS or _given_up_at.get(folder) == stamp:
                _given_up_at[folder] = stamp
                raise
        time.sleep(_WAIT_SECONDS)


def _sealed(data: bytes) -> bytes:
    return data + crc32c(data).to_bytes(4, "little")
