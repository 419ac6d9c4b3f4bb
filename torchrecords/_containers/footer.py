"""The end of an ArrayRecord file, which lists its chunks. So the file is its own index."""

from typing import NamedTuple

import numpy as np

from .._errors import CorruptRecordError, RowError
from .._kernels import chunks as kernel
from .._kernels.arrays import Ints
from .._kernels.chunks import BLOCK, BLOCK_HEADER, CHUNK_HEADER
from .._kernels.wire import VARINT, MalformedError, Span, fields, submessages, take_varint
from .._storage import Storage
from .records import Records
from .riegeli import MAX_CHUNK, Chunks, varints

_VERSION, _POSTSCRIPT_MAGIC = 1, 0x71930E704FDAE05E
_POSTSCRIPT_BYTES = 256
FIRST_CHUNK = BLOCK_HEADER + CHUNK_HEADER.size  # Where the signature, a chunk with no data, ends.
_ENTRY_TAGS = [8, 16, 24]  # Of a chunk's offset, decoded size and record count.
_LONGEST_ENTRY, _LONGEST_OPTIONS = 33, 1 << 16
_NO_ENDING = (
    "the ending that lists its chunks is missing or damaged. If the file is truncated, copy it "
    "again; if its writer was not closed, write it again. Plain Riegeli files, which have no such "
    "ending, are not supported."
)


class Footer(NamedTuple):
    offset: int  # Its own, which is where the chunks end.
    options: str  # The writer's.
    codec: int
    offsets: Ints  # [chunks]
    decoded_sizes: Ints  # [chunks]
    counts: Ints  # [chunks]


def read_footer(file: Storage) -> Footer:
    """Every size in it has passed its hash, and fits the file."""
    last_block = file.size - BLOCK
    try:
        if last_block < BLOCK or file.size % BLOCK:
            raise ValueError("the file does not end with a whole block")
        offset = _footer_offset(read_chunk(file, last_block, _POSTSCRIPT_BYTES))
    except (ValueError, RowError):
        raise CorruptRecordError(_NO_ENDING, file.name, offset=max(0, last_block)) from None
    try:
        if not FIRST_CHUNK <= offset < last_block or last_block - offset > MAX_CHUNK:
            raise ValueError("it is out of place")
        chunk = read_chunk(file, offset, last_block - offset)
        _require_reasonable(chunk, offset, last_block)
        return _parse(chunk, offset)
    except (ValueError, RowError) as error:
        fault = getattr(error, "fault", None) or str(error) or "it is malformed"
        problem = f"its footer, the list of its chunks, is damaged: {fault}. Copy the file again."
        raise CorruptRecordError(problem, file.name, offset=min(offset, last_block)) from None


def read_chunk(file: Storage, offset: int, size: int) -> Chunks:
    return Chunks.unwrap(Records.of([file.read(offset, size)]), np.array([offset]))


def _footer_offset(postscript: Chunks) -> int:
    postscript.require_sound()
    if postscript.counts[0] != 3 or postscript.decoded_sizes[0] > _POSTSCRIPT_BYTES:
        raise ValueError("this is another chunk")
    first = memoryview(postscript.records().payloads()[0])
    numbers = _numbers(first, (0, len(first)))
    if numbers.get(2) != _POSTSCRIPT_MAGIC:
        raise ValueError("this is another chunk")
    return numbers.get(1, 0)


def _require_reasonable(footer: Chunks, offset: int, last_block: int) -> None:
    footer.require_sound()
    count, decoded = int(footer.counts[0]), int(footer.decoded_sizes[0])
    if not 0 < count <= offset // CHUNK_HEADER.size + 1:
        raise ValueError(f"it claims {count - 1:,} chunks")
    if decoded > min(MAX_CHUNK, _LONGEST_OPTIONS + _LONGEST_ENTRY * count):
        raise ValueError(f"it claims {decoded:,} bytes")
    # Only padding follows it. Of two joined files, the second's ending may fit the first's footer.
    size = max(count, int(footer.table[0, kernel.VALUES : kernel.VALUES + 2].sum()))
    if last_block - offset >= size + (size // (BLOCK - BLOCK_HEADER)) * BLOCK_HEADER + 2 * BLOCK:
        raise ValueError("more follows it, as if files had been joined")


def _parse(footer: Chunks, offset: int) -> Footer:
    records = footer.records()
    start, size = int(records.starts[0]), int(records.sizes[0])
    first = records.buffer[start : start + size].data
    about = (submessages(first, (0, size), 1) or [(0, 0)])[-1]
    numbers = _numbers(first, about)
    if numbers.get(1) != _VERSION:
        raise ValueError(f"it has version {numbers.get(1)}, and this release reads {_VERSION}")
    options = b"".join(first[begin:end] for begin, end in submessages(first, about, 4))
    entries = varints(records.buffer[start + size : start + int(records.sizes.sum())])
    entries = entries.reshape(len(records) - 1, 2 * len(_ENTRY_TAGS))
    if (entries[:, ::2] != _ENTRY_TAGS).any() or (entries < 0).any():
        raise MalformedError
    offsets, decoded_sizes, counts = entries[:, 1::2].T.copy()
    # Riegeli gives every chunk at least a byte for each of its records.
    rooms = np.diff(offsets, append=offset)
    if (rooms < np.maximum(counts, CHUNK_HEADER.size)).any() or (offsets < FIRST_CHUNK).any():
        raise ValueError("its chunks overlap")
    if (numbers.get(2, 0), numbers.get(3, 0)) != (len(counts), counts.sum()):
        raise ValueError("its totals are wrong")
    # Google's reader finds a record by division too.
    if not counts.all() or (counts[:-1] != counts[:1]).any() or (counts[-1:] > counts[:1]).any():
        raise ValueError("its chunks hold unequal numbers of records")
    codec = int(footer.table[0, kernel.CODEC])
    return Footer(offset, options.decode(errors="replace"), codec, offsets, decoded_sizes, counts)


def _numbers(data: memoryview, message: Span) -> dict[int, int]:
    return {
        number: take_varint(data, *span)[0]
        for number, wire_type, span in fields(data, message)
        if wire_type == VARINT
    }
