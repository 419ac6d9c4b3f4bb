"""Random access to the plain bytes of a compressed file, from the checkpoints in its index."""

import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from .._errors import CorruptRecordError
from .._kernels.arrays import Array, Bytes, Ints
from .._kernels.crc import crc32c
from .._storage import Job, Ranges, Storage
from .._timing import DECOMPRESSING, stage
from .checkpoints import PAGE
from .compression import Codec, Sequential
from .cursor import AnyCursor, Checkpoint, open_cursor

# Checking records steps back by up to a megabyte. With no checkpoints, that is a fresh start.
_PAGES_KEPT_WITHOUT_CHECKPOINTS = 32


@dataclass
class Meter:
    """Plain bytes that were inflated, and how many of them were asked for."""

    inflated: int = 0
    asked: int = 0


@dataclass(eq=False)
class _Bookmark:
    """A live cursor at the end of a page, and the last pages, for a read from there on."""

    owner: object
    cursor: AnyCursor
    pages: deque[bytes] = field(repr=False)

    @property
    def first(self) -> int:
        """Where the pages start."""
        return self.cursor.plain - sum(map(len, self.pages.copy()))  # Threads look on.


# Shared by all files, so that memory does not grow with their number. A thread takes a bookmark out
# while it uses it. No lock, which a fork could inherit held: each call on a deque is atomic.
_bookmarks: deque[_Bookmark] = deque(maxlen=16)


class Inflated(Storage):
    """No byte leaves here before its page has matched the CRC in the index."""

    def __init__(
        self,
        file: Storage,
        codec: Codec,
        size: int,
        stored_end: int,
        sections: Mapping[str, Bytes],
        meter: Meter | None = None,
    ) -> None:
        self.name, self.size, self.remote = file.name, size, file.remote
        self._file, self._codec, self._stored_end = file, codec, stored_end
        self._points = sections["checkpoints"].view("<i8").reshape(-1, 4)
        self._plain = np.append(self._points[:, 0], size)
        self._stored = np.append(self._points[:, 1], stored_end)
        self._histories, self._crcs = sections["histories"], sections["page_crcs"].view("<u4")
        self._meter = meter or Meter()
        self._token = object()
        self._sequential = isinstance(codec, Sequential)

    def confirm(self) -> None:
        """The page CRCs have done so already."""

    def discard_cached(self) -> bool:
        return self._file.discard_cached()

    def jobs(self, ranges: Ranges, out: Bytes) -> list[Job]:
        self._meter.asked += int(ranges.sizes.sum())
        jobs = super().jobs(ranges, out)
        if self._sequential:  # Side by side, each would start from the beginning.
            return [partial(_in_turn, jobs)]
        return jobs

    def _worth_skipping(self, starts: Ints, ends: Ints) -> Array:
        """Reads from a store run side by side, so each would download from its checkpoint on."""
        large = super()._worth_skipping(starts, ends)
        if not self.remote:
            return large
        before, after = np.searchsorted(self._plain, [starts, ends - ends % PAGE], "right")
        skipped: Array = large & (after > before)
        return skipped

    def read(self, offset: int, size: int) -> bytes:
        with stage(DECOMPRESSING):
            return b"".join(self._pieces(offset, min(offset + size, self.size)))

    def read_into(self, offset: int, out: Bytes) -> None:
        view, at = out.data, 0
        with stage(DECOMPRESSING):
            for piece in self._pieces(offset, offset + len(out)):
                view[at : at + len(piece)] = piece
                at += len(piece)
        assert at == len(out)

    def _pieces(self, offset: int, end: int) -> Iterator[memoryview]:
        """The plain bytes of a range, a page at a time."""
        if end <= offset:
            return
        start = offset - offset % PAGE
        try:
            bookmark = self._nearest(start)
            if self.remote:
                bookmark.cursor.expected_end = self._estimate(end + PAGE)
            for start in range(offset - offset % PAGE, end, PAGE):
                page = memoryview(self._page(bookmark, start))
                yield page[max(0, offset - start) : end - start]
        except (ValueError, zlib.error) as error:
            raise CorruptRecordError(
                f"the {self._codec.name} data is not what was indexed ({error}). The file is "
                "damaged or was rewritten: copy it again, or run `torchrecords index --force`.",
                self.name,
                offset=max(start, offset),
            ) from None
        _bookmarks.append(bookmark)

    def _nearest(self, start: int) -> _Bookmark:
        """The cursor with the least to inflate before the page at `start`."""
        number = int(np.searchsorted(self._plain, start, "right")) - 1
        plain, stored, bits, history_end = self._points[number].tolist()

        def usable(mark: _Bookmark) -> bool:
            return mark.owner is self._token and mark.cursor.plain >= plain and mark.first <= start

        for mark in sorted(filter(usable, _bookmarks.copy()), key=lambda m: -m.cursor.plain):
            try:
                _bookmarks.remove(mark)
            except ValueError:
                continue  # Another thread has it.
            if usable(mark):  # Another thread may have moved it on and put it back.
                return mark
        packed = self._histories[self._points[number - 1, 3] if number else 0 : history_end]
        history = zlib.decompressobj().decompress(packed.data, PAGE)
        cursor = open_cursor(self._file, self._codec, Checkpoint(plain, stored, bits, history))
        cursor.end = self._stored_end
        kept = _PAGES_KEPT_WITHOUT_CHECKPOINTS if self._sequential else 1
        return _Bookmark(self._token, cursor, deque(maxlen=kept))

    def _estimate(self, plain: int) -> int:
        """Roughly the compressed offset at which `plain` bytes are out."""
        return int(np.interp(plain, self._plain, self._stored))

    def _page(self, bookmark: _Bookmark, start: int) -> bytes:
        end = min(start + PAGE, self.size)
        cursor = bookmark.cursor
        if cursor.plain < end:
            while cursor.plain < start:
                bookmark.pages.clear()
                self._step(cursor, min(start - cursor.plain, 4 * PAGE))
            pieces = []
            while cursor.plain < end:
                pieces.append(self._step(cursor, end - cursor.plain))
            bookmark.pages.append(b"".join(pieces))
            if crc32c(bookmark.pages[-1]) != self._crcs[start // PAGE]:
                raise ValueError("a checksum differs")
        return bookmark.pages[(start - bookmark.first) // PAGE]

    def _step(self, cursor: AnyCursor, limit: int) -> bytes:
        plain = cursor.step(limit)
        if plain is None:
            raise ValueError("it ends too soon")
        self._meter.inflated += len(plain)
        return plain


def _in_turn(jobs: list[Job]) -> None:
    for job in jobs:
        job()
