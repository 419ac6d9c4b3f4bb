"""One data file made ready to read: its compression, its index, and its plain bytes."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any

from .._codecs.compression import AUTO, CODECS, needs_plain_copy, no_plain_copy
from .._codecs.inflated import Inflated, Meter
from .._containers.base import Contents, Format
from .._containers.tfrecord import TFRecordFormat
from .._errors import printable
from .._index.file import Index
from .._index.scan import Report, scan_file, unwatched
from .._index.store import IndexSlot, private_name
from .._storage.access import as_listed, open_file, unlike_its_manifest
from .._storage.base import Storage, StoredFile, changed
from .._storage.cache import Cache
from .._storage.cached import Cached, open_sampled_once
from .._storage.copies import PlainCopy, downloaded, find_copy, write_copy
from .._storage.location import Location, Status
from .._storage.mapping import MappedFile
from .._storage.remote_file import RemoteFile
from .._storage.transfer import require_same
from .catalog import Entry
from .manifest import is_manifest


@dataclass(frozen=True, slots=True)
class Shard:
    file: StoredFile
    storage: Storage  # The plain bytes.
    index: Index | None  # Plain fixed-length files need none.
    records: int
    directory: Any = None  # What the format needs to find them.

    @property
    def mapped(self) -> list[MappedFile]:
        return self.index.files if self.index else []

    @property
    def entry(self) -> Entry:
        file, summary = self.file, self.index and self.index.summary
        plain_size = summary.plain_size if summary else file.size
        compression = summary.compression if summary else ""
        return Entry(
            file.size, plain_size, self.records, compression, file.fingerprint, file.version
        )

    def may_be_mended(self) -> bool:
        """After a failed read: whether the index or a local copy may be at fault, not the data."""
        cached = [part for part in (self.file, self.storage) if isinstance(part, Cached)]
        for part in cached:  # Its bytes may have been damaged on their way to the cache.
            part.discard()
        if isinstance(self.storage, PlainCopy) and not self.storage.is_sound():
            return True
        return bool(cached) or (self.index is not None and not self.index.is_sound())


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
    cache: Cache | None = None  # A table makes it, once it knows its files.

    @property
    def makes_copies(self) -> bool:
        return self.cache_dir is not None and self.cache_bytes is None

    @property
    def layout(self) -> str:
        """The options that decide what a file's records are."""
        return f"{self.format.index_kind('')} {list(self.format.layout().values())}"

    def slot(self, file: StoredFile, compression: str | None = None) -> IndexSlot | None:
        """Where the file's index belongs, if it needs one."""
        if compression is None:
            if is_manifest(file.head):
                raise ValueError(
                    f"{printable(file.name)} is a manifest. Pass it alone and by its name, or "
                    "leave it out. To join several, concat their datasets."
                )
            compression = self.format.compression_of(file, self.compression)
        kind = self.format.index_kind(compression)
        return IndexSlot(file, compression, kind, self.index_dir) if kind else None

    def contents(self, file: StoredFile, index: Index | None) -> Contents:
        if index:
            return self.format.contents(plain_bytes(file, index), b"", index.listed)
        return self.format.contents(file, file.head, Contents(0))

    def count(self, file: StoredFile, index: Index | None) -> int:
        return self.contents(file, index).records

    def require_readable(self, name: str, compression: str) -> None:
        if self.at_random and not self.cache_dir and needs_plain_copy(compression):
            raise no_plain_copy(name, compression)

    def open(self, location: Location, report: Report, meter: Meter) -> Shard:
        file = self._open_file(location, status=location.status)
        return self._prepare(file, self.slot(file), report, meter, thorough=False)

    def reopen(self, location: Location, known: Entry, meter: Meter, thorough: bool) -> Shard:
        """Open a file that must be as it was. `thorough` checks its index and its copy first."""
        status = Status(known.size, known.version)
        file: StoredFile
        if location.remote and known.version and not self.cache_dir:
            file = RemoteFile(location, status, known.fingerprint)  # Each read checks the version.
        else:
            try:
                file = self._open_file(location, known.version)
            except FileNotFoundError:
                raise changed(location.name, "it was deleted") from None
            if location.remote:
                require_same(location.name, status, Status(file.size, file.version))
        if file.fingerprint == known.fingerprint:
            slot = self.slot(file, known.compression)
            shard = self._prepare(file, slot, unwatched, meter, thorough)
            if shard.records == known.records:
                return shard
        if location.listed_as:
            raise unlike_its_manifest(location, "it has another number of records")
        raise changed(location.name, "it has other contents")

    def _open_file(
        self, location: Location, earlier: str = "", status: Status | None = None
    ) -> StoredFile:
        if (blocks := self.cache) and location.remote:
            return as_listed(location, lambda: open_sampled_once(location, blocks, status))
        return open_file(location, self.mmap, earlier, status)

    def _prepare(
        self, file: StoredFile, slot: IndexSlot | None, report: Report, meter: Meter, thorough: bool
    ) -> Shard:
        compression = slot.compression if slot else ""
        self.require_readable(file.name, compression)
        if self.cache and file.remote and not needs_plain_copy(compression):
            file = Cached(file, file, self.cache)
        index = slot.find(thorough) if slot else None
        with ExitStack() as stack:

            @cache
            def nearest() -> StoredFile:
                """For a copy, a remote file is downloaded once, and that serves the scan too."""
                if isinstance(file, RemoteFile) and self.cache_dir and self.makes_copies:
                    return stack.enter_context(downloaded(file, self.cache_dir))
                return file

            if slot and not index:
                index = slot.build(
                    lambda spools: scan_file(nearest(), compression, slot.kind, spools, report),
                    slot.chosen,
                )
            contents = self.contents(file, index)
            storage = plain_bytes(file, index, meter)
            if self.makes_copies and (file.remote or compression):
                storage = self._copy(
                    file, storage, lambda: plain_bytes(nearest(), index), report, thorough
                )
            elif self.cache and compression and not isinstance(file, Cached):
                storage = Cached(file, storage, self.cache)
                if needs_plain_copy(compression):
                    storage.fill()
        file.head = b""
        return Shard(file, storage, index, *contents)

    def _copy(
        self,
        file: StoredFile,
        plain: Storage,
        source: Callable[[], Storage],
        report: Report,
        thorough: bool,
    ) -> PlainCopy:
        path = os.path.join(str(self.cache_dir), f"{private_name(file, versioned=True)}.plain")
        has_own_crcs = isinstance(self.format, TFRecordFormat) and self.format.verify
        copy = find_copy(plain, path, self.mmap, not has_own_crcs)
        if not copy or (thorough and not copy.is_sound()):
            write_copy(source(), path, not has_own_crcs, report)
            copy = find_copy(plain, path, self.mmap, not has_own_crcs)
        if not copy:
            raise changed(file.name, f"its copy, {printable(path)}, was removed at once")
        return copy


def plain_bytes(file: StoredFile, index: Index | None, meter: Meter | None = None) -> Storage:
    if not index or not index.summary.compression:
        return file
    codec = CODECS[index.summary.compression]
    return Inflated(file, codec, *index.summary.extent, index.sections, meter)
