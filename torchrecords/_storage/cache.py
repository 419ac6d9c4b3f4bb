"""A folder of checked entries within a bound, shared by a machine's processes.

An entry is a file of bytes and their CRC, so readers need no lock: what is unfinished or damaged
is a miss. Writers take turns at the ledger, or go on without caching.
"""

import hashlib
import os
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import product
from typing import Any, NamedTuple

from .._errors import printable
from .._kernels.crc import crc32c
from .ledger import BUCKETS, Ledger, bucket_folder, held_ledger
from .location import Location
from .once import made_once

_SLACK = 1.05  # For checksums and samples, so that data of exactly the bound fits.
_CHECKSUM_BYTES = 4
_REST_SECONDS, _SEARCH_SECONDS = 10.0, 0.05


class Key(NamedTuple):
    place: str  # Which file.
    edition: str  # Which version of it, and which of its bytes: stored or plain.
    number: int

    @property
    def bucket(self) -> int:
        return (int(self.place[:4], 16) + self.number // 1024) % BUCKETS

    @property
    def name(self) -> str:
        return f"{self.place}.{self.edition}.{self.number}"


class Cache:
    """It fills and then keeps.

    Room is made only from entries that are not of `files` and that nobody has used since this
    object was made. Under reshuffling, evicting the data's own would lose most of the hits.
    """

    def __init__(self, folder: str, bound: int, files: Sequence[Location]) -> None:
        self._folder, self._limit = os.path.join(folder, "blocks"), int(bound * _SLACK)
        self._files, self._started_ns = files, time.time_ns()
        self._forget()
        with self._optional(), held_ledger(self._folder) as ledger:
            self._shrink(ledger)

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_folder", "_limit", "_files", "_started_ns")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

    def _forget(self) -> None:
        self.is_full = False
        self._editions: dict[str, set[str]] = {}  # Those in use, of the files opened so far.
        self._unsearched = list(range(BUCKETS))
        self._evictable: list[tuple[int, str]] = []
        self._resting_until = 0.0

    @property
    def is_filling(self) -> bool:
        return not self.is_full and time.monotonic() >= self._resting_until

    def first_key(self, location: Location, edition: str) -> Key:
        key = Key(_place(location), _digest(edition), 0)
        self._editions.setdefault(key.place, set()).add(key.edition)
        return key

    def get(self, key: Key) -> memoryview | None:
        try:
            with open(self._path(key), "rb", buffering=0) as file:
                stored = memoryview(file.read())
                data, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
                if checksum != _checksum(key, data):
                    return None
                if os.fstat(file.fileno()).st_mtime_ns < self._started_ns:
                    with suppress(OSError):  # It may be another user's.
                        _mark_used(file.fileno())
        except OSError:
            return None
        return data

    def has(self, key: Key) -> bool:
        return os.path.exists(self._path(key))

    def has_room(self, size: int) -> bool:
        """Other processes fill it too, so only the ledger knows."""
        if self.is_filling:
            with self._optional(), held_ledger(self._folder) as ledger:
                return self._make_room(ledger, size + _CHECKSUM_BYTES)
        return False

    def put(self, key: Key, data: bytes | memoryview) -> None:
        """Keep an entry, if there is room."""
        if not self.is_filling and not self.has(key):
            return
        checksum, path = _checksum(key, data), self._path(key)
        with self._optional(), held_ledger(self._folder) as ledger:
            if self.get(key) is not None:
                return
            ledger.remove(key.bucket, path)
            if self._make_room(ledger, len(data) + len(checksum)):
                ledger.charge(key.bucket, len(data) + len(checksum))
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "wb") as file:
                    file.writelines([data, checksum])
                    file.flush()
                    _mark_used(file.fileno())

    def discard(self, keys: Sequence[Key]) -> None:
        with self._optional(), held_ledger(self._folder) as ledger:
            for key in keys:
                ledger.remove(key.bucket, self._path(key))
            self.is_full = False

    def _path(self, key: Key) -> str:
        return f"{bucket_folder(self._folder, key.bucket)}/{key.name}"

    def _make_room(self, ledger: Ledger, size: int) -> bool:
        deadline = time.monotonic() + _SEARCH_SECONDS  # A large cache is searched bit by bit.
        while ledger.total + size > self._limit:
            if self._evictable:
                bucket, path = self._evictable.pop()
                with suppress(FileNotFoundError):
                    if os.stat(path).st_mtime_ns < self._started_ns:
                        ledger.remove(bucket, path)
            elif self._unsearched and time.monotonic() < deadline:
                bucket = self._unsearched.pop()
                entries = ledger.recount(bucket)
                self._evictable = [(bucket, e.path) for e in entries if not self._is_wanted(e.name)]
            else:
                self.is_full = not self._unsearched
                return False
        return True

    def _shrink(self, ledger: Ledger) -> None:
        """For a bound that is lower than an earlier one. Other data's entries go first."""
        for spare_wanted, bucket in product((True, False), range(BUCKETS)):
            if ledger.total <= self._limit:
                return
            for entry in ledger.recount(bucket):
                spared = spare_wanted and self._is_wanted(entry.name)
                if ledger.total > self._limit and not spared:
                    ledger.remove(bucket, entry.path)

    def _is_wanted(self, name: str) -> bool:
        place, _, rest = name.partition(".")
        if place in self._editions:
            return rest.partition(".")[0] in self._editions[place]
        return place in self._places

    @made_once
    def _places(self) -> set[str]:
        return set(map(_place, self._files))

    @contextmanager
    def _optional(self) -> Iterator[None]:
        """A cache that cannot be written to is left alone for a while, and reading goes on."""
        try:
            with suppress(BlockingIOError):  # Filling goes on as soon as the ledger is free.
                yield
        except OSError as error:
            self._resting_until = time.monotonic() + _REST_SECONDS
            warnings.warn(
                f"Nothing can be added to cache_dir, {printable(os.path.dirname(self._folder))}: "
                f"{error.strerror}. Reading goes on without that. Check the folder and its disk.",
                stacklevel=1,
            )


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:20]


def _place(location: Location) -> str:
    return _digest(location.name if location.remote else os.path.normpath(location.address))


def _checksum(key: Key, data: bytes | memoryview) -> bytes:
    """It covers the name, so that an entry cannot pass for another."""
    return crc32c(data, crc32c(key.name.encode())).to_bytes(_CHECKSUM_BYTES, "little")


def _mark_used(descriptor: int) -> None:
    now = time.time_ns()  # The kernel's own stamps lag behind this clock.
    os.utime(descriptor, ns=(now, now))
