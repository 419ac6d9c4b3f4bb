"""The codecs that can only be decoded from a file's start.

Each is a generator of plain pieces. It raises ValueError for bad data and EOFError for too little,
and cuts the same pieces every time, so a second pass gets as far into a damaged file as the first.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .._kernels.arrays import Buffer, Bytes
from .._kernels.frames import FRAMING, MAX_RECORD
from .._storage import Storage
from .._timing import READING, stage
from .blocks import LARGEST_WINDOW, library, lz4_block, snappy_block

_FEED, _PIECE = 64 << 10, 256 << 10
# zstandard's output cannot be limited, and a stored byte can stand for 32,768.
_ZSTD_FEED = 2 << 10
_LONGEST_REMOTE_FETCH = 8 << 20
_LARGEST_BLOCK = MAX_RECORD + FRAMING  # TensorFlow gives a long record a block of its own.


class Input:
    """A file's stored bytes, from the start on."""

    def __init__(self, file: Storage) -> None:
        self.offset = 0
        self.stream_start = 0  # Of the last stream that has a header.
        self._file, self._fetch = file, _FEED
        self._held, self._held_from = memoryview(b""), 0

    @property
    def left(self) -> int:
        return self._file.size - self.offset

    def take(self, size: int) -> memoryview:
        if size > self.left:
            raise EOFError
        at = self.offset - self._held_from
        if not 0 <= at <= len(self._held) - size:
            with stage(READING):
                self._held = memoryview(self._file.read(self.offset, max(size, self._fetch)))
            self._held_from, at = self.offset, 0
            if self._file.remote:
                self._fetch = min(4 * self._fetch, _LONGEST_REMOTE_FETCH)
        self.offset += size
        return self._held[at : at + size]

    def take_some(self, most: int) -> memoryview:
        return self.take(max(1, min(most, self.left)))

    def take_size(self) -> int:
        return int.from_bytes(self.take(4), "big")


Decode = Callable[[Input], Iterator[Buffer]]


def tensorflow_snappy(stored: Input) -> Iterator[Buffer]:
    while stored.left:
        yield _block(stored, snappy_block, _LARGEST_BLOCK)


def _hadoop(decode: Callable[[Buffer, int], Bytes], stored: Input) -> Iterator[Buffer]:
    while stored.left:
        due = stored.take_size()
        while due:
            piece = _block(stored, decode, min(due, _LARGEST_BLOCK))
            due -= len(piece)
            yield piece


hadoop_snappy, hadoop_lz4 = partial(_hadoop, snappy_block), partial(_hadoop, lz4_block)


def _block(stored: Input, decode: Callable[[Buffer, int], Bytes], most: int) -> Bytes:
    size = stored.take_size()
    if not size:
        raise ValueError("a block is empty")
    return decode(stored.take(size), most)


def zstandard(stored: Input) -> Iterator[Buffer]:
    zstd = library("zstandard", "Zstandard")
    context = zstd.ZstdDecompressor(max_window_size=LARGEST_WINDOW)
    while stored.left:
        stored.stream_start = stored.offset
        decoder = context.decompressobj()
        while not decoder.eof:
            yield _decompress(decoder, zstd.ZstdError, stored.take_some(_ZSTD_FEED))
        stored.offset -= len(decoder.unused_data)


def bzip2(stored: Input) -> Iterator[Buffer]:
    import bz2  # Python can be built without it, and without lzma.

    while stored.left:
        yield from _stream(stored, bz2.BZ2Decompressor(), OSError)


def xz(stored: Input) -> Iterator[Buffer]:
    import lzma

    while stored.left:
        if rest := bytes(stored.take_some(_FEED)).lstrip(b"\0"):  # Zeros may follow any stream.
            stored.offset -= len(rest)
            decoder = lzma.LZMADecompressor(lzma.FORMAT_XZ, LARGEST_WINDOW)
            yield from _stream(stored, decoder, lzma.LZMAError)


def _stream(stored: Input, decoder: Any, failure: type[Exception]) -> Iterator[Buffer]:
    """Not `bz2.open` or `lzma.open`, which end silently at a stream whose header is damaged."""
    stored.stream_start = stored.offset
    while not decoder.eof:
        data = stored.take_some(_FEED) if decoder.needs_input else b""
        yield _decompress(decoder, failure, data, _PIECE)
    stored.offset -= len(decoder.unused_data)


def _decompress(decoder: Any, failure: type[Exception], *arguments: object) -> bytes:
    try:
        return bytes(decoder.decompress(*arguments))
    except failure as error:
        raise ValueError(str(error)) from None
