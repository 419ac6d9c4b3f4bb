"""Riegeli's chunks, of which ArrayRecord files are made: the twin of `native/chunks.c`."""

import struct

import numpy as np

from .arrays import Buffer, Bytes, Ints, view_of
from .highway import hash_ranges
from .wire import MalformedError, take_varint

BLOCK, BLOCK_HEADER = 65536, 24  # Every block of a file starts with bytes that belong to no chunk.
# The hash of the rest; the data's size and hash; the type and the record count; the decoded size.
CHUNK_HEADER = struct.Struct("<5Q")
SIMPLE = ord("r")
VARINT_SLACK = 8

SOUND, BAD_HEADER, CUT_SHORT, BAD_DATA, NOT_SIMPLE, MALFORMED = range(6)
# The columns of `unwrap_chunks`' table. A section has three: its start, size and decoded size.
VERDICT, TYPE, RECORDS, CODEC, SIZES, VALUES, COLUMNS = 0, 1, 2, 3, 4, 7, 10


def unwrap_chunks(
    buffer: Bytes, starts: Ints, sizes: Ints, offsets: Ints, verify: bool, table: Ints
) -> None:
    """Check the chunk at the front of each range, and describe it in a row of the zeroed `table`.

    `offsets` says where each range lay in its file. Block headers are removed in place, so the
    ranges must not overlap. A chunk's header is always checked; its data, if `verify`.
    """
    view = view_of(buffer)
    ranges = zip(starts.tolist(), sizes.tolist(), offsets.tolist(), strict=True)
    for row, (start, size, offset) in zip(table, ranges, strict=True):
        end = _close_up(view, start, size, offset)
        row[VERDICT] = _describe(view, start, end, verify, row)


def read_varints(data: Buffer, out: Ints) -> int:
    """How many varints `data` consists of, or -1. `out` has room for len(data) + VARINT_SLACK."""
    view, at, values = view_of(data), 0, []
    try:
        while at < len(view):
            value, at = take_varint(view, at, len(view))
            values.append(value)
    except MalformedError:
        return -1
    out.view(np.uint64)[: len(values)] = values
    return len(values)


def _close_up(view: memoryview, start: int, size: int, offset: int) -> int:
    """Returns where the range ends without its block headers."""
    done, end = 0, start
    while done < size:
        in_block = (offset + done) % BLOCK
        step = min(size - done, (BLOCK_HEADER if in_block < BLOCK_HEADER else BLOCK) - in_block)
        if in_block >= BLOCK_HEADER:
            view[end : end + step] = view[start + done : start + done + step]
            end += step
        done += step
    return end


def _hash(view: memoryview, start: int, size: int) -> int:
    out = np.zeros(1, np.uint64)
    hash_ranges(view, np.array([start]), np.array([size]), out)
    return int(out[0])


def _describe(view: memoryview, at: int, end: int, verify: bool, row: Ints) -> int:
    if end - at < CHUNK_HEADER.size:
        return CUT_SHORT
    header_hash, size, data_hash, type_and_count, decoded = CHUNK_HEADER.unpack_from(view, at)
    if _hash(view, at + 8, CHUNK_HEADER.size - 8) != header_hash:
        return BAD_HEADER
    at += CHUNK_HEADER.size
    if size > end - at:
        return CUT_SHORT
    if verify and _hash(view, at, size) != data_hash:
        return BAD_DATA
    row[RECORDS], row[TYPE] = divmod(type_and_count, 256)
    if row[TYPE] != SIMPLE:
        row[VALUES : VALUES + 2] = at, size
        return NOT_SIMPLE
    try:
        codec, sizes, values = _sections(view, at, at + size)
    except MalformedError:
        return MALFORMED
    if values[2] != decoded:
        return MALFORMED
    row[CODEC:] = codec, *sizes, *values
    return SOUND


def _sections(view: memoryview, at: int, end: int) -> tuple[int, list[int], list[int]]:
    if at == end:
        raise MalformedError
    codec = view[at]
    size, at = take_varint(view, at + 1, end)
    if size > end - at:
        raise MalformedError
    return codec, _section(view, at, at + size, codec), _section(view, at + size, end, codec)


def _section(view: memoryview, at: int, end: int, codec: int) -> list[int]:
    decoded, at = take_varint(view, at, end) if codec else (end - at, at)
    if decoded >= 2**63:
        raise MalformedError
    return [at, end - at, decoded]
