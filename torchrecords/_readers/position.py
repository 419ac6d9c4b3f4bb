"""A reader's place in its files. One lock makes each call atomic."""

import hashlib
import json
import os
import threading
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._arguments import integer
from .._catalog.opening import Opener
from .._catalog.table import RecordTable
from .._containers.fixed import FixedLengthContainer
from .._errors import CorruptRecordError, RecordError
from .._storage import LocalFile, Location, StoredFile, open_file

_STATE_VERSION = 1
_BUFFER_RECORDS, _BUFFER_BYTES = 1024, 1 << 20

KeyAndValue = tuple[str, bytes]


class _File:
    """One file's records up to its first damage, where `fault` is raised."""

    def __init__(self, location: Location, opener: Opener) -> None:
        location = replace(location, status=None)  # It may have been listed long ago.
        self._numbered = isinstance(opener.container, FixedLengthContainer)
        self._name = location.name
        self.fault: CorruptRecordError | None = None
        try:
            self._table = RecordTable([location], opener)
            self.count = len(self._table)
        except CorruptRecordError as fault:
            if not fault.record:
                raise
            lenient = opener.container.salvaging()
            if isinstance(lenient, FixedLengthContainer):
                lenient = replace(lenient, drop_remainder=True)
            self._table = RecordTable([location], replace(opener, container=lenient), quiet=True)
            self.fault = fault
            self.count = self._sound_records()

    def _sound_records(self) -> int:
        """How many come before the first damage, which may precede the fault that was met."""
        table, damage = self._table, self._table.shard(0).contents.damage
        assert self.fault
        if not damage:
            return len(table)
        start = damage[0].start
        count = bisect_left(range(len(table)), start, key=lambda n: table.locate(n).offset)
        if start < (self.fault.offset or 0):
            problem = "it is damaged, and so is the file further on. Copy the file again."
            self.fault = CorruptRecordError(problem, self._name, count, start)
        return count

    def read(self, first: int) -> list[KeyAndValue]:
        """Some records from `first` on: at least one, unless that one is damaged."""
        fitting = int(_BUFFER_BYTES / max(1, self._table.cost.record_bytes))
        numbers = np.arange(first, min(self.count, first + max(1, min(_BUFFER_RECORDS, fitting))))
        try:
            values = self._table.read(numbers).payloads()
        except RecordError as error:
            if not error.record or error.record <= first:
                raise
            numbers = numbers[: error.record - first]
            values = self._table.read(numbers).payloads()
        if not self._numbered:
            sizes = self._table.sizes(numbers)
            numbers = self._table.locate(first).offset + np.cumsum(sizes) - sizes
        return [(f"{self._name}:{n}", v) for n, v in zip(numbers.tolist(), values, strict=True)]


class ReaderPosition:
    def __init__(self, locations: Sequence[Location], opener: Opener) -> None:
        self.locations, self.opener = locations, opener
        self.lock, self.process = threading.Lock(), os.getpid()
        self.move_to(0, 0, 0)

    def move_to(self, file: int, record: int, produced: int) -> None:
        self.file, self.record, self.produced = file, record, produced
        self.release()

    def release(self) -> None:
        self._open: _File | None = None
        self._buffer: deque[KeyAndValue] = deque()

    def take(self, most: int) -> list[KeyAndValue]:
        """Fewer than `most` only at the end, or before an error, which the next call raises."""
        taken: list[KeyAndValue] = []
        try:
            while len(taken) < most and (self._buffer or self._refill()):
                taken.append(self._buffer.popleft())
                self.record += 1
                self.produced += 1
        except (RecordError, OSError):
            if not taken:
                raise
        return taken

    def _refill(self) -> bool:
        while self.file < len(self.locations):
            file = self._open = self._open or _File(self.locations[self.file], self.opener)
            if self.record < file.count:
                self._buffer.extend(file.read(self.record))
                return True
            if file.fault:
                raise file.fault
            self.move_to(self.file + 1, 0, self.produced)
        return False

    def serialize(self) -> bytes:
        place = {"file": self.file, "record": self.record, "produced": self.produced}
        file = self._stored(self.file)
        state = {"version": _STATE_VERSION, "data": self._identity(file), "size": file.size}
        return json.dumps(state | place).encode()

    def restore(self, serialized: bytes) -> None:
        try:
            state = json.loads(serialized)
            version, data = integer("version", state["version"]), state["data"]
            file, record, produced = (integer(n, state[n]) for n in ("file", "record", "produced"))
            size = integer("size", state["size"]) if "size" in state else None
        except (ValueError, TypeError, KeyError, RecursionError):
            raise ValueError(
                "This is no reader's state: pass what serialize_state() gave."
            ) from None
        if version != _STATE_VERSION:
            raise ValueError(
                f"The state has version {version!r}, and this release reads version "
                f"{_STATE_VERSION}. Upgrade torchrecords."
            )
        stored = self._stored(file, size)
        if data != (own := self._identity(stored)):
            raise ValueError(
                f"The state is from other files or options: their fingerprint is {data!r}, and "
                f"this reader's is {own!r}. Open the same files in the same order."
            )
        if size not in (None, stored.size) or not self._can_be_reached(file, record, produced):
            raise ValueError(
                f"The state is damaged: no reader of these files is at record {record:,} of file "
                f"{file:,} after {produced:,} records. Pass what serialize_state() gave."
            )
        self.move_to(file, record, produced)

    def _can_be_reached(self, file: int, record: int, produced: int) -> bool:
        if file > len(self.locations) or produced < record or (file == 0 and produced > record):
            return False
        if file == len(self.locations) or not record:
            return not record
        return record <= _File(self.locations[file], self.opener).count

    def _stored(self, file: int, size: int | None = None) -> StoredFile:
        """One that has grown past `size` is opened as it was then."""
        location = self.locations[min(file, len(self.locations) - 1)]
        if size is None or location.remote:
            return open_file(replace(location, status=None))
        return LocalFile(location, earlier=f"{size} 0")

    def _identity(self, file: StoredFile) -> str:
        """The files' names without their folders, the layout, and the contents of one file."""
        words: list[object] = [location.basename for location in self.locations]
        words += self.opener.container.layout().values()
        words.append(file.fingerprint)
        return hashlib.sha256(json.dumps(words).encode()).hexdigest()[:16]
