"""Checking every record of a TFRecord file, and finding the sound ones around any damage."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from .._kernels import find_header, seal_frames, walk_frames
from .._kernels.arrays import Ints
from .._kernels.crc import crc32c, mask
from .._kernels.frames import FOOTER, FRAMING, HEADER, MAX_RECORD, stated_length
from .scanned import Findings, Scannable

_CHUNK = 1 << 20
_SEARCH_CHUNK = 64 << 10
# How far past a bad length to look for proof of where its record ends.
_LOOK_AHEAD_HEADERS, _LOOK_AHEAD_BYTES = 1000, 16 << 20


def salvage(storage: Scannable, found: Findings) -> None:
    """Cover the file from start to end with runs of sound records and damaged records."""
    starts = np.empty(_CHUNK // FRAMING + 1, np.int64)
    position = 0
    while position < storage.size:
        data = storage.read(position, _CHUNK)
        count, stop = walk_frames(data, starts)
        edges = np.append(starts[:count], stop)
        edges = edges[edges <= len(data)]
        if sound := _count_sound(data, edges):
            found.records(edges[:sound] + position, edges[1 : sound + 1] + position)
            position += int(edges[sound])
            continue
        end = _stated_end(storage, position)
        if end and end <= storage.size and _payload_matches(storage, position, end):
            found.records(np.array([position]), np.array([end]))  # It is longer than a chunk.
        else:
            end = _end_of_damage(storage, position, end)
            found.damage(position, end)
        position = end


def _count_sound(data: bytes, edges: Ints) -> int:
    frames = np.frombuffer(data, np.uint8, int(edges[-1])).copy()
    seal_frames(frames, np.diff(edges))
    count = len(edges) - 1
    if not crc32c(frames):
        return count
    return next(i for i in range(count) if crc32c(frames[edges[i] : edges[i + 1]]))


def _stated_end(storage: Scannable, start: int) -> int | None:
    length = stated_length(storage.read(start, HEADER.size))
    return None if length is None or length > MAX_RECORD else start + FRAMING + length


def _crc_between(storage: Scannable, start: int, end: int, crc: int = 0) -> int:
    for offset in range(start, end, _CHUNK):
        crc = crc32c(storage.read(offset, min(_CHUNK, end - offset)), crc)
    return crc


def _is_footer(storage: Scannable, offset: int, crc: int) -> bool:
    return storage.read(offset, FOOTER.size) == FOOTER.pack(mask(crc))


def _payload_matches(storage: Scannable, start: int, end: int) -> bool:
    footer = end - FOOTER.size
    return _is_footer(storage, footer, _crc_between(storage, start + HEADER.size, footer))


def _end_of_damage(storage: Scannable, start: int, stated_end: int | None) -> int:
    """Where the damaged record at `start` ends.

    A payload may itself hold framed records, which must not be taken for the file's own. So the
    next sound header is the last resort, after the record's length and its payload's CRC.
    """
    if stated_end and (stated_end >= storage.size or _stated_end(storage, stated_end)):
        return min(stated_end, storage.size)
    crc, done = 0, start + HEADER.size
    reach = min(storage.size, start + _LOOK_AHEAD_BYTES)
    for end in islice(_headers(storage, start + FRAMING, reach), _LOOK_AHEAD_HEADERS):
        crc, done = _crc_between(storage, done, end - FOOTER.size, crc), end - FOOTER.size
        if _is_footer(storage, done, crc):
            return end
    return next(_headers(storage, start + 1, storage.size))


def _headers(storage: Scannable, position: int, reach: int) -> Iterator[int]:
    """Each sound header from `position` to about `reach`, then the end if that is `reach`."""
    for offset in range(position, reach, _SEARCH_CHUNK):
        data = memoryview(storage.read(offset, _SEARCH_CHUNK + HEADER.size - 1))
        at = 0
        while (found := find_header(data[at:])) >= 0:
            yield offset + at + found
            at += found + 1
    if position <= reach == storage.size:
        yield storage.size
