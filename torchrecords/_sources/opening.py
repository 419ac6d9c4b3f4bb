"""One data file made ready to read: its compression, its index, and its plain bytes."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any

from .._codecs.compression import AUTO, CODECS, needs_plain_copy, no_plain_copy
from .._codecs.inflated import Inflated, Meter
from .._formats.base import Contents, Format
from .._index.file import Index
from .._index.scan import Report, scan_file
from .._index.store import IndexSlot, private_name
from .._storage.access import open_file
from .._storage.base import Storage, StoredFile, changed
from .._storage.copies import downloaded, plain_copy
from .._storage.location import Location
from .._storage.remote_file import RemoteFile


def unwatched(fraction: float) -> None:
    pass


@dataclass(frozen=True)
class Shard:
    file: StoredFile
    storage: Storage  # The plain bytes.
    index: Index | None  # Plain fixed-length files need none.
    records: int
    directory: Any = None  # What the format needs to find them.


@dataclass(frozen=True)
class Opener:
    """The options that every file of a data set is opened with."""

    format: Format
    compression: str = AUTO
    index_dir: Location | None = None
    cache_dir: str | None = None
    mmap: bool = False
    cache_bytes: int | None = None
    at_random: bool = False  # Datasets read out of order.

    def slot(self, file: StoredFile) -> IndexSlot | None:
        """Where the file's index belongs, if it needs one."""
        compression = self.format.compression_of(file, self.compression)
        kind = self.format.index_kind(compression)
        return IndexSlot(file, compression, kind, self.index_dir) if kind else None

    def contents(self, file: StoredFile, index: Index | None) -> Contents:
        if index:
            return self.format.contents(_plain_bytes(file, index), b"", index.listed)
        return self.format.contents(file, file.head, Contents(0))

    def count(self, file: StoredFile, index: Index | None) -> int:
        return self.contents(file, index).records

    def open(self, location: Location, report: Report, meter: Meter) -> Shard:
        return self._prepare(open_file(location, self.mmap), report, meter, thorough=False)

    def reopen(
        self, location: Location, fingerprint: str, records: int, meter: Meter, thorough: bool
    ) -> Shard:
        """Open a file that must be as it was. `thorough` checks all of its index first."""
        try:
            file = open_file(location, self.mmap)
        except FileNotFoundError:
            raise changed(location.name, "it was deleted") from None
        if file.fingerprint == fingerprint:
            shard = self._prepare(file, unwatched, meter, thorough)
            if shard.records == records:
                return shard
        raise changed(location.name, "it has other contents")

    def _prepare(self, file: StoredFile, report: Report, meter: Meter, thorough: bool) -> Shard:
        slot = self.slot(file)
        if slot and self.at_random and not self.cache_dir and needs_plain_copy(slot.compression):
            raise no_plain_copy(file.name, slot.compression)
        index = slot.find(thorough) if slot else None
        with ExitStack() as stack:

            @cache
            def nearest() -> StoredFile:
                """With a cache, a remote file is downloaded once, for the scan and the copy."""
                if isinstance(file, RemoteFile) and self.cache_dir:
                    return stack.enter_context(downloaded(file, self.cache_dir))
                return file

            if slot and not index:
                index = slot.build(
                    lambda spools: scan_file(
                        nearest(), slot.compression, slot.kind, spools, report
                    ),
                    slot.chosen,
                )
            contents = self.contents(file, index)
            storage = _plain_bytes(file, index, meter)
            if self.cache_dir and (file.remote or storage is not file):
                path = os.path.join(self.cache_dir, f"{private_name(file, versioned=True)}.plain")
                storage = plain_copy(
                    lambda: _plain_bytes(nearest(), index), storage, path, self.mmap, report
                )
        file.head = b""
        return Shard(file, storage, index, *contents)


def _plain_bytes(file: StoredFile, index: Index | None, meter: Meter | None = None) -> Storage:
    if not index or not index.summary.compression:
        return file
    codec = CODECS[index.summary.compression]
    return Inflated(file, codec, *index.summary.extent, index.sections, meter)
