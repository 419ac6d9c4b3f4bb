"""Decoding forward through a compressed file: from any checkpoint, or from its start."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from .._kernels.arrays import view_of
from .._kernels.inflater import MID_BLOCK, STREAM_END, BlockInflater
from .._storage import Storage
from .._timing import READING, stage
from .compression import Codec, Deflate, Sequential
from .streams import Input

_FEED = 64 << 10  # zlib copies whatever input it leaves over, so it gets little at a time.
_LONGEST_FETCH = 8 << 20


class Checkpoint(NamedTuple):
    plain: int  # The offset in the plain bytes.
    stored: int  # The offset of the next whole compressed byte.
    bits: int  # How many bits of the byte before are still to be read, or STREAM_END.
    history: bytes = b""  # The plain bytes before this point that later ones may refer to.


START = Checkpoint(0, 0, STREAM_END)


def _bit_string(*fields: tuple[int, int]) -> tuple[int, int]:
    """(value, width) pairs joined as deflate packs them, lowest bit first."""
    value = width = 0
    for field, size in fields:
        value, width = value | field << width, width + size
    return value, width


_EMPTY_FIXED_BLOCK = _bit_string((0b010, 3), (0, 7))
_EMPTY_DYNAMIC_BLOCK = _bit_string(  # 93 bits, where fixed blocks add up to even numbers only.
    (0b100, 3),
    *[(0, 5), (0, 5), (15, 4)],  # 257 literal codes, 1 distance code, 19 length codes,
    *[(int(place in (2, 17)), 3) for place in range(19)],  # of which "zeros" and "one" are used:
    *[(1, 1), (127, 7), (1, 1), (107, 7)],  # 256 zeros,
    *[(0, 1), (0, 1)],  # and a one each for end-of-block and the distance.
    (0, 1),  # End of block.
)


def _lead_in(byte: int, bits: int) -> bytes:
    """Whole bytes that inflate to nothing and end with the last `bits` bits of `byte`.

    This starts an inflater in the middle of a byte, for which Python's zlib has no call.
    """
    blocks = [_EMPTY_DYNAMIC_BLOCK] if bits % 2 else []
    while (_bit_string(*blocks)[1] + bits) % 8:
        blocks.append(_EMPTY_FIXED_BLOCK)
    value, width = _bit_string(*blocks, (byte >> 8 - bits, bits))
    return value.to_bytes(width // 8, "little")


class DeflateCursor:
    """A position in both the compressed and the plain bytes. For one thread at a time."""

    def __init__(
        self,
        file: Storage,
        codec: Deflate,
        start: Checkpoint = START,
        inflater_type: Callable[[int], BlockInflater] = BlockInflater,
    ) -> None:
        self.plain, self.stored, self.state = start.plain, start.stored, start.bits
        self.stream_start = start.stored
        self.end = file.size  # The compressed bytes from here on are ignored.
        self.expected_end = file.size  # How far reading is likely to go.
        self._file, self._codec, self._inflater_type = file, codec, inflater_type
        self._input = memoryview(b"")
        self._start = None if start.bits == STREAM_END else start  # Set while in a raw stream.
        self._inflater: BlockInflater | None = None

    def step(self, limit: int) -> bytes | None:
        """Up to `limit` plain bytes, perhaps none; None at the end. Bad data raises ValueError."""
        if self._start and not self._inflater:
            self._inflater = self._resume(self._start)
        if not self._input:
            self._fetch()
        data = self._input[:_FEED]
        if not self._inflater:
            if not data:
                return None
            self._inflater = self._inflater_type(self._codec.window_bits)
            self.stream_start = self.stored
        plain, used, self.state = self._inflater.inflate(data, limit)
        if self.state == STREAM_END:
            used += self._codec.trailer_bytes if self._start else 0  # A raw inflater leaves it.
            self._inflater = self._start = None
        elif not plain and not data:
            return None
        self._input = self._input[used:]
        self.stored += used
        self.plain += len(plain)
        return plain

    def _fetch(self) -> None:
        longest = _LONGEST_FETCH if self._file.remote else 2 * _FEED
        size = min(max(self.expected_end - self.stored, _FEED), longest, self.end - self.stored)
        with stage(READING):
            self._input = memoryview(self._file.read(self.stored, size))

    def _resume(self, start: Checkpoint) -> BlockInflater:
        inflater = BlockInflater(-15, start.history)
        if start.bits:
            self.stored -= 1
            self._fetch()
            inflater.inflate(_lead_in(self._input[0], start.bits), 1)
            self._input = self._input[1:]
            self.stored += 1
        return inflater


class SequentialCursor:
    """As DeflateCursor, for a codec whose only checkpoint is the start."""

    def __init__(self, file: Storage, codec: Sequential) -> None:
        self.plain, self.state = 0, MID_BLOCK
        self.end = self.expected_end = file.size  # Neither makes a difference here.
        self._input = Input(file)
        self._pieces = codec.decode(self._input)
        self._pending = memoryview(b"")

    @property
    def stored(self) -> int:
        return self._input.offset

    @property
    def stream_start(self) -> int:
        return self._input.stream_start

    def step(self, limit: int) -> bytes | None:
        if not self._pending:
            try:
                self._pending = view_of(next(self._pieces))
            except StopIteration:
                self.state = STREAM_END
                return None
            except EOFError:
                return None
        plain, self._pending = bytes(self._pending[:limit]), self._pending[limit:]
        self.plain += len(plain)
        return plain


AnyCursor = DeflateCursor | SequentialCursor


def open_cursor(
    file: Storage,
    codec: Codec,
    start: Checkpoint = START,
    inflater_type: Callable[[int], BlockInflater] = BlockInflater,
) -> AnyCursor:
    if isinstance(codec, Sequential):
        return SequentialCursor(file, codec)
    return DeflateCursor(file, codec, start, inflater_type)


def first_bytes(file: Storage, codec: Codec, count: int) -> bytes:
    """Up to `count` plain bytes: as many as come before the end, or before any damage."""
    cursor, found = open_cursor(file, codec), b""
    cursor.expected_end = count
    with suppress(ValueError):
        while len(found) < count and (piece := cursor.step(count - len(found))) is not None:
            found += piece
    return found
