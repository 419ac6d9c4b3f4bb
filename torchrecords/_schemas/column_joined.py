"""One column for all the files of a manifest: a request and a mapping, however many they are."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._catalog.column_store import ColumnSlot
from .._catalog.source import RecordSource, SourceFile
from .._errors import FeatureError
from .._kernels.arrays import Array, Ints, offsets_of
from .._storage import MappedFile, OverwrittenError, made_once, reading
from .column_arrays import Arrays
from .decoder import StoredKey
from .lookup import Lookup
from .stored_columns import as_declared, stored_recipe

CANNOT_SAVE = (
    "The column cannot be saved. Pass --index-dir a folder with room or, if a file is being "
    "written, let that finish."
)


def join_stored_column(source: RecordSource, key: bytes, lengths: bool) -> None:
    """Put together what `build_stored_column` saved, if the source has a manifest."""
    whole = source.joined()
    if whole is None:
        return
    recipe, files = stored_recipe(key, lengths), source.files()
    firsts = offsets_of(np.array([file.records for file in files], np.int64)).tolist()
    joined: Arrays = {}
    for file, first in zip(files, firsts, strict=False):
        if not (saved := ColumnSlot(file, recipe).find(beside=True)):
            raise OSError(f"{file.location.name} changed while its column was built. Try again.")
        with reading([saved.file]):
            for name, array in saved.arrays.items():
                if not lengths and joined and not _is_like(joined.get(name), array):
                    raise FeatureError(
                        f"feature {key.decode(errors='replace')!r} is not the same number of "
                        "numbers as in the files before. Leave the file out, or use --lengths.",
                        file.location.name,
                    )
                if name not in joined:  # The files before had none of this kind.
                    joined[name] = np.zeros((whole.records, *array.shape[1:]), array.dtype)
                widest = np.promote_types(joined[name].dtype, array.dtype)
                joined[name] = joined[name].astype(widest, copy=False)
                joined[name][first : first + file.records] = array
    if not ColumnSlot(whole, recipe).save(joined, beside=True):
        raise OSError(CANNOT_SAVE)


def _is_like(earlier: Array | None, array: Array) -> bool:
    return earlier is not None and earlier.shape[1:] == array.shape[1:]


class _Found(NamedTuple):
    column: Array
    unit: int  # What to divide it by.
    mapped: MappedFile


class JoinedColumn(Lookup):
    """Where it cannot serve, the lookup that `by_file` makes does."""

    def __init__(
        self, source: RecordSource, stored: StoredKey, lengths: bool, by_file: Callable[[], Lookup]
    ) -> None:
        self._source, self._stored, self._lengths = source, stored, lengths
        self._make_by_file, self._recipe = by_file, stored_recipe(stored.key, lengths)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_found", "_by_file")}

    def exists(self) -> bool:
        return self._found is not None

    def take(self, numbers: Ints) -> Any:
        found = self._read(lambda column: column[numbers])
        return self._by_file.take(numbers) if found is None else found

    def between(self, start: int, stop: int) -> Any:
        found = self._read(lambda column: column[start:stop].copy())
        return self._by_file.between(start, stop) if found is None else found

    def renew(self, numbers: Ints) -> None:
        """Making it again would read every file. So leave a note not to use it, and mend these."""
        if whole := self._source.joined():
            self._note(whole).save({}, beside=False)
        self._by_file.renew(numbers)

    def _read(self, copy_of: Callable[[Array], Array]) -> Array | None:
        if found := self._found:
            with suppress(OverwrittenError):
                with reading([found.mapped]):
                    rows = copy_of(found.column)
                return rows if found.unit == 1 else rows.astype(np.int64) // found.unit
        return None

    @made_once
    def _found(self) -> _Found | None:
        whole = self._source.joined()
        saved = whole and ColumnSlot(whole, self._recipe).find(beside=True)
        if whole and saved and not self._note(whole).find(beside=False):
            with suppress(OverwrittenError), reading([saved.file]):
                declared = as_declared(saved.arrays, self._stored, self._lengths)
                return declared and _Found(*declared, saved.file)
        return None

    @made_once
    def _by_file(self) -> Lookup:
        return self._make_by_file()

    def _note(self, whole: SourceFile) -> ColumnSlot:
        in_the_cache = whole._replace(index_dir=None)
        return ColumnSlot(in_the_cache, f"outdated {self._recipe}")
