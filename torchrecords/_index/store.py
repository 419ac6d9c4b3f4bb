"""Where indexes are looked for and published. There are no locks: racing builders all succeed."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

from .._containers.base import CHECKED, INFLATE
from .._errors import printable
from .._kernels import KERNELS
from .._storage.base import StoredFile
from .._storage.local import LocalFile
from .._storage.location import Location
from .._storage.once import made_once
from .._storage.publish import published
from .._storage.remote import download, upload
from .file import Index, Summary, UnusableIndexError, write_index
from .scan import Spools

BESIDE = ".torchrecords"

Scanner = Callable[[Spools], Summary]


def cache_root() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    chosen = os.environ.get("TORCHRECORDS_CACHE") or os.path.join(home, "torchrecords")
    return os.path.abspath(os.path.expanduser(chosen))


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def stem_of(location: Location) -> str:
    """The file's name, shortened where suffixes could take it past 255 bytes."""
    name = location.basename
    return name if len(os.fsencode(name)) <= 200 else f"{name[:40]}-{_digest(name)}"


def private_name(file: StoredFile, versioned: bool) -> str:
    """A name for what is cached about this one copy of a file, or this one version of it."""
    location = file.location
    place = location.name if file.remote else os.path.normpath(location.address)
    version = f"{file.version} {file.fingerprint}" if versioned else ""
    return f"{stem_of(location)}.{_digest(place + version)}"


def index_location(
    data: Location, fingerprint: str, kind: str, folder: Location | None
) -> Location:
    if folder:  # Data from many folders shares it, and names such as part-00000 recur.
        return folder.joined(f"{stem_of(data)}.{fingerprint[:16]}.{kind}")
    return data.joined("..", BESIDE, f"{stem_of(data)}.{kind}")


class IndexSlot:
    """The places where one kind of index for one file may be."""

    def __init__(
        self, file: StoredFile, compression: str, kind: str, index_dir: Location | None
    ) -> None:
        self._file, self.compression, self.kind = file, compression, kind
        self._index_dir = index_dir
        self.beside = index_location(file.location, file.fingerprint, kind, None)
        self.chosen = index_dir and index_location(file.location, file.fingerprint, kind, index_dir)

    @made_once
    def cached(self) -> Location:
        name = private_name(self._file, versioned=self._file.remote)
        return Location.of(os.path.join(cache_root(), f"{name}.{self.kind}"))

    def find(self, thorough: bool = False) -> Index | None:
        return next(filter(None, (self.load(place, thorough) for place in self._places())), None)

    def _places(self) -> Iterator[Location]:
        places = [self.beside]
        if self._index_dir and self.chosen:
            # It may also be a copy of a folder from beside the data.
            places[:0] = [self.chosen, self._index_dir.joined(self.beside.basename)]
        yield from (place for place in places if not place.remote)
        yield self.cached  # Remote indexes are downloaded to here.
        yield from (place for place in places if place.remote)

    def load(self, place: Location, thorough: bool) -> Index | None:
        """The index at `place`, if there is one and it describes the file."""
        with suppress(OSError, UnusableIndexError):
            if place.remote:
                with published(self.cached.address) as draft:
                    download(place, draft)
                return self.load(self.cached, thorough=True)
            index = Index.load(place.address)
            if self._fits(index) and self._is_recent(place) and (not thorough or index.was_sound):
                return index
        return None

    def load_published(self, wanted: Location) -> Index | None:
        """The sound index that an earlier `build(..., wanted)` left."""
        index = self.load(wanted, thorough=True)
        if index and wanted.remote:
            index.path = wanted.name
        if not index and (wanted.remote or (wanted is self.beside and not _is_writable(wanted))):
            index = self.load(self.cached, thorough=True)
            _share(index, wanted)
        return index

    def _fits(self, index: Index) -> bool:
        summary, sections = index.summary, index.sections
        return (
            (summary.fingerprint, summary.compression) == (self._file.fingerprint, self.compression)
            and summary.checked == (self.kind == CHECKED)
            and (summary.checked or not (summary.fault or "extents" in sections))
            and (self.kind == INFLATE or "offsets" in sections or "extents" in sections)
            and (bool(summary.compression) or summary.plain_size == self._file.size)
            and (summary.dense or KERNELS == "python")
        )

    def _is_recent(self, place: Location) -> bool:
        """Fingerprints miss a change in mid-file, so time stamps count wherever they can.

        An index that travels with its data cannot rely on them, but one that vouches for every
        payload has to.
        """
        travels = place is self.beside or place != self.cached
        if not isinstance(self._file, LocalFile) or (travels and self.kind != CHECKED):
            return True
        return os.stat(place.address).st_mtime_ns >= self._file.modified_ns

    def build(self, scan: Scanner, wanted: Location | None) -> Index:
        """Scan and publish at `wanted`, or in the cache where there is none or it is read-only."""
        local = wanted and not wanted.remote and _is_writable(wanted)
        place = wanted if wanted and local else self.cached
        if wanted is self.chosen and wanted and not wanted.remote and not local:
            raise PermissionError(f"index_dir cannot be written to: {printable(wanted.name)}")
        if not _is_writable(place):
            raise PermissionError(
                f"The index of {printable(self._file.name)} cannot be saved in {cache_root()}. "
                "Pass index_dir=, or set TORCHRECORDS_CACHE to a writable folder."
            )
        with published(place.address) as draft, closing(Spools(os.path.dirname(draft))) as spools:
            summary = scan(spools)
            with open(draft, "wb") as out:
                write_index(out, summary, spools)
            if isinstance(self._file, LocalFile):  # Its clock may be ahead of ours.
                stamp = max(os.stat(draft).st_mtime_ns, self._file.modified_ns)
                os.utime(draft, ns=(stamp, stamp))
            index = Index.load(draft)
        index.note_renaming(place.address)
        _share(index, wanted)
        return index


def _share(index: Index | None, wanted: Location | None) -> None:
    """Upload an index from the cache, if it is wanted in a store that will take it."""
    if index and wanted and wanted.remote and not wanted.address.startswith(("http:", "https:")):
        with suppress(OSError, NotImplementedError):
            upload(index.path, wanted)
            index.path = wanted.name


def _is_writable(place: Location) -> bool:
    folder = os.path.dirname(place.address)
    with suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    return os.path.isdir(folder) and os.access(folder, os.W_OK)
