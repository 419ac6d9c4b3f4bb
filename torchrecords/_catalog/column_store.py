"""Finding a data file's saved column, judging whether it still holds, and saving a new one."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from .._kernels.arrays import Array
from .._storage import Location, MappedFile, OverwrittenError, reading
from .column_file import Label, UnusableColumnError, parse_column, write_column
from .sidecars import Sidecar, digest
from .source import SourceFile


class Saved(NamedTuple):
    file: MappedFile
    arrays: dict[str, Array]  # Views of the file: read them inside `reading`.


class ColumnSlot(Sidecar):
    """The places where one column of one file may be.

    A fingerprint survives an edit in the middle of a long file, and nothing later would notice a
    wrong value. So a column must also have the file's version, and does not hold for a copy.
    """

    def __init__(self, file: SourceFile, recipe: str) -> None:
        recipe = recipe if len(recipe) < 1000 else digest(recipe)  # It may spell out a default.
        self._file = file
        self._label = Label(file.fingerprint, file.version, file.layout, file.records, recipe)
        kind = f"{digest(file.layout, recipe)}.column"
        super().__init__(file.location, file.fingerprint, kind, file.index_dir, f"\0{file.version}")

    def find(self, beside: bool) -> Saved | None:
        return next(filter(None, map(self._load, self.places(beside))), None)

    def find_shared(self) -> Saved | None:
        """What an earlier `save(..., beside=True)` left for others to use."""
        return self._load(self.shared)

    def save(self, arrays: dict[str, Array], beside: bool) -> Saved | None:
        """In `index_dir`, else beside the data if asked, else in the cache.

        None if none of them works, or if the file changed while the arrays were made from it.
        """
        if not self._file.is_unchanged():
            return None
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
            file = MappedFile(self.fetch(place).address)
            with reading([file]):
                label, arrays = parse_column(file.data)
            self.restrict(file.path)
            if self._file.is_all_in_fingerprint:
                label = replace(label, file_version=self._label.file_version)
            if label == self._label:
                return Saved(file, arrays)
        return None
