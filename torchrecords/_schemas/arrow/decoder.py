"""Rows of Parquet files to columns."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..._containers.parquet.file_schema import FileSchema
from ..._containers.parquet.tables import ArrowRecords
from ..._containers.parquet.types import innermost, path_to, type_at
from ..._containers.records import Records
from ..._errors import FeatureError, RowError
from ..columns import take
from ..decoder import Decoder, Path
from ..explain import MissingError
from ..paths import is_under, leaves, name_of, nested
from ..spec import Feature, Layout
from .arrays import array_at, one_chunk
from .conversions import Conversion, Declared, FolderNumbers
from .declared import require_convertible

_MOST_NAMES_LISTED = 50
# How Hugging Face stores an image, a sound or a video: its file's bytes, or where that file is.
_MEDIA = pa.struct([("bytes", pa.large_binary()), ("path", pa.large_string())])


class Entry(NamedTuple):
    """Where in a row one value of a sample comes from, and how."""

    path: Path
    conversion: Conversion
    is_media: bool = False  # The value is the "bytes" of such a struct.


class ArrowDecoder(Decoder):
    def __init__(self, schema: FileSchema, entries: dict[Path, Entry], whole: bool = False) -> None:
        """The entries are by their paths in a sample. If `whole`, they take every column."""
        self._schema, self._entries = schema, entries
        paths = [entry.path for entry in entries.values()]
        self.keys = None if whole else tuple(dict.fromkeys(map(name_of, paths)))
        self._overlaps = any(b[: len(a)] == a for a, b in pairwise(sorted(paths)))

    def __repr__(self) -> str:
        return f"features={list(map(name_of, self._entries))}"

    def __call__(self, records: Records) -> dict[str, Any]:
        if isinstance(records, ArrowRecords):
            arrays = dict(zip(records.table.column_names, records.table.columns, strict=True))
        else:
            arrays = {f.name: pa.chunked_array([pa.nulls(0, f.type)]) for f in self._schema.row}
        columns = nested((path, _column(arrays, entry)) for path, entry in self._entries.items())
        # Two features of one stored column would otherwise share its memory.
        return take(columns, np.arange(len(records))) if self._overlaps else columns

    def only(self, path: Path) -> "ArrowDecoder":
        return ArrowDecoder(self._schema, {path: self._entry_at(path)})

    def under(self, names: Sequence[str]) -> "ArrowDecoder":
        paths = [path for path, _ in leaves(self(Records.of([])))]
        wanted = [path for path in paths if any(is_under(name_of(path), name) for name in names)]
        entries = {path: self._entry_at(path) for path in wanted}
        return ArrowDecoder(self._schema, entries) if entries else self

    def _entry_at(self, path: Path) -> Entry:
        """For one value of a sample, which may be a field in what an entry gives."""
        own = next(own for own in self._entries if path[: len(own)] == own)
        entry, rest = self._entries[own], path[len(own) :]
        return Entry(entry.path + rest, entry.conversion.strictly_at(rest), entry.is_media)

    def recipe(self, path: Path) -> str | None:
        return self._recipe(path, lengths=False)

    def lengths_recipe(self, path: Path) -> str | None:
        return self._recipe(path, lengths=True)

    def _recipe(self, path: Path, lengths: bool) -> str | None:
        entry = self._entry_at(path)
        if entry.path[0] in self._schema.partition_keys:  # It changes when the file is moved.
            return None
        how = entry.conversion.lengths_recipe() if lengths else entry.conversion.recipe()
        return f"parquet {entry.path + ('bytes',) * entry.is_media!a} {how}"

    def default_bytes(self) -> int:
        return sum(entry.conversion.default_bytes() for entry in self._entries.values())


def _column(arrays: dict[str, pa.ChunkedArray], entry: Entry) -> Any:
    array = array_at(one_chunk(arrays[entry.path[0]]), entry.path[1:])
    try:
        return entry.conversion(array_at(array, ("bytes",)) if entry.is_media else array)
    except MissingError as error:
        row, problem = error.row, "is null. Give it a Feature with default=."
        if entry.is_media and (file := (array[row].as_py() or {}).get("path")):
            problem = (
                f"has no bytes of its own, and names the file {file!r}. Read the key "
                f"{name_of((*entry.path, 'path'))!r} as str, and open that file in a map."
            )
        raise RowError(row, f"column {name_of(entry.path)!r} {problem}") from None
    except RowError as error:
        problem = f"column {name_of(entry.path)!r} {error.problem}"
        raise RowError(error.row, problem, error.kind) from None


def path_of(schema: FileSchema, key: str, file: str) -> Path:
    """Where the key leads in a row of `file`, or an error."""
    if (path := path_to(schema.row, key)) is not None:
        return path
    names = list(dict.fromkeys([*map(name_of, schema.leaves), *schema.partition_keys]))
    more = f" and {len(names) - _MOST_NAMES_LISTED:,} more" * (len(names) > _MOST_NAMES_LISTED)
    raise FeatureError(
        f"there is no column {key!r}. The file has {names[:_MOST_NAMES_LISTED]}{more}. Correct the "
        "name.",
        file,
    )


def declared_decoder(
    schema: FileSchema, features: Mapping[str, Feature], file: str
) -> ArrowDecoder:
    """A Feature that the schema, which is that of `file`, rules out is refused now."""
    entries: dict[Path, Entry] = {}
    for name, feature in features.items():
        key = name if feature.key is None else feature.key
        path, layout = path_of(schema, key, file), Layout(feature)
        type, conversion = type_at(schema.row, path), Declared(layout)
        is_media = feature.dtype is bytes and innermost(type) == _MEDIA
        entry = Entry(path, conversion, is_media)
        if is_media:
            type = type_at(type, ("bytes",))
        elif path[0] in schema.partition_keys and not layout.is_text and not layout.is_packed:
            type = {"b": pa.bool_(), "i": pa.int64(), "u": pa.int64()}.get(
                layout.element.kind, pa.float64()
            )
            entry = Entry(path, FolderNumbers(type, conversion))
        try:
            require_convertible(type, layout)
        except RowError as error:
            raise FeatureError(f"column {key!r} {error.problem}", file) from None
        entries[name,] = entry
    return ArrowDecoder(schema, entries)
