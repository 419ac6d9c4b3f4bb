"""ArrayRecord files as one numbered sequence of records."""

import uuid
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from .._containers.array_record import (
    ArrayRecordFormat,
    ChunkPlaces,
    Directory,
    detected,
    find_chunks,
)
from .._containers.records import Place, Records
from .._containers.riegeli import Chunks
from .._errors import RowError
from .._kernels.arrays import Allocator, Buffer, Ints, distinct, new_buffer, offsets_of, runs_of
from .._storage.access import open_file
from .._storage.listing import Files
from .._storage.location import Location, StorageOptions
from .decoded import decoded_chunks
from .manifest import locate_shards
from .opening import Opener
from .source import ReadCost, RecordSource, SourceFile
from .table import RecordTable

_DECODED_AT_ONCE = 32 << 20
_FILES_SAMPLED = 8
_WASTE_WORTH_A_WARNING = 1 << 30


class ArrayRecords(RecordSource):
    """The table opens the files and reads a record's chunk as it is stored. This decodes it."""

    def __init__(self, table: RecordTable, verify: bool = True) -> None:
        self._table, self._verify = table, verify
        self._firsts = offsets_of(table.counts)
        self._token = uuid.uuid4().int  # Tells this source's decoded chunks from others'.
        self._decoded = self._used = 0  # Bytes of chunks with several records.
        self._warned = False

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return repr(self._table)

    @cached_property
    def cost(self) -> ReadCost:
        """From a few files, as a manifest leaves the others unopened."""
        filled = np.flatnonzero(self._table.counts)
        chosen = filled[:: -(-len(filled) // _FILES_SAMPLED) or 1].tolist()
        directories = self._directories(chosen)
        records = sum(directory.records for directory in directories)
        mean = sum(directory.decoded_bytes for directory in directories) / max(1, records)
        group = max((directory.group for directory in directories), default=1)
        grain = mean * group if group > 1 else 0
        return ReadCost(mean, group > 1, self._table.cost.remote, grain)

    def identity(self) -> str:
        return self._table.identity()

    def files(self) -> Sequence[SourceFile]:
        return self._table.files()

    def joined(self, exact: bool) -> SourceFile | None:
        return self._table.joined(exact)

    def locate(self, number: int) -> Place:
        """The offset is that of the record's chunk."""
        return self._table.locate(number)

    def sizes(self, numbers: Ints) -> Ints:
        """Exact where a chunk holds one record; else the mean of its chunk, rounded up."""
        if not len(numbers):
            return numbers
        places = self._find(numbers)
        return -(-places.decoded_sizes // places.counts)

    def read(self, numbers: Ints, allocate: Allocator = new_buffer) -> Records:
        if not len(numbers):
            return Records.of([])
        places = self._find(numbers)
        if places.counts.max() == 1:
            if allocate is new_buffer:
                return self._decode(numbers, places)
            offsets = offsets_of(places.decoded_sizes)
            buffer = allocate(int(offsets[-1]))  # Before decoding, as a stream may refuse so much.
            buffer[:] = self._decode(numbers, places).joined()
            return Records(buffer, offsets[:-1], places.decoded_sizes)
        order = np.argsort(numbers)
        which, starts, sizes = np.empty((3, len(numbers)), np.int64)
        buffers: list[Buffer] = []
        for asked, chunk in self._by_chunk(numbers, places, order):
            # A copy, as the records asked for may lie in more chunks than memory holds.
            taken = chunk.taken(places.rows[asked])
            which[asked], starts[asked], sizes[asked] = len(buffers), taken.starts, taken.sizes
            buffers.append(taken.buffer)
        self._note_use(int(sizes.sum()))
        return Records.gathered(buffers, which, starts, sizes, allocate)

    def _by_chunk(
        self, numbers: Ints, places: ChunkPlaces, order: Ints
    ) -> Iterator[tuple[Ints, Records]]:
        """Each chunk's records, and which of `numbers` lie in it."""
        firsts = numbers - places.rows
        missing = []
        for start, stop in pairwise(runs_of(firsts[order]).tolist()):
            asked = order[start:stop]
            chunk = decoded_chunks.get((self._token, int(firsts[asked[0]])))
            if chunk is None:
                missing.append(asked)
            else:
                yield asked, chunk
        leaders = np.array([asked[0] for asked in missing], np.int64)
        rounds = np.cumsum(places.decoded_sizes[leaders]) // _DECODED_AT_ONCE
        for start, stop in pairwise(runs_of(rounds).tolist()):
            some = leaders[start:stop]
            records = self._decode(numbers[some], ChunkPlaces(*(part[some] for part in places)))
            edges = offsets_of(places.counts[some]).tolist()
            for asked, (first, end) in zip(missing[start:stop], pairwise(edges), strict=True):
                chunk = records if len(some) == 1 else records.taken(np.arange(first, end))
                self._decoded += len(chunk.buffer)
                decoded_chunks.put((self._token, int(firsts[asked[0]])), chunk)
                yield asked, chunk

    def _decode(self, numbers: Ints, places: ChunkPlaces) -> Records:
        """All the records of these records' chunks."""
        chunks = Chunks.unwrap(self._table.read(numbers), places.offsets, self._verify)
        try:
            chunks.require_as_listed(places.counts, places.decoded_sizes)
            return chunks.records()
        except RowError as error:
            raise error.kind(error.problem, *self.locate(int(numbers[error.row]))) from None

    def _find(self, numbers: Ints) -> ChunkPlaces:
        files = self._firsts.searchsorted(numbers, "right") - 1
        used = distinct(files)
        directories = self._directories(used.tolist())
        return find_chunks(directories, used.searchsorted(files), numbers - self._firsts[files])

    def _directories(self, files: list[int]) -> list[Directory]:
        return [shard.directory for shard in self._table.shards(files)]

    def _note_use(self, size: int) -> None:
        self._used += size
        if not self._warned and self._decoded > _WASTE_WORTH_A_WARNING + 16 * self._used:
            self._warned = True
            warnings.warn(
                f"Reading {self!r} decodes far more than it uses, as its chunks hold many records. "
                'Faster: IterableRecordDataset(dataset, batch_size, shuffle="window") with a '
                "window_bytes of 32 chunks or more, or files written with group_size:1.",
                stacklevel=2,
            )


def detecting(opener: Opener, location: Location) -> Opener:
    """The opener, for ArrayRecord in place of TFRecord if that is what the file is."""
    if not opener.format.framed:
        return opener
    return replace(opener, format=detected(opener.format, open_file(location).head))


def records_of(table: RecordTable, opener: Opener) -> RecordSource:
    return ArrayRecords(table) if isinstance(opener.format, ArrayRecordFormat) else table


def open_detected(files: Files, opener: Opener, options: StorageOptions) -> RecordSource:
    """The records of `files`, as the public API takes them, in the first one's format."""
    locations = locate_shards(files, options, opener.format)
    opener = detecting(opener, locations[0])
    return records_of(RecordTable(locations, opener), opener)
