"""Reading records from the chunks of ArrayRecord files, each of which is decoded whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._errors import RowError
from .._kernels.arrays import Allocator, Buffer, Ints, distinct, new_buffer, offsets_of, runs_of
from .._timing import DECOMPRESSING, stage
from .base import Container
from .contents import OpenFile
from .decoded import Waste, decoded_chunks
from .ranges import read_extents
from .records import Records
from .request import Request
from .riegeli import Chunks

_DECODED_AT_ONCE = 32 << 20


@dataclass(frozen=True, eq=False)
class Directory:
    """A file's sound chunks. Each holds `group` records, but for the last."""

    entries: Ints  # Each chunk's offset and decoded size in turn, then where the chunks end, and 0.
    group: int
    records: int
    decoded_bytes: int
    codec: str | None = None


class ChunkPlaces(NamedTuple):
    """For each of some records, the chunk that holds it."""

    offsets: Ints
    decoded_sizes: Ints
    counts: Ints
    rows: Ints  # The record's number in the chunk.


def find_chunks(directories: list[Directory], which: Ints, numbers: Ints) -> ChunkPlaces:
    groups, records = np.array([(d.group, d.records) for d in directories]).take(which, axis=0).T
    chunks, rows = np.divmod(numbers, groups)
    offsets, decoded, _, _ = chunk_entries(directories, which, chunks)
    return ChunkPlaces(offsets, decoded, np.minimum(groups, records - numbers + rows), rows)


def chunk_entries(directories: list[Directory], which: Ints, chunks: Ints) -> Ints:
    """[4, chunks]: the offset and decoded size of each, and of the one after it."""
    if len(directories) == 1:
        return directories[0].entries.take(2 * chunks + np.arange(4)[:, None])
    sources: list[Buffer] = [directory.entries.view(np.uint8) for directory in directories]
    copied = Records.gathered(sources, which, 16 * chunks, np.full_like(chunks, 32))
    return copied.buffer.view(np.int64).reshape(-1, 4).T.copy()


class ChunkReading:
    """One request, whose records ascend. A row is a record's place in that order."""

    def __init__(
        self, container: Container, files: Sequence[OpenFile], request: Request, verify: bool
    ) -> None:
        self._container, self._files, self._request = container, files, request
        self._places = find_chunks([file.directory for file in files], request.which, request.local)
        self._verify = verify

    def records(self, allocate: Allocator, waste: Waste) -> Records:
        request, places = self._request, self._places
        if places.counts.max() == 1:
            return self._one_in_each_chunk(allocate)
        which, starts, sizes = np.empty((3, len(request.local)), np.int64)
        buffers: list[Buffer] = []
        for rows, chunk in self._chunks(waste):
            # A copy, as the records asked for may lie in more chunks than memory holds.
            taken = chunk.taken(places.rows[rows])
            which[rows], starts[rows], sizes[rows] = len(buffers), taken.starts, taken.sizes
            buffers.append(taken.buffer)
        waste.note_use(int(sizes.sum()), self._files[0].name)
        which, starts, sizes = map(request.as_asked, (which, starts, sizes))
        return Records.gathered(buffers, which, starts, sizes, allocate)

    def _one_in_each_chunk(self, allocate: Allocator) -> Records:
        places = ChunkPlaces(*map(self._request.as_asked, self._places))
        if allocate is new_buffer:
            return self._decode(self._files, self._request, places)
        offsets = offsets_of(places.decoded_sizes)
        buffer = allocate(int(offsets[-1]))  # Before decoding, as a stream may refuse so much.
        buffer[:] = self._decode(self._files, self._request, places).joined()
        return Records(buffer, offsets[:-1], places.decoded_sizes)

    def _chunks(self, waste: Waste) -> Iterator[tuple[slice, Records]]:
        """The rows that lie in each chunk, and all of that chunk's records."""
        which, places = self._request.which, self._places
        is_new = (np.diff(which) != 0) | (np.diff(places.offsets) != 0)
        missing = []
        for start, stop in pairwise([0, *(np.flatnonzero(is_new) + 1).tolist(), len(which)]):
            chunk = decoded_chunks.get(self._key(start))
            if chunk is None:
                missing.append(slice(start, stop))
            else:
                yield slice(start, stop), chunk
        leaders = np.array([rows.start for rows in missing], np.int64)
        rounds = np.cumsum(places.decoded_sizes[leaders]) // _DECODED_AT_ONCE
        for start, stop in pairwise(runs_of(rounds).tolist()):
            some = leaders[start:stop]
            records = self._decode_chunks_of(some)
            edges = offsets_of(places.counts[some]).tolist()
            for rows, (first, end) in zip(missing[start:stop], pairwise(edges), strict=True):
                chunk = records if len(some) == 1 else records.taken(np.arange(first, end))
                waste.decoded += len(chunk.buffer)
                size = chunk.buffer.nbytes + chunk.starts.nbytes + chunk.sizes.nbytes
                decoded_chunks.put(self._key(rows.start), chunk, size)
                yield rows, chunk

    def _key(self, row: int) -> tuple[Directory, int]:
        return self._files[self._request.which[row]].directory, int(self._places.offsets[row])

    def _decode_chunks_of(self, rows: Ints) -> Records:
        request, used = self._request, distinct(self._request.which[rows])
        files = [self._files[file] for file in used.tolist()]
        part = Request(used.tolist(), used.searchsorted(request.which[rows]), request.local[rows])
        try:
            return self._decode(files, part, ChunkPlaces(*(array[rows] for array in self._places)))
        except RowError as error:
            asked = request.as_read(np.arange(len(request.local)))
            raise error.at(asked[rows[error.row]]) from None

    def _decode(self, files: Sequence[OpenFile], request: Request, places: ChunkPlaces) -> Records:
        """All the records of the chunks that a request touches. `places` are in the order asked."""
        stored = read_extents(self._container, files, request, new_buffer)
        with stage(DECOMPRESSING):
            chunks = Chunks.unwrap(stored, places.offsets, self._verify)
            chunks.require_as_listed(places.counts, places.decoded_sizes)
            return chunks.records()
