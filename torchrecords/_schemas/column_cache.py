"""Columns of a source, cached by file. Making one takes a full read, unlike making an index."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._catalog.column_store import ColumnSlot, Saved
from .._catalog.parallel import for_each_file
from .._catalog.scanning import Report, unwatched
from .._catalog.source import RecordSource, SourceFile
from .._containers.records import Records
from .._errors import RowError
from .._kernels.arrays import Array, Ints, distinct, narrowed, offsets_of, rows_by_value
from .._storage import MappedFile, OverwrittenError, reading
from .column_arrays import arrays_of, column_in
from .column_joined import CANNOT_SAVE, JoinedColumn
from .columns import Varying, concatenate, interleave, is_numeric, take
from .decoder import Decoder, Path, StoredKey
from .lookup import InMemory, Lookup, Query
from .paths import find
from .stored_columns import as_declared, in_pieces, measure_stored, stored_recipe

_T = TypeVar("_T")


def cached_column(source: RecordSource, decoder: Decoder, query: Query) -> Lookup:
    if query.lengths and not query.steps and source.knows_lengths(query.name):
        return _OwnLengths(source)
    path = _path_to(decoder, query)
    measure, recipe = _Measure.of(source, decoder.only(path), query), _recipe(decoder, path, query)
    stored = None if query.steps else decoder.stored_key(path)
    by_file = partial(_by_file, measure, recipe, stored)
    joined = stored and JoinedColumn(source, stored, query.lengths, by_file)
    return joined if joined and joined.exists() else by_file()


def _path_to(decoder: Decoder, query: Query) -> Path:
    nothing = decoder(Records.of([]))
    query.answer(nothing)  # Refuses a wrong key before anything is read.
    return find(nothing, query.name)[0]


def _recipe(decoder: Decoder, path: Path, query: Query) -> str | None:
    recipe = decoder.lengths_recipe(path) if query.lengths else decoder.recipe(path)
    what = f"{'lengths' if query.lengths else 'values'}{' by step' if query.steps else ''}"
    return recipe and f"{what} {recipe}"


def _by_file(measure: "_Measure", recipe: str | None, stored: StoredKey | None) -> Lookup:
    source = measure.source
    if recipe is None or not len(source) or not (files := source.files()):
        return InMemory(measure(range(len(source)), unwatched))
    return _Cached(measure, files, recipe, stored)


def share_column(
    source: RecordSource,
    decoder: Decoder,
    key: str,
    lengths: bool,
    force: bool,
    workers: int | None,
) -> None:
    """Save a decoder's column where others will find it."""
    query = Query(key, lengths)
    if lengths and source.knows_lengths(key):
        return
    path = _path_to(decoder, query)
    measure, recipe = _Measure.of(source, decoder.only(path), query), _recipe(decoder, path, query)
    if recipe is None:
        raise ValueError(
            f"The column of {key!r} is made anew by each dataset, and cannot be saved."
        )

    def build(file: SourceFile, numbers: range, report: Report) -> None:
        slot = ColumnSlot(file, recipe)
        is_due = force or not slot.find_shared()
        if is_due and not slot.save(arrays_of(measure(numbers, report)), beside=True):
            raise OSError(CANNOT_SAVE)

    _for_each(source.files(), build, workers)


def build_stored_column(
    source: RecordSource, key: bytes, lengths: bool, force: bool, workers: int | None
) -> bool:
    """Save it where others will find it. Returns whether any record has the key."""

    def build(file: SourceFile, numbers: range, report: Report) -> bool:
        slot = ColumnSlot(file, stored_recipe(key, lengths))
        saved = None if force else slot.find_shared()
        if saved is None:
            saved = slot.save(measure_stored(source, numbers, key, lengths, report), beside=True)
        if saved is None:
            raise OSError(CANNOT_SAVE)
        return bool(saved.arrays)

    return any(_for_each(source.files(), build, workers))


def _for_each(
    files: Sequence[SourceFile],
    work: Callable[[SourceFile, range, Report], _T],
    workers: int | None = None,
) -> list[_T]:
    firsts = offsets_of(np.array([file.records for file in files], np.int64)).tolist()
    jobs = {id(file.location): (file, range(*firsts[n : n + 2])) for n, file in enumerate(files)}
    locations = [file.location for file in files]
    return for_each_file(locations, lambda at, report: work(*jobs[id(at)], report), workers)


class _OwnLengths(Lookup):
    """The lengths that a format's own index holds."""

    def __init__(self, source: RecordSource) -> None:
        self._source = source

    def take(self, numbers: Ints) -> Ints:
        return self._source.lengths(numbers)


class _Measure(NamedTuple):
    source: RecordSource
    decoder: Decoder
    query: Query

    @classmethod
    def of(cls, source: RecordSource, decoder: Decoder, query: Query) -> "_Measure":
        return cls(source.only(decoder.keys), decoder, query)

    def __call__(self, numbers: range, report: Report) -> Any:
        pieces = [self._of(Records.of([]))]
        for piece, records in in_pieces(self.source, numbers, report):
            try:
                pieces.append(self._of(records))
            except RowError as error:
                raise error.placed(self.source.locate(int(piece[error.row]))) from None
        return concatenate(pieces)

    def _of(self, records: Records) -> Array | Varying:
        answer = self.query.answer(self.decoder(records))
        return narrowed(answer) if self.query.lengths and isinstance(answer, np.ndarray) else answer


class _Part(NamedTuple):
    """The column of one file."""

    column: Any
    unit: int = 1  # What to divide it by.
    mapped: MappedFile | None = None

    def copy_of(self, rows: Ints | range) -> Any:
        with reading([self.mapped] if self.mapped else []):
            if isinstance(rows, range) and is_numeric(self.column):
                found = self.column[rows.start : rows.stop].copy()
            else:
                found = take(
                    self.column,
                    np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows,
                )
        return found if self.unit == 1 else found.astype(np.int64) // self.unit


class _Cached(Lookup):
    def __init__(
        self, measure: _Measure, files: Sequence[SourceFile], recipe: str, stored: StoredKey | None
    ) -> None:
        self._measure, self._recipe, self._stored = measure, recipe, stored
        self._firsts = offsets_of(np.array([file.records for file in files], np.int64))
        self._files: Sequence[SourceFile] | None = files
        self._parts = dict(enumerate(_for_each(files, self._open)))

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_files": None, "_parts": {}}

    def take(self, numbers: Ints) -> Any:
        files = np.searchsorted(self._firsts, numbers, "right") - 1
        groups = list(rows_by_value(files)) or [(0, slice(None))]
        found = [self._read(file, numbers[rows] - self._firsts[file]) for file, rows in groups]
        if len(found) == 1:
            return found[0]
        return interleave(found, [rows for _, rows in groups])  # type: ignore[misc]

    def between(self, start: int, stop: int) -> Any:
        if start == stop:
            return super().between(start, stop)
        first, last = np.searchsorted(self._firsts, [start, stop - 1], "right") - 1
        spans = enumerate(pairwise(self._firsts[first : last + 2].tolist()), first)
        found = [
            self._read(file, range(max(start, at) - at, min(stop, end) - at))
            for file, (at, end) in spans
        ]
        return found[0] if len(found) == 1 else concatenate(found)

    def renew(self, numbers: Ints) -> None:
        self._files = None  # Their versions may have changed too.
        for file in distinct(np.searchsorted(self._firsts, numbers, "right") - 1).tolist():
            self._build(*self._job(file))

    def _read(self, file: int, rows: Ints | range) -> Any:
        if file in self._parts:
            try:
                return self._parts[file].copy_of(rows)
            except OverwrittenError:
                pass
        part = self._parts[file] = self._open(*self._job(file))
        return part.copy_of(rows)

    def _job(self, file: int) -> tuple[SourceFile, range, Report]:
        files = self._files = self._files or self._measure.source.files()
        return files[file], range(*self._firsts[file : file + 2].tolist()), unwatched

    def _open(self, file: SourceFile, numbers: range, report: Report) -> _Part:
        if saved := ColumnSlot(file, self._recipe).find(beside=not self._stored):
            return _part_in(saved)
        if self._stored:
            lengths = self._measure.query.lengths
            slot = ColumnSlot(file, stored_recipe(self._stored.key, lengths))
            if saved := slot.find(beside=True):
                with reading([saved.file]):
                    declared = as_declared(saved.arrays, self._stored, lengths)
                if declared:
                    return _Part(*declared, saved.file)
        return self._build(file, numbers, report)

    def _build(self, file: SourceFile, numbers: range, report: Report) -> _Part:
        column = self._measure(numbers, report)
        saved = ColumnSlot(file, self._recipe).save(arrays_of(column), beside=False)
        return _part_in(saved) if saved else _Part(column)


def _part_in(saved: Saved) -> _Part:
    return _Part(column_in(saved.arrays), 1, saved.file)
