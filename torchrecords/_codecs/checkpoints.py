"""One pass over a compressed file, noting where inflation can start again."""

import struct
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import IO

from .._kernels import BlockInflater
from .._kernels.crc import crc32c
from .._kernels.inflater import MID_BLOCK, STREAM_END
from .._storage import Storage
from .compression import MAGIC_BYTES, Codec, Deflate, magic_of
from .cursor import START, Checkpoint, DeflateCursor, open_cursor

PAGE = 64 << 10  # Plain bytes under one CRC. Part of the index format.
SPACING = 512 << 10  # Plain bytes between checkpoints, each of which stores up to _HISTORY.
_HISTORY = 32 << 10

CUT_SHORT = "ends too soon"

Sections = Mapping[str, IO[bytes]]


class CheckpointLog:
    """Writes the three index sections of a compressed file as its plain bytes go by."""

    def __init__(self, sections: Sections) -> None:
        self._points, self._histories = sections["checkpoints"], sections["histories"]
        self._crcs = sections["page_crcs"]
        self.size = self._crc = 0
        self.mark(START)

    @property
    def due(self) -> bool:
        return self.size - self._marked >= SPACING

    def add(self, plain: bytes) -> None:
        rest = memoryview(plain)
        while rest:
            piece = rest[: PAGE - self.size % PAGE]
            self._crc = crc32c(piece, self._crc)
            self.size += len(piece)
            rest = rest[len(piece) :]
            if self.size % PAGE == 0:
                self._end_page()

    def mark(self, point: Checkpoint) -> None:
        if point.history:
            self._histories.write(zlib.compress(point.history, 1))
        self._points.write(
            struct.pack("<4q", point.plain, point.stored, point.bits, self._histories.tell())
        )
        self._marked = point.plain

    def close(self) -> None:
        if self.size % PAGE:
            self._end_page()

    def _end_page(self) -> None:
        self._crcs.write(struct.pack("<I", self._crc))
        self._crc = 0


class InflateScan:
    """A compressed file's plain bytes, for reads that never go back.

    Damage ends the bytes early and sets `fault`. `size` counts the bytes inflated so far.
    """

    def __init__(
        self, file: Storage, codec: Codec, sections: Sections, end: int | None = None
    ) -> None:
        self.name = file.name
        self.remote = False  # The cursor makes its own reads long.
        self.fault: str | None = None
        self.invalid_after: int | None = None  # A compressed offset, if the data is not just cut.
        self._file, self._codec = file, codec
        self._cursor = open_cursor(file, codec, START, BlockInflater)
        self._cursor.end = file.size if end is None else end
        self._log = CheckpointLog(sections)
        self._history = self._pending = b""  # Both end at `size`.
        self._ended = False

    @property
    def size(self) -> int:
        return self._log.size

    def read(self, offset: int, size: int) -> bytes:
        pieces = [self._pending]
        while self.size < offset + size and not self._ended:
            if self.size <= offset:
                pieces.clear()
            pieces.append(self._step())
        data = b"".join(pieces)
        self._pending = data[max(0, len(data) - (self.size - offset)) :]
        return self._pending[:size]

    def finish(self) -> None:
        while not self._ended:
            self._step()
        self._log.close()

    def _step(self) -> bytes:
        cursor = self._cursor
        try:
            plain = cursor.step(4 * PAGE)
        except ValueError as error:
            self.invalid_after = cursor.stored
            return self._stop(f"is damaged after compressed byte {cursor.stored:,} ({error})")
        if plain is None:
            return self._stop(None if cursor.state == STREAM_END else CUT_SHORT)
        self._log.add(plain)
        self._history = (self._history + plain[-_HISTORY:])[-_HISTORY:]
        if self._log.due and cursor.state != MID_BLOCK:
            history = b"" if cursor.state == STREAM_END else self._history
            self._log.mark(Checkpoint(cursor.plain, cursor.stored, cursor.state, history))
        return plain

    def _stop(self, how: str | None) -> bytes:
        self._ended = True
        name, start = self._codec.name, self._cursor.stream_start
        if how and start and _is_zeros_from(self._file, start):
            self.invalid_after = None  # Tapes and block devices pad a file so.
        elif how and start and magic_of(self._file.read(start, MAGIC_BYTES)) != name:
            self.fault = f"{self._file.size - start:,} stray bytes follow the {name} data"
        elif how:
            self.fault = f"the {name} stream {how}"
        return b""


def _is_zeros_from(file: Storage, start: int) -> bool:
    pieces = (file.read(offset, 16 * PAGE) for offset in range(start, file.size, 16 * PAGE))
    return all(piece.count(0) == len(piece) for piece in pieces)


def sound_prefix(file: Storage, codec: Deflate, known_sound: int) -> int:
    """How many compressed bytes inflate without an error, given that `known_sound` do."""
    cursor = DeflateCursor(file, codec)
    with suppress(ValueError):
        for cursor.end in range(known_sound, file.size + 1):
            while cursor.step(4 * PAGE) is not None:
                pass
    return cursor.end - 1
