"""TFRecord files: recognising them, scanning them for offsets, and checking what is read."""

from dataclasses import dataclass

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
from .._kernels.arrays import Bytes, Ints
from .._kernels.crc import crc32c, mask
from .._kernels.frames import FOOTER, FRAMING, HEADER, MAX_RECORD, stated_length
from .._storage import StoredFile
from .base import remedy
from .foreign import foreign_format, looks_like
from .records import Records
from .salvage import salvage
from .scanned import Findings, Scannable, ScannedContainer

INDEX_KIND = "index"
TEXT_INDEX_SUFFIXES = (".idx", ".index", ".tfindex", ".tfidx")

_CHUNK, _REMOTE_CHUNK = 256 << 10, 8 << 20


@dataclass(frozen=True)
class TFRecordContainer(ScannedContainer):
    verify: bool = True

    name, dataset = "TFRecord", "TFRecordDataset"
    schema = "torchrecords._schemas.example_schema:ExampleSchema"
    suffixes = (".tfrecord", ".tfrecords", ".tfrec", ".tfr", ".record", ".snapshot")
    companions = (".json", ".labels.txt", *TEXT_INDEX_SUFFIXES)
    self_checking = True
    least_record_bytes = FRAMING

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        return stated_length(head) is not None

    def compression_of(self, file: StoredFile, asked: str) -> str:
        # Length CRC first: a plain file whose first record has 35,615 bytes starts as gzip does.
        framed = stated_length(file.head) is not None
        found = PLAIN if framed else _compression(file, asked)
        if accepts(asked, found) or (not file.size and writes_no_header(asked)):
            return found
        if not framed and not found and (what := foreign_format(file.name, file.head)):
            raise CorruptRecordError(f"the file looks like {what}.", file.name, 0, 0)
        raise misnamed(file.name, asked, found, file.size)

    def index_kind(self, compression: str) -> str:
        return f"checked.{INDEX_KIND}" if self.skip_damage else INDEX_KIND

    def scan(self, plain: Scannable, found: Findings) -> None:
        (salvage if self.skip_damage else _walk_headers)(plain, found)

    def boundaries_in(self, data: bytes) -> Ints | None:
        starts = np.empty(len(data) // FRAMING + 1, np.int64)
        count, end = walk_frames(data, starts)
        if self.skip_damage or end != len(data):
            return None
        starts[count] = end
        return starts[: count + 1]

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


def frame(payload: bytes) -> bytes:
    header = HEADER.pack(len(payload), mask(crc32c(len(payload).to_bytes(8, "little"))))
    return b"".join((header, payload, FOOTER.pack(mask(crc32c(payload)))))


def _walk_headers(plain: Scannable, found: Findings) -> None:
    """Follow the lengths. Payloads are left to be checked when they are read."""
    longest = chunk = _REMOTE_CHUNK if plain.remote else _CHUNK
    starts = np.empty(longest // FRAMING + 1, np.int64)
    position, data = 0, plain.read(0, chunk)
    while True:
        count, stop = walk_frames(data, starts)
        if not count:
            break
        edges = np.append(starts[:count], stop) + position
        # Between large records, reading the headers alone is faster.
        chunk = HEADER.size if stop > count * longest // 8 else longest
        position += stop
        data = plain.read(position, chunk)
        if position > plain.size:
            found.records(edges[:-2], edges[1:-1])
            last = int(edges[-2])
            needs = f"it needs {position - last:,} bytes but the file ends after"
            found.damage(last, plain.size, f"{needs} {plain.size - last:,}. {remedy('truncated')}")
        found.records(edges[:-1], edges[1:])
    if data:
        problem = _describe_bad_header(plain.name, plain.read(position, 512), position)
        found.damage(position, plain.size, problem)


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
