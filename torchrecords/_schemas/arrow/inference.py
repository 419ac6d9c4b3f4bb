"""How each column is read when no Feature says so. It is decided once, for all the files."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from ..._catalog.source import RecordSource
from ..._containers.parquet.file_schema import FileSchema, Shape
from ..._containers.parquet.notes import Note
from ..._containers.parquet.tables import ArrowRecords
from ..._containers.parquet.types import Lists, innermost, is_number, spelled, type_at
from ..._kernels.arrays import Ints, offsets_of
from ..decoder import Path
from ..paths import name_of
from ..spec import Feature, Layout
from .arrays import array_at, first_null
from .conversions import Conversion, Declared, Fields, FolderNumbers, PythonValues, Tensors
from .decoder import ArrowDecoder, Entry, path_of

# How much is looked at follows from sizes, and not from a clock: every rank must find the same.
_BYTES_LOOKED_AT, _FILES_LOOKED_AT = 64 << 20, 8
_ROW_BYTES = 32  # Of the numbers that a request has for each row.


class Inference:
    """For the columns under some keys, or for all."""

    def __init__(
        self, source: RecordSource, schema: FileSchema, keys: Sequence[str] | None, file: str
    ) -> None:
        self._source, self._schema, self._is_whole = source, schema, keys is None
        if keys is None:
            self.paths = {field.name: (field.name,) for field in schema.row}
        else:
            self.paths = {key: path_of(schema, key, file) for key in keys}
        parts = [part for path in self.paths.values() for part in self._parts(path)]
        self.with_nulls = {part for part in parts if self._is_noted(Note.NULLS, part)}
        unsure = [part for part in parts if part not in self.with_nulls and self._is_unsure(part)]
        self.with_nulls.update(self._found_with_nulls(unsure))

    def decoder(self) -> ArrowDecoder:
        entries: dict[Path, Entry] = {
            (key,): Entry(path, self._conversion(path)) for key, path in self.paths.items()
        }
        return ArrowDecoder(self._schema, entries, self._is_whole)

    def type_of(self, path: Path) -> pa.DataType:
        is_integer = path[0] in self._schema.partition_keys and not self._is_noted(Note.TEXT, path)
        return pa.int64() if is_integer else type_at(self._schema.row, path)

    def shape_of(self, path: Path) -> Shape:
        return self._declared_shape(path) or _stored_shape(self.type_of(path))

    def _declared_shape(self, path: Path) -> Shape:
        shape = self._schema.shapes.get(path, ())
        is_usable = None not in shape[1:] and all(size is None or size > 0 for size in shape)
        return (
            shape if is_usable and len(_stored_shape(self.type_of(path))) in (1, len(shape)) else ()
        )

    def _conversion(self, path: Path) -> Conversion:
        type, conversion = self.type_of(path), self._of_values(path)
        is_parsed = path[0] in self._schema.partition_keys and is_number(type)
        return FolderNumbers(type, conversion) if is_parsed else conversion

    def _of_values(self, path: Path) -> Conversion:
        type = self.type_of(path)
        if path in self.with_nulls:
            return PythonValues()
        if _has_fields(type):
            return Fields({field.name: self._conversion((*path, field.name)) for field in type})
        if not is_number(innermost(type)):
            return PythonValues()
        shape = self.shape_of(path)
        if None in shape[1:] or 0 in shape:
            return Tensors(None)
        alike = Declared(Layout(Feature(spelled(innermost(type)), shape)))
        return Tensors(alike, reshapes=shape != _stored_shape(type))

    def _parts(self, path: Path) -> Iterator[Path]:
        """Those at and under the path that are read otherwise if they have nulls."""
        type = self.type_of(path)
        if _has_fields(type) or is_number(innermost(type)):
            yield path
        for field in type if _has_fields(type) else ():
            yield from self._parts((*path, field.name))

    def _is_noted(self, note: Note, path: Path) -> bool:
        return note.about(path) in self._source.notes

    def _is_unsure(self, path: Path) -> bool:
        """Nothing is noted of what lies in a list of structs, or in a map."""
        outer = (type_at(self._schema.row, path[:depth]) for depth in range(1, len(path)))
        is_in_structs = all(isinstance(type, pa.StructType) for type in outer)
        return not is_in_structs or self._is_noted(Note.MAYBE_NULLS, path)

    def _found_with_nulls(self, paths: list[Path]) -> Iterator[Path]:
        if not paths or not len(self._source):
            return
        source = self._source.only(tuple(map(name_of, paths)))
        for numbers in _runs_to_look_at(source):
            records = source.read(numbers)
            assert isinstance(records, ArrowRecords)
            for path in paths:
                arrays = (array_at(chunk, path[1:]) for chunk in records.table[path[0]].chunks)
                if any(first_null(array) is not None for array in arrays):
                    yield path


def _runs_to_look_at(source: RecordSource) -> list[Ints]:
    """All the rows if they are few, and else the first ones of files from all over."""
    most = max(1, int(_BYTES_LOOKED_AT / max(_ROW_BYTES, source.cost.record_bytes)))
    if len(source) <= most:
        return [np.arange(len(source))]
    counts = np.array([file.records for file in source.files()])
    firsts = offsets_of(counts)[:-1][counts > 0]
    chosen = firsts[np.linspace(0, len(firsts) - 1, min(len(firsts), _FILES_LOOKED_AT)).astype(int)]
    each = -(-most // len(chosen))
    return [np.arange(first, min(first + each, len(source))) for first in chosen.tolist()]


def _has_fields(type: pa.DataType) -> bool:
    """Whether it is a struct that a dict can hold."""
    return isinstance(type, pa.StructType) and len({field.name for field in type}) == len(type) > 0


def _stored_shape(type: pa.DataType) -> Shape:
    if not isinstance(type, Lists):
        return ()
    size = type.list_size if isinstance(type, pa.FixedSizeListType) else None
    return (size, *_stored_shape(type.value_type))
