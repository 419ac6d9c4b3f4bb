"""Finding a data file's saved column, judging whether it still holds, and saving a new one."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from .._kernels.arrays import Array
from .._storage import Location, MappedFile, OverwrittenError, describe, reading
from .column_file import Label, UnusableColumnError, parse_column, write_column
from .sidecars import Sidecar, digest
from .source import SourceFile


class Saved(NamedTuple):
    file: MappedFile
    arrays: dict[str, Array]  # Views of the file: read them inside `reading`.


class ColumnSlot(Sidecar):
    """The places where one column of one file may be.

    A file's fingerprint survives a change of label in mid-file, so a column must also match the
    file's version. Only lengths that travel with the data need not: whatever cuts or packs records
    compares them with each record that it reads.
    """

    def __init__(self, file: SourceFile, recipe: str, holds_lengths: bool) -> None:
        self._holds_lengths = holds_lengths
        recipe = recipe if len(recipe) < 1000 else digest(recipe)  # It may spell out a default.
        version = _version(file, must_be_known=not holds_lengths)
        self._label = Label(file.fingerprint, version, file.layout, file.records, recipe)
        kind = f"{digest(file.layout, recipe)}.column"
        super().__init__(file.location, file.fingerprint, kind, file.index_dir, f"\0{file.version}")

    def find(self, beside: bool) -> Saved | None:
        return next(filter(None, map(self._load, self.places(beside))), None)

    def find_shared(self) -> Saved | None:
        """What an earlier `save(..., beside=True)` left for others to use."""
        return self._load(self.shared)

    def save(self, arrays: dict[str, Array], beside: bool) -> Saved | None:
        """In `index_dir`, else beside the data if asked, else in the cache. None if none works."""
        wanted = self.shared if beside else self.chosen or self.cached
        for place in (self.cached,) if wanted.remote else (wanted, self.cached):
            with suppress(OSError):
                with self.publishing(place) as draft, open(draft, "wb") as out:
                    write_column(out, self._label, arrays)
                self.upload(place.address, wanted)
                return self._load(place)
        return None

    def _load(self, place: Location) -> Saved | None:
        with suppress(OSError, UnusableColumnError, OverwrittenError):
            place = self.fetch(place)
            file = MappedFile(place.address)
            with reading([file]):
                label, arrays = parse_column(file.data)
            if self._holds_lengths and (place is not self.cached or self._data.remote):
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
