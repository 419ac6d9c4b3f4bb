"""Finding a data file's index, judging whether it still holds, and saving a new one."""

import os
from collections.abc import Callable
from contextlib import closing, suppress

from .._containers.base import Container
from .._containers.scanned import ScannedContainer
from .._errors import printable
from .._kernels import KERNELS
from .._storage import LocalFile, Location, StoredFile
from .index_file import Index, Summary, UnusableIndexError, write_index
from .scanning import Spools
from .sidecars import Sidecar, cache_root, is_writable

Scanner = Callable[[Spools], Summary]


class IndexSlot(Sidecar):
    """The places of the index that one container needs for one file."""

    def __init__(
        self,
        file: StoredFile,
        container: Container,
        compression: str,
        kind: str,
        index_dir: Location | None,
    ) -> None:
        edition = f"{file.version} {file.fingerprint}"
        super().__init__(file.location, file.fingerprint, kind, index_dir, edition)
        self._file, self.compression = file, compression
        scanned = container if isinstance(container, ScannedContainer) else None
        self._lists_records = scanned is not None
        self._is_checked = scanned is not None and scanned.skip_damage
        # No read would notice a wrong offset in such an index.
        self._is_trusted = scanned is not None and not scanned.self_checking

    def find(self, thorough: bool = False) -> Index | None:
        return next(filter(None, (self._load(place, thorough) for place in self.places())), None)

    def find_shared(self) -> Index | None:
        """The sound index that an earlier `build(..., slot.shared)` left."""
        wanted = self.shared
        index = self._load(wanted, thorough=True)
        if index and wanted.remote:
            index.path = wanted.name
        if not index and (wanted.remote or (wanted is self.beside and not is_writable(wanted))):
            index = self._load(self.cached, thorough=True)
            if index and self.upload(index.path, wanted):
                index.path = wanted.name
        return index

    def build(self, scan: Scanner, wanted: Location | None) -> Index:
        """Scan and publish at `wanted`, or in the cache where there is none or it is read-only."""
        place = self._writable_place(wanted)
        with self.publishing(place) as draft, closing(Spools(os.path.dirname(draft))) as spools:
            summary = scan(spools)
            with open(draft, "wb") as out:
                write_index(out, summary, spools)
            if isinstance(self._file, LocalFile):  # Its clock may be ahead of ours.
                stamp = max(os.stat(draft).st_mtime_ns, self._file.modified_ns)
                os.utime(draft, ns=(stamp, stamp))
            index = Index.load(draft)
        index.note_renaming(place.address)
        if wanted and self.upload(place.address, wanted):
            index.path = wanted.name
        return index

    def _writable_place(self, wanted: Location | None) -> Location:
        if wanted and not wanted.remote:
            if is_writable(wanted):
                return wanted
            if wanted is self.chosen:
                raise PermissionError(f"index_dir cannot be written to: {printable(wanted.name)}")
        if not is_writable(self.cached):
            raise PermissionError(
                f"The index of {printable(self._file.name)} cannot be saved in {cache_root()}. "
                "Pass index_dir=, or set TORCHRECORDS_CACHE to a writable folder."
            )
        return self.cached

    def _load(self, place: Location, thorough: bool) -> Index | None:
        """The index at `place`, if there is one and it describes the file."""
        with suppress(OSError, UnusableIndexError):
            local = self.fetch(place)
            index = Index.load(local.address)
            if index.summary.compression:  # Its checkpoints hold stretches of the data.
                self.restrict(local.address)
            is_due_a_check = thorough or place.remote or self._is_trusted
            if self._fits(index) and self._is_recent(local):
                return index if not is_due_a_check or index.was_sound else None
        return None

    def _fits(self, index: Index) -> bool:
        summary, sections = index.summary, index.sections
        return (
            (summary.fingerprint, summary.compression) == (self._file.fingerprint, self.compression)
            and summary.checked == self._is_checked
            and (summary.checked or not (summary.fault or "damage" in sections))
            and (not self._lists_records or "offsets" in sections or "extents" in sections)
            and (bool(summary.compression) or summary.plain_size == self._file.size)
            and (summary.dense or KERNELS == "python")
        )

    def _is_recent(self, place: Location) -> bool:
        """Fingerprints miss a change in mid-file, so time stamps count wherever they can.

        An index that travels with its data cannot rely on them, unless no read would notice.
        """
        travels = place is self.beside or place != self.cached
        reads_would_notice = not self._is_checked and not self._is_trusted
        if not isinstance(self._file, LocalFile) or (travels and reads_would_notice):
            return True
        return os.stat(place.address).st_mtime_ns >= self._file.modified_ns
