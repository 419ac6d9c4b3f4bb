"""A folder of entries, within a bound if there is one, shared by a machine's processes."""

import hashlib
import os
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby, product
from typing import Any

from ..._errors import printable
from ..errors import naming
from ..location import Location
from ..once import made_once
from ..permissions import audience_of, create, restrict
from .entry import BLOCK, Entry
from .ledger import BUCKETS, Ledger, bucket_folder, held_ledger

_SLACK = 1.05  # For tables and samples, so that data of exactly the bound fits.
_REST_SECONDS, _SEARCH_SECONDS = 10.0, 0.05


class Cache:
    """It fills and then keeps. An entry is named `place.version.kind`.

    Room is made only from entries that are not of `files` and that nobody has opened since this
    object was made. Under reshuffling, evicting the data's own would lose most of the hits.
    """

    def __init__(self, folder: str, bound: int | None, files: Sequence[Location]) -> None:
        self._folder = os.path.join(folder, "blocks")
        self._limit = None if bound is None else int(bound * _SLACK)
        self._files, self._started_ns = files, time.time_ns()
        self._forget()
        if bound is not None:
            with self.if_writable(), held_ledger(self._folder) as ledger:
                self._shrink(ledger)

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_folder", "_limit", "_files", "_started_ns")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

    def _forget(self) -> None:
        self.is_full = False
        self._unsearched = list(range(BUCKETS))
        self._evictable: list[tuple[int, str]] = []
        self._resting_until = 0.0

    @property
    def is_filling(self) -> bool:
        return not self.is_full and time.monotonic() >= self._resting_until

    def open(self, source: Location, version: str, kind: str, size: int) -> Entry:
        """The entry for one kind of bytes of this version. Those of other versions are dropped."""
        place = _place(source)
        bucket, current = int(place[:4], 16) % BUCKETS, f"{place}.{_digest(version)}."
        path = os.path.join(bucket_folder(self._folder, bucket), current + _digest(kind))
        try:
            last_opened_ns = os.stat(path).st_mtime_ns
        except OSError:
            # A query may select the file as well as sign it: then one place stands for many files.
            if "?" not in source.address or not source.remote:
                self._drop_superseded(bucket, f"{place}.", current)
        else:
            restrict(path, [source])
            if last_opened_ns < self._started_ns:
                _mark_opened(path)
        return Entry(path, bucket, size, source)

    def has_room(self, size: int) -> bool:
        """Other processes fill it too, so only the ledger knows."""
        if self.is_filling and self._limit is not None:
            with self.if_writable(), held_ledger(self._folder) as ledger:
                return self._make_room(ledger, size)
            return False
        return self.is_filling

    def put(self, entry: Entry, first: int, data: bytes) -> bool:
        """Keep whole blocks from the `first` on. False if there was no room for all of them."""
        numbers = range(first, first - (-len(data) // BLOCK))
        with naming(os.path.dirname(self._folder)), held_ledger(self._folder) as ledger:
            sound = [block is not None for block in entry.get(numbers)]
            in_order = list(map(entry.offset_in_order, numbers))
            if self._limit is None and entry.offsets(numbers) != in_order:
                sound = [False] * len(sound)
            elif self._limit is not None and _is_wasteful(entry, sound.count(False)):
                ledger.remove(entry.bucket, entry.path)
                self.is_full, sound = False, [False] * len(sound)
            for is_sound, run in groupby(range(len(sound)), sound.__getitem__):
                blocks = list(run)
                piece = data[blocks[0] * BLOCK : (blocks[-1] + 1) * BLOCK]
                if not is_sound and not self._add(ledger, entry, first + blocks[0], piece):
                    return False
        return True

    def discard(self, entry: Entry) -> bool:
        """False if nothing of it was cached."""
        if not os.path.exists(entry.path):
            return False
        with self.if_writable(), held_ledger(self._folder) as ledger:
            ledger.remove(entry.bucket, entry.path)
            self.is_full = False
        return True

    @contextmanager
    def if_writable(self) -> Iterator[None]:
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

    def _add(self, ledger: Ledger, entry: Entry, first: int, data: bytes) -> bool:
        """Within a bound, blocks are appended, as not every file system stores a hole for free."""
        exists = os.path.exists(entry.path)
        end = os.path.getsize(entry.path) if exists else 0
        at = entry.offset_in_order(first) if self._limit is None else max(end, entry.table_bytes)
        growth = max(0, at + len(data) - end)
        has_room = self._make_room(ledger, growth)
        if not has_room:
            spare = (self._limit or 0) - ledger.total - (at - end)
            data = data[: max(0, spare) // BLOCK * BLOCK]
            growth = at + len(data) - end
        if data:
            ledger.charge(entry.bucket, growth)
            if not exists:
                os.makedirs(folder := os.path.dirname(entry.path), exist_ok=True)
                create(entry.path, audience_of([entry.source], folder))
            entry.write(first, data, at)
            _mark_opened(entry.path)
        return has_room

    def _drop_superseded(self, bucket: int, place: str, current: str) -> None:
        folder, names = bucket_folder(self._folder, bucket), []
        with suppress(OSError):
            names = [n for n in os.listdir(folder) if n.startswith(place) and current not in n]
        if names:
            with self.if_writable(), held_ledger(self._folder) as ledger:
                for name in names:
                    ledger.remove(bucket, os.path.join(folder, name))
                self.is_full = False

    def _make_room(self, ledger: Ledger, size: int) -> bool:
        deadline = time.monotonic() + _SEARCH_SECONDS  # A large cache is searched bit by bit.
        while self._limit is not None and ledger.total + size > self._limit:
            if self._evictable:
                bucket, path = self._evictable.pop()
                with suppress(FileNotFoundError):
                    if os.stat(path).st_mtime_ns < self._started_ns:
                        ledger.remove(bucket, path)
            elif self._unsearched and time.monotonic() < deadline:
                bucket = self._unsearched.pop()
                entries = ledger.recount(bucket)
                self._evictable = [(bucket, e.path) for e in entries if not self._is_own(e.name)]
            else:
                self.is_full = not self._unsearched
                return False
        return True

    def _shrink(self, ledger: Ledger) -> None:
        """For a bound that is lower than an earlier one. Other data's entries go first."""
        assert self._limit is not None
        for spares_own, bucket in product((True, False), range(BUCKETS)):
            if ledger.total <= self._limit:
                return
            for entry in ledger.recount(bucket):
                if ledger.total > self._limit and not (spares_own and self._is_own(entry.name)):
                    ledger.remove(bucket, entry.path)

    def _is_own(self, name: str) -> bool:
        return name.partition(".")[0] in self._places

    @made_once
    def _places(self) -> set[str]:
        return set(map(_place, self._files))


def _is_wasteful(entry: Entry, more_blocks: int) -> bool:
    """A damaged block is appended again, and its old place is never used."""
    with suppress(FileNotFoundError):
        end = os.path.getsize(entry.path) + more_blocks * BLOCK
        return end > entry.offset_in_order(entry.blocks) * _SLACK
    return False


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:20]


def _place(location: Location) -> str:
    return _digest(location.name if location.remote else os.path.normpath(location.address))


def _mark_opened(path: str) -> None:
    now = time.time_ns()  # The kernel's own stamps lag behind this clock.
    with suppress(OSError):  # It may be another user's.
        os.utime(path, ns=(now, now))
