"""Where a data file's columns are looked for and saved: in the same places as its index."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from .._catalog.source import SourceFile
from .._index.store import cache_root, index_location, stem_of
from .._kernels.arrays import Array
from .._storage.location import Location
from .._storage.mapping import MappedFile, OverwrittenError, reading
from .._storage.publish import published
from .._storage.remote import describe, download, upload
from .column_file import Label, UnusableColumnError, parse_column, write_column


class Saved(NamedTuple):
    file: MappedFile
    arrays: dict[str, Array]  # Views of the file: read them inside `reading`.


class ColumnSlot:
    """The places where one column of one file may be.

    A file's fingerprint survives a change of label in mid-file, so a column must also match the
    file's version. Only lengths that travel with the data need not: whatever cuts or packs records
    compares them with each record that it reads.
    """

    def __init__(self, file: SourceFile, recipe: str, holds_lengths: bool) -> None:
        data, self._holds_lengths = file.location, holds_lengths
        recipe = recipe if len(recipe) < 1000 else _digest(recipe)  # It may spell out a default.
        version = _version(file, must_be_known=not holds_lengths)
        self._label = Label(file.fingerprint, version, file.layout, file.records, recipe)
        kind = f"{_digest(file.layout, recipe)}.column"
        copy = (data.name, file.version) if data.remote else (os.path.normpath(data.address),)
        self._cached = Location.of(f"{cache_root()}/{stem_of(data)}.{_digest(*copy)}.{kind}")
        self._data, self._index_dir = data, file.index_dir
        self._beside = index_location(data, file.fingerprint, kind, None)
        self._chosen = file.index_dir and index_location(
            data, file.fingerprint, kind, file.index_dir
        )

    def find(self, beside: bool) -> Saved | None:
        return next(filter(None, map(self._load, self._places(beside))), None)

    def find_shared(self) -> Saved | None:
        """What an earlier `save(..., beside=True)` left for others to use."""
        return self._load(self._chosen or self._beside)

    def save(self, arrays: dict[str, Array], beside: bool) -> Saved | None:
        """In `index_dir`, else beside the data if asked, else in the cache. None if none works."""
        wanted = self._chosen or (self._beside if beside else self._cached)
        for place in (self._cached,) if wanted.remote else (wanted, self._cached):
            with suppress(OSError):
                with published(place.address) as draft, open(draft, "wb") as out:
                    write_column(out, self._label, arrays)
                if wanted.remote and not wanted.address.startswith(("http:", "https:")):
                    with suppress(OSError, NotImplementedError):
                        upload(place.address, wanted)
                return self._load(place)
        return None

    def _places(self, beside: bool) -> Iterator[Location]:
        places = [self._chosen] if self._chosen else []
        if beside:
            if self._index_dir:  # It may be a copy of a folder from beside the data.
                places.append(self._index_dir.joined(self._beside.basename))
            places.append(self._beside)
        yield from (place for place in places if not place.remote)
        yield self._cached  # Remote columns are downloaded to here.
        yield from (place for place in places if place.remote)

    def _load(self, place: Location) -> Saved | None:
        with suppress(OSError, UnusableColumnError, OverwrittenError):
            if place.remote:
                with published(self._cached.address) as draft:
                    download(place, draft)
                place = self._cached
            file = MappedFile(place.address)
            with reading([file]):
                label, arrays = parse_column(file.data)
            if self._holds_lengths and (place is not self._cached or self._data.remote):
                label = replace(label, file_version=self._label.file_version)
            if label == self._label:
                return Saved(file, arrays)
        return None


def _version(file: SourceFile, must_be_known: bool) -> str:
    """A local file may have been edited since it was opened, and asking again is cheap."""
    if file.location.remote:  # A manifest that was copied there does not know the ETags.
        return file.version or (describe(file.location).version if must_be_known else "")
    status = os.stat(file.location.address)
    return f"{status.st_size} {status.st_mtime_ns}"


def _digest(*words: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(words))).hexdigest()[:16]
