"""Large records in local TFRecord files, read so that a `bytes` value is copied only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from .._containers.base import Format
from .._containers.records import Records
from .._containers.tfrecord import TFRecordFormat
from .._kernels import read_large_frames, split_bytes
from .._kernels.arrays import Allocator, Bytes, Ints
from .._kernels.frames import FRAMING, HEADER
from .._kernels.large import LARGE
from .._storage.access import gather
from .._storage.base import Ranges, Storage
from .._storage.local import LocalFile, open_some, table_of


@dataclass(frozen=True)
class HollowRecords(Records):
    """The buffer holds nothing where a large value would be. Those are in `values`, by start."""

    values: dict[int, bytes]

    def payloads(self) -> list[bytes]:
        return bytes_in(self, self.starts, self.sizes)

    def taken(self, rows: Ints) -> Records:
        return self._filled().taken(rows)

    def joined(self) -> Bytes:
        return self._filled().joined()

    def _filled(self) -> Records:
        for start, value in self.values.items():
            self.buffer[start : start + len(value)] = np.frombuffer(value, np.uint8)
        return Records(self.buffer, self.starts, self.sizes)


def bytes_in(records: Records, starts: Ints, sizes: Ints) -> list[bytes]:
    """Some whole values in the records' buffer."""
    if not isinstance(records, HollowRecords):
        return split_bytes(records.buffer, starts, sizes)
    apart = list(map(records.values.get, starts.tolist()))
    if None not in apart:
        return cast(list[bytes], apart)
    is_inside = np.array([value is None for value in apart])
    inside = split_bytes(records.buffer, starts, sizes * is_inside)
    return [value or other for value, other in zip(apart, inside, strict=True)]


def read_records(
    storages: Sequence[Storage],
    format: Format,
    ranges: Ranges,
    targets: Ints,
    sizes: Ints,
    allocate: Allocator,
    path: bytes | None,
) -> Records:
    """`targets` and `sizes` are the ranges', as the records were asked for. With a `path`, as
    `read_large_frames` takes it, large ones may come hollow.
    """
    out = allocate(int(targets[-1] + sizes[-1]))
    if path is not None and len(out) >= 2 * LARGE * len(sizes):
        values = _read_large(storages, format, ranges, out, path)
        if values is not None:
            return HollowRecords(out, targets + HEADER.size, sizes - FRAMING, values)
    return format.unwrap(gather(storages, ranges, lambda size: out), targets, sizes)


def _read_large(
    storages: Sequence[Storage], format: Format, frames: Ranges, out: Bytes, path: bytes
) -> dict[int, bytes] | None:
    if not isinstance(format, TFRecordFormat) or set(map(type, storages)) != {LocalFile}:
        return None
    files = cast(Sequence[LocalFile], storages)
    held = open_some(files, 0)
    if len(held) < len(files):
        return None
    return read_large_frames(table_of(files, held), *frames, out, path, format.verify)
