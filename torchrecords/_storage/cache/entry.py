"""What is cached of one version of one file: a table, and after it the blocks that have come.

The table has a row for each block, with where it lies and its CRC. A row is written after its
block, so readers need no lock: what is unfinished or damaged is a miss.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from ... import _platform
from ..._kernels.crc import crc32c
from ..base import Reader
from ..location import Location

BLOCK = 64 << 10

_ROW = struct.Struct("<QI4x")  # The offset is 0 until the block is there.


class Entry:
    """It holds `size` bytes that come from `source`, once it is complete."""

    def __init__(self, path: str, bucket: int, size: int, source: Location) -> None:
        self.path, self.bucket, self.size, self.source = path, bucket, size, source
        self.blocks = -(-size // BLOCK)
        self.table_bytes = self.blocks * _ROW.size
        # The checksums cover the name and the number, so that no block can pass for another.
        self._seed = crc32c(os.path.basename(path).encode())

    def get(self, numbers: range) -> list[bytes | None]:
        with suppress(OSError), self._opened() as descriptor:
            return self.checked(numbers, partial(_read, descriptor))
        return [None] * len(numbers)

    def checked(self, numbers: range, read: Reader) -> list[bytes | None]:
        """The blocks, as `read` gives the entry's file. None for one that is missing or damaged."""
        blocks: list[bytes | None] = []
        for number, (offset, crc) in zip(numbers, self._rows(numbers, read), strict=True):
            block = read(offset, self.size_of(number)) if 0 < offset < 1 << 62 else None
            blocks.append(block if block and self._crc(number, block) == crc else None)
        return blocks

    def offsets(self, numbers: range) -> list[int]:
        """Where the table says that each block lies, or 0 if the file does not have it."""
        with suppress(OSError), self._opened() as descriptor:
            end, rows = (
                os.fstat(descriptor).st_size,
                self._rows(numbers, partial(_read, descriptor)),
            )
            return [
                offset if offset + self.size_of(number) <= end else 0
                for number, (offset, _) in zip(numbers, rows, strict=True)
            ]
        return [0] * len(numbers)

    def size_of(self, number: int) -> int:
        return min(BLOCK, self.size - number * BLOCK)

    def offset_in_order(self, number: int) -> int:
        """Where a block lies if all of them are in the order of their source."""
        return self.table_bytes + number * BLOCK

    def write(self, first: int, data: bytes, at: int) -> None:
        """Store consecutive blocks from the offset `at` on. The caller holds the ledger."""
        view, starts = memoryview(data), range(0, len(data), BLOCK)
        rows = [
            _ROW.pack(at + start, self._crc(number, view[start : start + BLOCK]))
            for number, start in enumerate(starts, first)
        ]
        with open(self.path, "rb+") as file:
            for offset, part in ((at, data), (first * _ROW.size, b"".join(rows))):
                file.seek(offset)
                file.write(part)

    def _rows(self, numbers: range, read: Reader) -> list[tuple[int, int]]:
        size = len(numbers) * _ROW.size
        return list(_ROW.iter_unpack(read(numbers.start * _ROW.size, size).ljust(size, b"\0")))

    def _crc(self, number: int, block: bytes | memoryview) -> int:
        return crc32c(block, (self._seed + number) & 0xFFFFFFFF)

    @contextmanager
    def _opened(self) -> Iterator[int]:
        descriptor = _platform.open_for_reading(self.path)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def _read(descriptor: int, offset: int, size: int) -> bytes:
    return _platform.read_at(descriptor, size, offset)
