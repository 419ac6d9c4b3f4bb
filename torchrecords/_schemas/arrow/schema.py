"""Parquet's columns, for the command line and for inference."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ..._containers.parquet.file_schema import FileSchema
from ..._containers.parquet.notes import Note
from ..._containers.parquet.tables import ArrowRecords
from ..._containers.parquet.types import Lists, innermost, is_number, spelled
from ..._containers.records import Records
from ..._errors import FeatureError
from ..decoder import Decoder, Path
from ..guess import Guess
from ..paths import name_of
from ..schema import Description, FeatureSummary, Schema
from .arrays import TEXT_TYPES, array_at, items_of, one_chunk
from .inference import Inference

_BYTES_DESCRIBED, _MOST_DESCRIBED = 16 << 20, 10_000


class ArrowSchema(Schema):
    def describe(self, most: int | None) -> Description:
        """The types are the files' own. Lengths and nulls are those of the first rows."""
        if not len(self.source):
            return Description("row", note="The files have no rows.")
        affordable = int(_BYTES_DESCRIBED / max(1, self.source.cost.record_bytes))
        count = min(len(self.source), most or min(max(1, affordable), _MOST_DESCRIBED))
        records, inference = self.source.read(np.arange(count)), self._inference(None)
        assert isinstance(records, ArrowRecords)
        summaries, lines = {}, []
        for path in _leaves(inference):
            name, type = name_of(path), inference.type_of(path)
            array = array_at(one_chunk(records.table[path[0]]), path[1:])
            present = 1 - array.null_count / count
            summaries[name] = FeatureSummary(spelled(type), _lengths(array), present)
            if not (guess := _guess(inference, path)):
                lines.append(f"    # No Feature fits {name!r}: leave out features= to read it.")
            else:
                has_nulls = present < 1 or path in inference.with_nulls
                remark = "  # It has nulls: add default=." * (has_nulls and None not in guess.shape)
                lines.append(f"    {name!r}: {guess.code},{remark}")
        return Description("row", count, summaries, code="\n".join(["features={", *lines, "}"]))

    def features(self, most: int | None) -> dict[str, Guess]:
        inference, guesses = self._inference(None), {}
        for path in _leaves(inference):
            if not (guess := _guess(inference, path)):
                raise FeatureError(
                    f"No Feature fits the column {name_of(path)!r}, which holds "
                    f"{spelled(inference.type_of(path))}. Pass the features that `torchrecords "
                    "info` prints, or none to read every column by the files' schema."
                )
            # As for an Example's key that some records lack.
            may_lack = not guess.shape and path in inference.with_nulls
            guesses[name_of(path)] = guess._replace(shape=(None,)) if may_lack else guess
        return guesses

    def value(self, record: Records) -> Any:
        assert isinstance(record, ArrowRecords)
        columns = zip(record.table.column_names, record.table.columns, strict=True)
        row = {name: _shown(column[0]) for name, column in columns}
        for key in self.source.schema.partition_keys:
            if row[key] is not None and Note.TEXT.about((key,)) not in self.source.notes:
                row[key] = int(row[key])
        return row

    def decoder(self, key: str) -> Decoder:
        return self._inference([key]).decoder()

    def _inference(self, keys: list[str] | None) -> Inference:
        schema: FileSchema | None = self.source.schema
        if schema is None:
            raise ValueError(f"There are no rows in {self.source!r}.")
        return Inference(self.source, schema, keys, self.source.locate(0).path)


def _leaves(inference: Inference) -> Iterator[Path]:
    """The columns, with the fields of structs, also of those in lists, in place of the structs."""

    def under(path: Path) -> Iterator[Path]:
        type = innermost(inference.type_of(path))
        if not isinstance(type, pa.StructType) or len({field.name for field in type}) < len(type):
            yield path
        else:
            for field in type:
                yield from under((*path, field.name))

    return (leaf for path in inference.paths.values() for leaf in under(path))


def _guess(inference: Inference, path: Path) -> Guess | None:
    item, shape = innermost(inference.type_of(path)), inference.shape_of(path)
    if None in shape[1:]:
        return None
    if is_number(item):
        return Guess(spelled(item), shape)
    if item in TEXT_TYPES or pa.types.is_fixed_size_binary(item):
        return Guess("str" if item == pa.large_string() else "bytes", shape)
    if pa.types.is_decimal(item):
        return Guess("float64" if item.scale else "int64", shape)
    return Guess("int64", shape) if pa.types.is_temporal(item) else None


def _lengths(array: pa.Array) -> tuple[int, int]:
    """The fewest and the most items in a row."""
    if not isinstance(array.type, Lists) or array.null_count == len(array):
        return 1, 1
    lengths = np.diff(items_of(array.drop_null())[1])
    return int(lengths.min()), int(lengths.max())


def _shown(value: pa.Scalar) -> Any:
    try:
        return value.as_py()
    except (ArithmeticError, LookupError, ValueError, pa.ArrowException):
        return f"<a {spelled(value.type)} that Python cannot represent>"
