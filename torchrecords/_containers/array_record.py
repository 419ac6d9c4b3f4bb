"""ArrayRecord files: which chunk holds a record, and which chunks are sound."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from .._codecs.compression import has_strong_magic, magic_of
from .._errors import CorruptRecordError, RowError, without_path
from .._kernels import hash_ranges
from .._kernels.arrays import Allocator, Array, Ints, runs_of
from .._kernels.chunks import BLOCK, BLOCK_HEADER, CHUNK_HEADER
from .._storage import Storage
from .base import Container, ReadCost
from .chunk_reading import ChunkReading, Directory, chunk_entries, find_chunks
from .contents import Contents, Damage, Fault, FaultKind, OpenFile, Opening
from .decoded import Waste
from .footer import Footer, read_footer
from .foreign import RIEGELI_MAGIC, is_no_shard, looks_like
from .records import Records
from .request import Request
from .riegeli import CODEC_NAMES, MAX_CHUNK, TRANSPOSED, Chunks

_SIGNATURE = CHUNK_HEADER.pack(0xA9E187923CC2BA91, 0, 0x72C3B1E9C0139FE1, ord("s"), 0)
_CHECKED_AT_ONCE = 16 << 20


@dataclass(frozen=True)
class ArrayRecordContainer(Container):
    """A record's extent is its whole chunk, as stored."""

    verify: bool = True
    waste: Waste = field(
        default_factory=lambda: Waste("or files written with group_size:1"),
        compare=False,
        repr=False,
    )

    name, dataset = "ArrayRecord", "ArrayRecordDataset"
    schema = "torchrecords._schemas.example_schema:ExampleSchema"
    suffixes = (".array_record", ".arrayrecord")
    companions = (".json", ".labels.txt")
    compressible = False

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        """One damaged byte leaves either the first block's header or the signature."""
        return head.startswith(RIEGELI_MAGIC) or head[BLOCK_HEADER:].startswith(_SIGNATURE)

    def is_stray(self, name: str, head: bytes) -> bool:
        return not head or is_no_shard(name, head)

    def contents(self, file: Opening) -> Contents:
        plain, is_ours = file.plain, self.recognises(file.plain.name, file.head)
        try:
            if not is_ours:
                raise _not_array_record(plain.name, file.head)
            footer = read_footer(plain)
        except CorruptRecordError as error:
            if not self.skip_damage:
                raise
            fault = Fault(FaultKind.DAMAGED, without_path(error))
            return Contents(0, Directory(np.zeros(2, np.int64), 1, 0, 0), fault=fault)
        _require_supported(plain.name, footer)
        sound = np.ones(len(footer.counts), bool)
        if self.skip_damage:
            sound[list(_damaged_chunks(plain, footer, file.report))] = False
        return _contents(footer, sound)

    def other_damage(self, file: OpenFile) -> list[Damage]:
        return [] if file.contents.fault else list(_damaged_markers(file.storage))

    def extents(
        self, directories: list[Directory], which: Ints, numbers: Ints
    ) -> tuple[Ints, Ints]:
        groups = np.array([directory.group for directory in directories])[which]
        offsets, _, ends, _ = chunk_entries(directories, which, numbers // groups)
        return offsets, ends - offsets

    def edges(self, directory: Directory) -> Ints | None:
        return np.arange(0, directory.records, directory.group) if directory.group > 1 else None

    def read(self, files: Sequence[OpenFile], request: Request, allocate: Allocator) -> Records:
        return ChunkReading(self, files, request, self.verify).records(allocate, self.waste)

    def sizes(self, directories: list[Directory], which: Ints, numbers: Ints) -> Ints:
        """Exact where a chunk holds one record; else the mean of its chunk, rounded up."""
        places = find_chunks(directories, which, numbers)
        return -(-places.decoded_sizes // places.counts)

    def cost(
        self, plain_bytes: int, records: int, directories: Callable[[], list[Directory]]
    ) -> ReadCost:
        some = directories()
        mean = sum(d.decoded_bytes for d in some) / max(1, sum(d.records for d in some))
        group = max((directory.group for directory in some), default=1)
        return ReadCost(mean, group > 1, unit_bytes=mean * group if group > 1 else 0)

    def describe(self, directory: Directory) -> dict[str, Any]:
        return {
            "uncompressed_bytes": directory.decoded_bytes,
            "compression": directory.codec,
            "group_size": directory.group,
        }


def _damaged_markers(file: Storage) -> Iterator[Damage]:
    """Damage to the file's signature and to its blocks' headers.

    They serve a reader that has no footer to go by, so only a check of every byte looks at them.
    """
    if file.read(BLOCK_HEADER, len(_SIGNATURE)) != _SIGNATURE:
        yield Damage(BLOCK_HEADER, BLOCK_HEADER + len(_SIGNATURE))
    for first in range(0, file.size, _CHECKED_AT_ONCE):
        words = np.frombuffer(file.read(first, _CHECKED_AT_ONCE), "<u8")
        starts = np.arange(0, words.nbytes, BLOCK)
        hashes = np.empty(len(starts), np.uint64)
        hash_ranges(
            words.view(np.uint8), starts + 8, np.full_like(starts, BLOCK_HEADER - 8), hashes
        )
        for start in starts[hashes != words[starts // 8]].tolist():
            yield Damage(first + start, first + start + BLOCK_HEADER)


def _not_array_record(name: str, head: bytes) -> CorruptRecordError:
    if has_strong_magic(head):
        what = f"It looks {magic_of(head)}-compressed: decompress it, or try TFRecordDataset."
    elif foreign := looks_like(name, head):
        what = f"It looks like {foreign}."
    else:
        what = "Check the path, or copy it again." if head else "It is empty: copy it again."
    return CorruptRecordError(f"this is not an ArrayRecord file. {what}", name, 0, 0)


def _require_supported(path: str, footer: Footer) -> None:
    if "transpose:true" in footer.options:
        raise CorruptRecordError(TRANSPOSED, path, 0, 0)
    sizes = np.maximum(footer.decoded_sizes, np.diff(footer.offsets, append=footer.offset))
    if sizes.max(initial=0) > MAX_CHUNK:
        chunk = int(sizes.argmax())
        raise CorruptRecordError(
            f"its chunk has {sizes[chunk]:,} bytes, and the limit is {MAX_CHUNK:,}. Write the file "
            "with a smaller group_size.",
            path,
            chunk * int(footer.counts[0]),
            int(footer.offsets[chunk]),
        )


def _contents(footer: Footer, sound: Array) -> Contents:
    edges = np.append(footer.offsets, footer.offset)
    entries = np.stack([edges, np.append(footer.decoded_sizes, 0)], axis=1)
    directory = Directory(
        entries[np.append(sound, True)].ravel(),
        group=int(footer.counts[:1].max(initial=1)),
        records=int(footer.counts[sound].sum()),
        decoded_bytes=int(footer.decoded_sizes[sound].sum()),
        codec=CODEC_NAMES.get(footer.codec),
    )
    damaged = np.stack([edges[:-1], edges[1:]], axis=1)[~sound].tolist()
    return Contents(directory.records, directory, damage=[Damage(*pair) for pair in damaged])


def _damaged_chunks(
    file: Storage, footer: Footer, report: Callable[[float], None]
) -> Iterator[int]:
    """Indices of the chunks that fail a hash or do not decode."""
    edges = np.append(footer.offsets, footer.offset)
    weights = np.cumsum(np.diff(edges) + footer.decoded_sizes)
    for first, stop in pairwise(runs_of(weights // _CHECKED_AT_ONCE).tolist()):
        offsets, start = edges[first:stop], int(edges[first])
        report(start / file.size)
        data = np.frombuffer(bytearray(file.read(start, int(edges[stop]) - start)), np.uint8)
        stored = Records(data, offsets - start, np.diff(edges[first : stop + 1]))
        chunks = Chunks.unwrap(stored, offsets)
        counts, sizes = footer.counts[first:stop], footer.decoded_sizes[first:stop]
        if not _are_sound(chunks, counts, sizes):
            for row in range(stop - first):
                if not _are_sound(chunks.only(row), counts[row : row + 1], sizes[row : row + 1]):
                    yield first + row


def _are_sound(chunks: Chunks, counts: Ints, decoded_sizes: Ints) -> bool:
    try:
        chunks.require_as_listed(counts, decoded_sizes)
        chunks.records()
    except RowError:
        return False
    return True
