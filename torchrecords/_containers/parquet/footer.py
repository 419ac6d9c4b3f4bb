"""Reading a Parquet file's footer, and what it says of each column chunk."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..._codecs.compression import has_strong_magic, magic_of
from ..._errors import CorruptRecordError, printable
from ..._kernels.arrays import Array, Ints
from ..._storage import Storage
from ..base import remedy
from ..foreign import looks_like
from .directory import ENCRYPTED_MAGIC, MAGIC
from .file_schema import FileSchema
from .notes import Note
from .types import Path, innermost, is_number

DECODING_ERRORS = (pa.ArrowException, OSError, ValueError, OverflowError)

_TRAILER = 8  # The footer's size, and the magic.
_FIRST_READ = 16 << 10
_SIGNATURE = 28  # Follows a plain footer whose columns are encrypted.
_MOST_ROWS = 1 << 40
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "INT96": 8, "DOUBLE": 8}
_OFFSET = 8
_LONGEST_STATISTIC = 4096  # Writers leave out a longer minimum or maximum.
_UNKNOWN = -1


class UnsupportedError(Exception):
    """A sound file that cannot be read, so that skipping damage does not pass over it."""


class Footer(NamedTuple):
    metadata: pq.FileMetaData
    schema: pa.Schema
    size: int  # With the trailer.


class Chunks(NamedTuple):
    """Each is  [groups, leaves]."""

    starts: Ints
    stored_sizes: Ints
    decoded_sizes: Ints
    null_counts: Ints


def read_footer(file: Storage, expected_size: int = _FIRST_READ) -> Footer:
    tail = file.read(max(0, file.size - expected_size), expected_size)
    file.confirm()
    if tail.endswith(ENCRYPTED_MAGIC):
        raise _encrypted()
    if not tail.endswith(MAGIC) or file.size < len(MAGIC) + _TRAILER:
        raise _without_footer(file)
    size = int.from_bytes(tail[-_TRAILER : -len(MAGIC)], "little") + _TRAILER
    if size + len(MAGIC) > file.size:
        raise _damaged(file, file.size - _TRAILER, f"it claims {size:,} bytes")
    if size > len(tail):
        tail = file.read(file.size - size, size - len(tail)) + tail
    try:
        parsed = pq.ParquetFile(pa.BufferReader(tail))
        footer = Footer(parsed.metadata, parsed.schema_arrow, size)
    except DECODING_ERRORS as error:
        raise _damaged(file, file.size - size, said_by(error)) from None
    if footer.metadata.serialized_size + _SIGNATURE + _TRAILER == size:
        raise _encrypted()
    return footer


def row_counts(file: Storage, footer: Footer) -> Ints:
    """Of each row group. The file's own total is wrong in the files of some writers."""
    metadata = footer.metadata
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    counts = [group.num_rows for group in groups]
    if min(counts, default=0) < 0 or sum(counts) > _MOST_ROWS:
        raise _damaged(file, file.size - footer.size, "its counts of rows are impossible")
    if any(group.num_columns != metadata.num_columns for group in groups):
        raise _damaged(file, file.size - footer.size, "a row group has other columns than the file")
    if groups and metadata.num_columns and groups[0].column(0).file_path:
        raise UnsupportedError(
            "this is a summary of other Parquet files, with no rows of its own. Name those files, "
            "or their folder."
        )
    return np.array(counts, np.int64)


def chunks_of(footer: Footer, groups: Ints, leaves: list[int]) -> Chunks:
    columns = [footer.metadata.schema.column(leaf) for leaf in leaves]
    kinds = [
        (leaf, _WIDTHS.get(c.physical_type, max(0, c.length or 0)), c.max_repetition_level)
        for leaf, c in zip(leaves, columns, strict=True)
    ]
    found = []
    for group in map(footer.metadata.row_group, groups.tolist()):
        rows = group.num_rows
        for leaf, width, depth in kinds:
            chunk = group.column(leaf)
            start, statistics = chunk.data_page_offset, chunk.statistics
            if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
                start = chunk.dictionary_page_offset
            size = chunk.num_values * width if width else _text_size(chunk, statistics)
            size = min(max(0, size + rows * depth * _OFFSET), _MOST_ROWS)
            is_counted = statistics is not None and statistics.has_null_count
            nulls = statistics.null_count if is_counted else _UNKNOWN
            found.append((start, chunk.total_compressed_size, size, nulls))
    table = np.array(found, np.int64).reshape(len(groups), len(leaves), 4)
    return Chunks(*table.transpose(2, 0, 1).copy())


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
    columns = [footer.metadata.schema.column(leaf) for leaf in leaves]
    is_whole: Array = (null_counts == 0) | [not c.max_definition_level for c in columns]
    for path, type in _parts(schema.row):
        own = [n for n, leaf in enumerate(leaves) if schema.leaves[leaf][: len(path)] == path]
        # A leaf counts a null for each null above it, and also for each empty list.
        if not own or is_whole[:, own].any(axis=1).all():
            continue
        is_certain = is_number(type) and (null_counts[:, own] > 0).any()
        yield (Note.NULLS if is_certain else Note.MAYBE_NULLS).about(path)


def _parts(struct: pa.StructType, path: Path = ()) -> Iterator[tuple[Path, pa.DataType]]:
    for field in struct:
        is_struct = isinstance(field.type, pa.StructType)
        if is_struct or is_number(innermost(field.type)):
            yield (*path, field.name), field.type
        if is_struct:
            yield from _parts(field.type, (*path, field.name))


def require_distinct_names(schema: pa.Schema, keys: tuple[str, ...] | None) -> None:
    for name, count in Counter(schema.names).items():
        if count > 1 and (keys is None or any(f"{key}/".startswith(f"{name}/") for key in keys)):
            raise UnsupportedError(
                f"{count} columns are named {name!r}. Leave them out with features=, or write the "
                "file with distinct names."
            )


def said_by(error: Exception) -> str:
    """pyarrow's words, which may quote the file, as part of a sentence."""
    return printable(" ".join(str(error).split())[:200]).rstrip(".")


def _encrypted() -> UnsupportedError:
    return UnsupportedError(
        "this Parquet file is encrypted, which is not supported. Write a copy without encryption."
    )


def _damaged(file: Storage, offset: int, how: str) -> CorruptRecordError:
    problem = f"its Parquet footer cannot be read: {how}. {remedy('damaged')}"
    return CorruptRecordError(problem, file.name, None, offset)


def _without_footer(file: Storage) -> CorruptRecordError:
    head = file.read(0, _FIRST_READ)
    if head and (head.startswith((MAGIC, ENCRYPTED_MAGIC)) or MAGIC.startswith(head)):
        problem = (
            "the file ends without the Parquet footer, so none of its rows can be found. It is "
            'truncated or still being written: copy it again, or pass on_corrupt="skip" to leave '
            "it out."
        )
        return CorruptRecordError(problem, file.name, None, file.size)
    if has_strong_magic(head):
        what = f"It looks {magic_of(head)}-compressed as a whole: decompress it."
    elif foreign := looks_like(file.name, head):
        what = f"It looks like {foreign}."
    else:
        what = "Check the path, or copy it again." if head else "It is empty: copy it again."
    return CorruptRecordError(f"this is not a Parquet file. {what}", file.name, 0, 0)
