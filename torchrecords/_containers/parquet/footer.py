"""Reading a Parquet file's footer."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..._codecs.compression import has_strong_magic, magic_of
from ..._errors import CorruptRecordError, printable
from ..._kernels.arrays import Ints
from ..._storage import Storage
from ..base import remedy
from ..foreign import looks_like
from .directory import ENCRYPTED_MAGIC, MAGIC

DECODING_ERRORS = (pa.ArrowException, OSError, ValueError, OverflowError)

_TRAILER = 8  # The footer's size, and the magic.
_FIRST_READ = 16 << 10
_SIGNATURE = 28  # Follows a plain footer whose columns are encrypted.
MOST_ROWS = 1 << 40


class UnsupportedError(Exception):
    """A sound file that cannot be read, so that skipping damage does not pass over it."""


class Footer(NamedTuple):
    metadata: pq.FileMetaData
    schema: pa.Schema
    size: int  # With the trailer.


def read_footer(file: Storage, expected_size: int = _FIRST_READ) -> Footer:
    tail = file.read(max(0, file.size - expected_size), expected_size)
    file.confirm()
    if tail.endswith(ENCRYPTED_MAGIC):
        raise _encrypted()
    if not tail.endswith(MAGIC) or file.size < len(MAGIC) + _TRAILER:
        raise _without_footer(file)
    size = int.from_bytes(tail[-_TRAILER : -len(MAGIC)], "little") + _TRAILER
    if size + len(MAGIC) > file.size:
        raise damaged_footer(file, file.size - _TRAILER, f"it claims {size:,} bytes")
    if size > len(tail):
        tail = file.read(file.size - size, size - len(tail)) + tail
    try:
        parsed = pq.ParquetFile(pa.BufferReader(tail))
        footer = Footer(parsed.metadata, parsed.schema_arrow, size)
    except DECODING_ERRORS as error:
        raise damaged_footer(file, file.size - size, said_by(error)) from None
    if footer.metadata.serialized_size + _SIGNATURE + _TRAILER == size:
        raise _encrypted()
    return footer


def row_counts(file: Storage, footer: Footer) -> Ints:
    """Of each row group. The file's own total is wrong in the files of some writers."""
    metadata = footer.metadata
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    counts = [group.num_rows for group in groups]
    if min(counts, default=0) < 0 or sum(counts) > MOST_ROWS:
        raise damaged_footer(file, file.size - footer.size, "its counts of rows are impossible")
    if any(group.num_columns != metadata.num_columns for group in groups):
        raise damaged_footer(
            file, file.size - footer.size, "a row group has other columns than the file"
        )
    return np.array(counts, np.int64)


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


def damaged_footer(file: Storage, offset: int, how: str) -> CorruptRecordError:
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
