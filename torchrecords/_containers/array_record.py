"""ArrayRecord files: which chunk holds a record, and which chunks are sound."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._codecs.compression import AUTO, PLAIN, has_strong_magic, magic_of
from .._errors import CorruptRecordError, RowError, printable
from .._kernels import hash_ranges
from .._kernels.arrays import Array, Buffer, Bytes, Ints, runs_of
from .._kernels.chunks import BLOCK, BLOCK_HEADER, CHUNK_HEADER
from .._kernels.frames import stated_length
from .._storage.base import Storage, StoredFile
from .base import Contents, Format
from .footer import Footer, read_footer
from .foreign import RIEGELI_MAGIC, is_no_shard, looks_like
from .records import Records
from .riegeli import CODEC_NAMES, MAX_CHUNK, TRANSPOSED, Chunks
from .tfrecord import TFRecordFormat

_SIGNATURE = CHUNK_HEADER.pack(0xA9E187923CC2BA91, 0, 0x72C3B1E9C0139FE1, ord("s"), 0)
_CHECKED_AT_ONCE = 16 << 20


@dataclass(frozen=True)
class Directory:
    """A file's chunks. Each holds `group` records, but for the last."""

    entries: Ints  # Each chunk's offset and decoded size in turn, then where the chunks end, and 0.
    group: int
    records: int
    decoded_bytes: int
    codec: str | None = None
    # What was left out: each damaged chunk's start and end, or why the whole file was.
    damage: list[list[int]] = field(default_factory=list)
    fault: str = ""


class ChunkPlaces(NamedTuple):
    """For each of some records, the chunk that holds it."""

    offsets: Ints
    decoded_sizes: Ints
    counts: Ints
    rows: Ints  # The record's number in the chunk.


@dataclass(frozen=True)
class ArrayRecordFormat(Format):
    """A record's extent is its whole chunk, as stored. `ArrayRecords` decodes those."""

    skip_damage: bool = False

    framed = True

    def compression_of(self, file: StoredFile, asked: str) -> str:
        if asked not in (AUTO, PLAIN):
            raise ValueError(
                "ArrayRecord files name their own codec: leave the compression 'auto'."
            )
        return PLAIN

    def index_kind(self, compression: str) -> None:
        return None

    def is_stray(self, name: str, head: bytes) -> bool:
        return not head or is_no_shard(name, head)

    def contents(self, plain: Storage, head: bytes, listed: Contents) -> Contents:
        try:
            footer = _footer_of(plain, head)
        except CorruptRecordError as error:
            if not self.skip_damage:
                raise
            fault = str(error).removeprefix(f"{printable(plain.name)}: ")
            return Contents(0, Directory(np.zeros(2, np.int64), 1, 0, 0, fault=fault))
        _require_supported(plain.name, footer)
        sound = np.ones(len(footer.counts), bool)
        if self.skip_damage:
            sound[list(_damaged_chunks(plain, footer))] = False
        directory = _directory(footer, sound)
        return Contents(directory.records, directory)

    def extents(
        self, directories: list[Directory], which: Ints, numbers: Ints
    ) -> tuple[Ints, Ints]:
        groups = np.array([directory.group for directory in directories])[which]
        offsets, _, ends, _ = _entries(directories, which, numbers // groups)
        return offsets, ends - offsets

    def unwrap(self, buffer: Bytes, starts: Ints, sizes: Ints) -> Records:
        return Records(buffer, starts, sizes)

    def mean_record(self, size: int, count: int) -> float:
        return size / max(1, count)

    def layout(self) -> dict[str, Any]:
        return {}

    def salvaging(self) -> Format:
        return replace(self, skip_damage=True)


def detected(format: Format, head: bytes) -> Format:
    """For callers that were not told which of the two formats with framing a file has."""
    if isinstance(format, TFRecordFormat) and _is_riegeli(head):
        return ArrayRecordFormat(format.skip_damage)
    return format


def find_chunks(directories: list[Directory], which: Ints, numbers: Ints) -> ChunkPlaces:
    groups, records = np.array([(d.group, d.records) for d in directories]).take(which, axis=0).T
    chunks, rows = np.divmod(numbers, groups)
    offsets, decoded, _, _ = _entries(directories, which, chunks)
    return ChunkPlaces(offsets, decoded, np.minimum(groups, records - numbers + rows), rows)


def _entries(directories: list[Directory], which: Ints, chunks: Ints) -> Ints:
    """[4, chunks]: the offset and decoded size of each, and of the one after it."""
    if len(directories) == 1:
        return directories[0].entries.take(2 * chunks + np.arange(4)[:, None])
    sources: list[Buffer] = [directory.entries.view(np.uint8) for directory in directories]
    copied = Records.gathered(sources, which, 16 * chunks, np.full_like(chunks, 32))
    return copied.buffer.view(np.int64).reshape(-1, 4).T.copy()


def damaged_markers(file: Storage) -> Iterator[list[int]]:
    """The start and end of each that is damaged: the signature, and the blocks' headers.

    They serve a reader that has no footer to go by, so only a check of every byte looks at them.
    """
    if file.read(BLOCK_HEADER, len(_SIGNATURE)) != _SIGNATURE:
        yield [BLOCK_HEADER, BLOCK_HEADER + len(_SIGNATURE)]
    for first in range(0, file.size, _CHECKED_AT_ONCE):
        words = np.frombuffer(file.read(first, _CHECKED_AT_ONCE), "<u8")
        starts = np.arange(0, words.nbytes, BLOCK)
        hashes = np.empty(len(starts), np.uint64)
        hash_ranges(
            words.view(np.uint8), starts + 8, np.full_like(starts, BLOCK_HEADER - 8), hashes
        )
        for start in starts[hashes != words[starts // 8]].tolist():
            yield [first + start, first + start + BLOCK_HEADER]


def _is_riegeli(head: bytes) -> bool:
    """One damaged byte leaves either the first block's header or the signature."""
    return head.startswith(RIEGELI_MAGIC) or head[BLOCK_HEADER:].startswith(_SIGNATURE)


def _footer_of(file: Storage, head: bytes) -> Footer:
    head = head or file.read(0, 512)
    if _is_riegeli(head):
        return read_footer(file)
    if stated_length(head) is not None:
        what = "It looks like TFRecord: read it with TFRecordDataset."
    elif has_strong_magic(head):
        what = f"It looks {magic_of(head)}-compressed: decompress it, or try TFRecordDataset."
    elif foreign := looks_like(file.name, head):
        what = f"It looks like {foreign}."
    else:
        what = "Check the path, or copy it again." if head else "It is empty: copy it again."
    raise CorruptRecordError(f"this is not an ArrayRecord file. {what}", file.name, 0, 0)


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


def _directory(footer: Footer, sound: Array) -> Directory:
    edges = np.append(footer.offsets, footer.offset)
    entries = np.stack([edges, np.append(footer.decoded_sizes, 0)], axis=1)
    return Directory(
        entries[np.append(sound, True)].ravel(),
        group=int(footer.counts[:1].max(initial=1)),
        records=int(footer.counts[sound].sum()),
        decoded_bytes=int(footer.decoded_sizes[sound].sum()),
        codec=CODEC_NAMES.get(footer.codec),
        damage=np.stack([edges[:-1], edges[1:]], axis=1)[~sound].tolist(),
    )


def _damaged_chunks(file: Storage, footer: Footer) -> Iterator[int]:
    """The numbers of those that fail a hash or do not decode."""
    edges = np.append(footer.offsets, footer.offset)
    weights = np.cumsum(np.diff(edges) + footer.decoded_sizes)
    for first, stop in pairwise(runs_of(weights // _CHECKED_AT_ONCE).tolist()):
        offsets, start = edges[first:stop], int(edges[first])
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
