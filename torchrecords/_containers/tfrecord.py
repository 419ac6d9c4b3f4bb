"""TFRecord files: recognising them, scanning them for offsets, and checking what is read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, NamedTuple, Protocol

import numpy as np

from .._codecs.compression import (
    AUTO,
    CODECS,
    PLAIN,
    accepts,
    block_codecs_fitting,
    has_strong_magic,
    magic_of,
    misnamed,
    named_codec,
    writes_no_header,
)
from .._codecs.cursor import first_bytes
from .._errors import CorruptRecordError, RowError, StaleIndexError
from .._kernels import seal_frames, walk_frames
from .._kernels.arrays import Buffer, Bytes, Ints
from .._kernels.crc import crc32c, mask
from .._kernels.frames import FOOTER, FRAMING, HEADER, MAX_RECORD, stated_length
from .._storage.base import Storage, StoredFile
from .base import CHECKED, RECORDS, Bounds, Contents, Format
from .foreign import foreign_format, is_no_shard, looks_like
from .records import Place, Records

_CHUNK, _REMOTE_CHUNK = 256 << 10, 8 << 20
_WORTH_A_CALL = 1000  # From this many records in each file, they are looked up file by file.


class Scannable(Protocol):
    remote: bool

    @property
    def size(self) -> int: ...

    def read(self, offset: int, size: int) -> bytes: ...


class ScanResult(NamedTuple):
    records: int  # Whole ones.
    offset: int  # Where they end.
    problem: str | None = None  # With what follows them.


@dataclass(frozen=True)
class TFRecordFormat(Format):
    verify: bool = True
    skip_damage: bool = False

    framed = True

    def compression_of(self, file: StoredFile, asked: str) -> str:
        # Length CRC first: a plain file whose first record has 35,615 bytes starts as gzip does.
        framed = stated_length(file.head) is not None
        found = PLAIN if framed else _compression(file, asked)
        if accepts(asked, found) or (not file.size and writes_no_header(asked)):
            return found
        if not framed and not found and (what := foreign_format(file.name, file.head)):
            raise CorruptRecordError(f"the file looks like {what}.", file.name, 0, 0)
        raise misnamed(file.name, asked, found, file.size)

    def is_stray(self, name: str, head: bytes) -> bool:
        return is_no_shard(name, head)

    def index_kind(self, compression: str) -> str:
        return CHECKED if self.skip_damage else RECORDS

    def contents(self, plain: Storage, head: bytes, listed: Contents) -> Contents:
        return listed

    def extents(self, directories: list[Bounds], which: Ints, numbers: Ints) -> tuple[Ints, Ints]:
        if len(directories) == 1:
            return _extents_in(directories[0], numbers)
        if len(numbers) > _WORTH_A_CALL * len(directories):
            pieces = np.split(numbers, which.searchsorted(np.arange(1, len(directories))))
            starts, sizes = zip(*map(_extents_in, directories, pieces), strict=True)
            return np.concatenate(starts), np.concatenate(sizes)
        arrays: list[Buffer] = [array for array, _ in directories]
        at = numbers * np.array([stride for _, stride in directories])[which]
        pairs = Records.gathered(arrays, which, at, np.full_like(at, 16)).buffer.view("<i8")
        return pairs[::2].copy(), pairs[1::2] - pairs[::2]

    def mean_record(self, size: int, count: int) -> float:
        return size / max(1, count)

    def layout(self) -> dict[str, int]:
        return {}

    def salvaging(self) -> Format:
        return replace(self, skip_damage=True)

    def unwrap(self, frames: Bytes, starts: Ints, sizes: Ints) -> Records:
        """Check back-to-back frames against the index and their CRCs, which this overwrites."""
        wrong = seal_frames(frames, sizes)
        if wrong >= 0:
            raise _misplaced(wrong, stated_length(frames[starts[wrong] :]))
        if self.verify and crc32c(frames):
            row = next(
                row
                for row, (start, size) in enumerate(zip(starts, sizes, strict=True))
                if crc32c(frames[start : start + size])
            )
            raise RowError(row, f"its CRC does not match. {remedy('damaged')}", CorruptRecordError)
        return Records(frames, starts + HEADER.size, sizes - FRAMING)


def _compression(file: StoredFile, asked: str) -> str:
    """Of a file that does not start with a record."""
    head = file.head
    # One plain file in 2,000 has a rare ZLIB header; a damaged one should not be called compressed.
    if has_strong_magic(head) or (magic_of(head) and head[4:8] != bytes(4)):
        return magic_of(head)
    if head == bytes(4):  # What Hadoop writes for no records, but also a plain file cut short.
        said = named_codec(file.name) if asked == AUTO else asked
        return next(
            (name for name in ("HADOOP_SNAPPY", "HADOOP_LZ4") if accepts(said, name)), PLAIN
        )
    fitting = block_codecs_fitting(head)
    for name in fitting:
        if stated_length(first_bytes(file, CODECS[name], HEADER.size)) is not None:
            return name
    return asked if asked in fitting else PLAIN  # Its first block is damaged.


def _extents_in(directory: Bounds, numbers: Ints) -> tuple[Ints, Ints]:
    array, stride = directory
    bounds, at = array.view("<i8"), numbers * (stride // 8)
    starts = bounds.take(at)
    return starts, bounds[1:].take(at) - starts


def _misplaced(row: int, length: int | None) -> RowError:
    if length is None:
        return RowError(
            row,
            f"its length is not the one that was indexed. {remedy('damaged')} If it was rewritten, "
            "run `torchrecords index --force`.",
            CorruptRecordError,
        )
    return RowError(
        row,
        f"it has {length:,} bytes, which is not what was indexed. The file was rewritten: run "
        "`torchrecords index --force` on it.",
        StaleIndexError,
    )


def remedy(state: str) -> str:
    return (
        f'The file is {state}: copy it again, or pass on_corrupt="skip" to use the sound records.'
    )


def frame(payload: bytes) -> bytes:
    header = HEADER.pack(len(payload), mask(crc32c(len(payload).to_bytes(8, "little"))))
    return b"".join((header, payload, FOOTER.pack(mask(crc32c(payload)))))


def scan(source: Scannable, offsets: IO[bytes], path: str = "") -> ScanResult:
    """Write the start of every record, and the end of the last. Payloads are not checked."""
    longest = chunk = _REMOTE_CHUNK if source.remote else _CHUNK
    starts = np.empty(longest // FRAMING + 1, np.int64)
    count = position = last = 0
    while True:
        data = source.read(position, chunk)
        found, stop = walk_frames(data, starts)
        if not found:
            break
        offsets.write((starts[:found] + position).astype("<i8", copy=False).tobytes())
        count, last, position = count + found, position + int(starts[found - 1]), position + stop
        # Between large records, reading the headers alone is faster.
        chunk = HEADER.size if stop > found * longest // 8 else longest
    offsets.write(position.to_bytes(8, "little"))
    if position > source.size:
        needs = f"it needs {position - last:,} bytes but the file ends after {source.size - last:,}"
        return ScanResult(count - 1, last, f"{needs}. {remedy('truncated')}")
    if not data:
        return ScanResult(count, position)
    problem = _describe_bad_header(path, source.read(position, 512), position)
    return ScanResult(count, position, problem)


def in_order(source: Scannable, path: str) -> Iterator[tuple[Place, bytes]]:
    """Checked records from the start on, with no index. For a look at the first few."""
    number = position = 0
    while header := source.read(position, 512):
        place, length = Place(path, number, position), stated_length(header)
        if length is None or length > MAX_RECORD:
            raise CorruptRecordError(_describe_bad_header(path, header, position), *place)
        framed = source.read(position, length + FRAMING)
        payload = framed[HEADER.size : -FOOTER.size]
        if frame(payload) != framed:
            state = "damaged" if len(framed) == length + FRAMING else "truncated"
            raise CorruptRecordError(f"its CRC does not match. {remedy(state)}", *place)
        yield place, payload
        number, position = number + 1, position + len(framed)


def _describe_bad_header(path: str, data: bytes, position: int) -> str:
    if length := stated_length(data):
        return f"it has {length:,} bytes, and the limit is {MAX_RECORD:,}. Write smaller records."
    if position == 0 and (what := looks_like(path, data)):
        return f"this is not a TFRecord file. It looks like {what}."
    if len(data) < HEADER.size:
        cut = f"the file ends {len(data)} bytes into a {HEADER.size}-byte header"
        return f"{cut}. {remedy('truncated or padded')}"
    mismatch = "its length does not match its CRC"
    if not any(data):
        return f"{mismatch}. {remedy('padded with zeros')}"
    if position:
        return f"{mismatch}. {remedy('damaged')}"
    unframed = "Records with no framing, as CIFAR's are, need FixedLengthRecordDataset."
    if block_codecs_fitting(data):
        return (
            "it starts as Snappy or LZ4 data does, but no record comes out. If it is such data, "
            f"copy it again. {unframed}"
        )
    return f"{mismatch}. {remedy('damaged or not a TFRecord file')} {unframed}"
