"""One data file made ready to read: its compression, its index, and its plain bytes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from .._codecs.compression import AUTO, CODECS, needs_plain_copy, no_plain_copy
from .._codecs.inflated import Inflated, Meter
from .._containers.base import Container
from .._containers.contents import OpenFile, Opening
from .._containers.recognition import companion_of, other_format
from .._errors import CorruptRecordError, printable
from .._storage import (
    Known,
    Location,
    MappedFile,
    Storage,
    StorageSettings,
    StoredFile,
    changed,
    open_file,
    ready_to_read,
    unlike_its_manifest,
)
from .catalog import Entry
from .index_file import Index
from .index_store import IndexSlot
from .manifest import is_manifest
from .scanning import Report, scan_file, unwatched
from .sidecars import Sidecar, digest


@dataclass(frozen=True, slots=True)
class Shard(OpenFile):
    """An open file, with what the catalog needs to check it and to open it again."""

    file: StoredFile
    fingerprint: str  # That of `file`, or of the pair that it belongs to.
    index: Index | None
    mapped: Sequence[MappedFile]  # What its directory may point into: read that inside `reading`.

    @property
    def entry(self) -> Entry:
        file, summary = self.file, self.index and self.index.summary
        plain_size = summary.plain_size if summary else file.size
        compression = summary.compression if summary else ""
        return Entry(
            file.size, plain_size, self.records, compression, self.fingerprint, file.version
        )

    def may_be_mended(self) -> bool:
        """After a failed read: whether the index or the cache may be at fault, not the data."""
        was_cached = self.storage.discard_cached()
        return was_cached or (self.index is not None and not self.index.is_sound())


@dataclass(frozen=True)
class Opener:
    """The options that every file of a dataset is opened with."""

    container: Container
    settings: StorageSettings = field(default_factory=StorageSettings)
    compression: str = AUTO
    at_random: bool = False  # Datasets read out of order.

    @property
    def layout(self) -> str:
        """The options that decide what a file's records are."""
        return f"{self.container.index_kind('')} {list(self.container.layout().values())}"

    def open(self, location: Location, report: Report, meter: Meter) -> Shard:
        file = open_file(location, self.settings)
        slot = self.slot(file)
        index = slot.find() if slot else None
        if not index:  # With one, it has been taken for this format before.
            self.refuse_other_format(file)
        return self._ready(file, slot, index, report, meter)

    def reopen(self, location: Location, known: Entry, meter: Meter, thorough: bool) -> Shard:
        """Open a file that must be as it was. `thorough` checks all of its index first."""
        if self.container.paired_suffix:  # The known fingerprint covers both files.
            file = open_file(replace(location, listed_as="", status=None), self.settings)
        else:
            seen = Known(known.size, known.version, known.fingerprint)
            file = open_file(location, self.settings, seen)
        slot = self._slot_for(file, known.compression)
        shard = self._ready(file, slot, slot.find(thorough) if slot else None, unwatched, meter)
        # The fingerprint of a pair covers neither version. One file has been checked on opening.
        is_remote_pair = bool(self.container.paired_suffix) and file.remote
        has_new_version = is_remote_pair and known.version not in ("", file.version)
        if shard.fingerprint != known.fingerprint or has_new_version:
            how = "it or its companion has other contents"
        elif shard.records != known.records:
            how = "it has another number of records"
        else:
            return shard
        raise unlike_its_manifest(location, how) if location.listed_as else changed(file.name, how)

    def slot(self, file: StoredFile) -> IndexSlot | None:
        """Where the file's index belongs, if it needs one."""
        if is_manifest(file.head):
            raise ValueError(
                f"{printable(file.name)} is a manifest. Pass it alone and by its name, or "
                "leave it out. To join several, concat their datasets."
            )
        try:
            return self._slot_for(file, self.container.compression_of(file, self.compression))
        except CorruptRecordError:
            self.refuse_other_format(file)
            raise

    def refuse_other_format(self, file: StoredFile) -> None:
        if what := other_format(self.container, file):
            problem = f"this is no {self.container.name} file. It looks like {what}."
            problem = f"{problem} {self.container.way_to_insist}".rstrip()
            raise CorruptRecordError(problem, file.name, 0, 0) from None

    def require_readable(self, name: str, compression: str) -> None:
        if self.at_random and not self.settings.cache_dir and needs_plain_copy(compression):
            raise no_plain_copy(name, compression)

    def shard(
        self, file: StoredFile, index: Index | None, report: Report, plain: Storage | None = None
    ) -> Shard:
        """Ask the container what the file holds."""
        plain = plain or plain_bytes(file, index)
        opening, fingerprint = Opening(plain, file.location, report=report), file.fingerprint
        if index:
            opening.sections, opening.mapped = index.sections, list(index.files)
        if not index or not index.summary.compression:
            opening.known_head = file.head_at_hand
        if self.container.paired_suffix:
            pair = _open_companion(companion_of(type(self.container), file.location), file.name)
            opening.companion_name, opening.open_companion = pair.name, partial(_mapped, pair)
            fingerprint = digest(fingerprint) + digest(pair.fingerprint)
        contents = self.container.contents(opening)
        if index and index.fault:
            contents = contents._replace(fault=index.fault)
        file.head = b""
        return Shard(file.name, plain, contents, file, fingerprint, index, opening.mapped)

    def _slot_for(self, file: StoredFile, compression: str) -> IndexSlot | None:
        if not (kind := self.container.index_kind(compression)):
            return None
        return IndexSlot(file, self.container, compression, kind, self.settings.index_dir)

    def _ready(
        self,
        file: StoredFile,
        slot: IndexSlot | None,
        index: Index | None,
        report: Report,
        meter: Meter,
    ) -> Shard:
        compression = slot.compression if slot else ""
        self.require_readable(file.name, compression)
        if slot and not index:
            scan = partial(scan_file, file, self.container, compression, report=report)
            index = slot.build(scan, slot.chosen)
        plain, head = plain_bytes(file, index, meter), file.head_at_hand
        plain = ready_to_read(file, plain, self.settings, needs_plain_copy(compression), report)
        file.head = head
        return self.shard(file, index, report, plain)


def plain_bytes(file: StoredFile, index: Index | None, meter: Meter | None = None) -> Storage:
    if not index or not index.summary.compression:
        return file
    codec = CODECS[index.summary.compression]
    return Inflated(file, codec, *index.summary.extent, index.sections, meter)


def _open_companion(companion: Location, data_name: str) -> StoredFile:
    try:
        return open_file(companion)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"{printable(data_name)} needs {printable(companion.name)} beside it, which is "
            "missing. Copy both files."
        ) from None


def _mapped(file: StoredFile) -> MappedFile:
    """A remote file is kept in the user's cache, as an index would be."""
    if not file.remote:
        return MappedFile(file.location.address)
    edition = f"{file.version} {file.fingerprint}"
    copy = Sidecar(file.location, file.fingerprint, "copy", None, edition)
    with suppress(FileNotFoundError):
        if open_file(copy.cached).fingerprint == file.fingerprint:
            return MappedFile(copy.cached.address)
    return MappedFile(copy.fetch(file.location).address)
