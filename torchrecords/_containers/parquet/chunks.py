"""What a footer says of each column chunk: where it is, its decoded size, and its nulls."""

import mmap
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..._kernels.arrays import Array, Ints
from ..._storage import Storage
from .file_schema import FileSchema
from .footer import DECODING_ERRORS, MOST_ROWS, Footer, UnsupportedError, damaged_footer, said_by
from .notes import Note
from .types import Path, innermost, is_number

_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "INT96": 8, "DOUBLE": 8}
_OFFSET = 8
_LONGEST_STATISTIC = 4096  # Writers leave out a longer minimum or maximum.
_UNKNOWN = -1
_FATAL_TO_LOOK_AT = re.compile(
    "histogram size mismatch|Unencoded byte array|compression codec value"
)


class Chunks(NamedTuple):
    """Each array is  [groups, leaves]."""

    starts: Ints
    stored_sizes: Ints
    decoded_sizes: Ints
    null_counts: Ints
    codec: str | None  # Of the first chunk.


def chunks_of(file: Storage, footer: Footer, groups: list[int], leaves: list[int]) -> Chunks:
    _require_safe_to_look_at(file, footer, groups, leaves)
    columns = map(footer.metadata.schema.column, leaves)
    kinds = [
        (leaf, c.physical_type, _WIDTHS.get(c.physical_type, c.length), c.max_repetition_level)
        for leaf, c in zip(leaves, columns, strict=True)
    ]
    found = []
    for group in map(footer.metadata.row_group, groups):
        rows = group.num_rows
        for leaf, type, width, depth in kinds:
            chunk = group.column(leaf)
            if chunk.physical_type != type:  # Its statistics would end the process.
                raise damaged_footer(file, file.size - footer.size, "a column has two types")
            start, statistics = chunk.data_page_offset, chunk.statistics
            # Some writers give 0 as the offset of a page that is not there.
            if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
                start = chunk.dictionary_page_offset
            is_text = type == "BYTE_ARRAY"
            size = _text_size(chunk, statistics) if is_text else chunk.num_values * width
            size = min(max(0, size + rows * depth * _OFFSET), MOST_ROWS)
            is_counted = statistics is not None and statistics.has_null_count
            nulls = statistics.null_count if is_counted else _UNKNOWN
            found.append((start, chunk.total_compressed_size, size, nulls))
    table = np.array(found, np.int64).reshape(len(groups), len(leaves), 4)
    starts, stored_sizes, decoded_sizes, null_counts = table.transpose(2, 0, 1).copy()
    first = footer.metadata.row_group(groups[0]).column(leaves[0]) if found else None
    if first is not None and first.file_path:
        raise UnsupportedError(
            "this is a summary of other Parquet files, with no rows of its own. Name those files, "
            "or their folder."
        )
    codec = (
        None if first is None or first.compression == "UNCOMPRESSED" else first.compression.lower()
    )
    return Chunks(starts, stored_sizes, decoded_sizes, null_counts, codec)


def _require_safe_to_look_at(
    file: Storage, footer: Footer, groups: list[int], leaves: list[int]
) -> None:
    """pyarrow ends the process when it is asked about a chunk whose description is damaged.

    Its reader makes the same checks and raises, for all the chunks that it prepares to read. So
    this starts to read them from untouched memory, which fails in any case, and looks at why.
    """
    try:
        zeros = pa.BufferReader(pa.py_buffer(mmap.mmap(-1, file.size, access=mmap.ACCESS_READ)))
        reader = pq.ParquetFile(zeros, metadata=footer.metadata, pre_buffer=True).reader
        next(reader.iter_batches(1, groups, leaves, use_threads=False), None)
    except DECODING_ERRORS as error:
        if _FATAL_TO_LOOK_AT.search(str(error)):
            raise damaged_footer(file, file.size - footer.size, said_by(error)) from None


def _text_size(chunk: Any, statistics: Any) -> int:
    """A dictionary stores a repeated value once. Its statistics show how long the values are."""
    size, count = chunk.total_uncompressed_size, chunk.num_values
    if chunk.has_dictionary_page and statistics is not None:
        present = statistics.num_values
        if statistics.has_min_max:
            lengths = len(statistics.min_raw), len(statistics.max_raw)
            if present * min(lengths) > 2 * size:
                size = present * sum(lengths) // 2
        elif present * _LONGEST_STATISTIC > 16 * size:
            size = present * _LONGEST_STATISTIC
    return int(size + count * _OFFSET)


def notes_on_nulls(
    footer: Footer, schema: FileSchema, leaves: list[int], null_counts: Ints
) -> Iterator[str]:
    """For the columns and fields that would be tensors, or dicts of them, without nulls."""
    if not null_counts.any():
        return
    columns = map(footer.metadata.schema.column, leaves)
    is_whole: Array = (null_counts == 0) | [not c.max_definition_level for c in columns]
    under: dict[Path, list[int]] = {}
    for place, path in enumerate(schema.leaves[leaf] for leaf in leaves):
        for depth in range(len(path)):
            under.setdefault(path[: depth + 1], []).append(place)
    for path, type in _parts(schema.row):
        # A leaf counts a null for each null above it, and also for each empty list.
        if path in under and not is_whole[:, under[path]].any(axis=1).all():
            is_certain = is_number(type) and (null_counts[:, under[path]] > 0).any()
            yield (Note.NULLS if is_certain else Note.MAYBE_NULLS).about(path)


def _parts(struct: pa.StructType, path: Path = ()) -> Iterator[tuple[Path, pa.DataType]]:
    for field in struct:
        is_struct = isinstance(field.type, pa.StructType)
        if is_struct or is_number(innermost(field.type)):
            yield (*path, field.name), field.type
        if is_struct:
            yield from _parts(field.type, (*path, field.name))
