"""Checking every record of a TFRecord file, and finding the sound ones around any damage.

However the file is damaged, the work is in proportion to its size.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from .._kernels import find_header, seal_frames, walk_frames
from .._kernels.arrays import Ints
from .._kernels.crc import crc32c, mask
from .._kernels.frames import FOOTER, FRAMING, HEADER, MAX_RECORD, stated_length
from .scanned import Findings, Scannable

_BLOCK = 1 << 20
_SHORTEST_STEP = 4 << 10  # After damage. Steps double while the records are sound.
# How far past a bad length to look for proof of where its record ends.
_LOOK_AHEAD_HEADERS, _LOOK_AHEAD_BYTES = 1000, 16 << 20
# Checks that may be in vain are paid from an allowance, in bytes, which grows with the position.
_ALLOWANCE_AT_FIRST, _ALLOWANCE_PER_BYTE, _COST_OF_A_HEADER = 256 << 20, 64, 16 << 10


def salvage(plain: Scannable, found: Findings) -> None:
    """Cover the file from start to end with runs of sound records and damaged records."""
    file, starts = _Salvaged(plain), np.empty(_BLOCK // FRAMING + 1, np.int64)
    position, step = 0, _BLOCK
    while position < file.size:
        data = file.read(position, step)
        count, stop = walk_frames(data, starts)
        edges = np.append(starts[:count], stop)
        edges = edges[edges <= len(data)]
        if sound := _count_sound(data, edges):
            found.records(edges[:sound] + position, edges[1 : sound + 1] + position)
            position += int(edges[sound])
            step = min(2 * step, _BLOCK) if sound == len(edges) - 1 else _SHORTEST_STEP
            continue
        end = file.stated_end(position)
        if end and end <= file.size and file.payload_matches(position, end):
            found.records(np.array([position]), np.array([end]))  # It is longer than a step.
            step = min(2 * step, _BLOCK)
        else:
            end, step = file.end_of_damage(position, end), _SHORTEST_STEP
            found.damage(position, end)
        position = end


def _count_sound(data: bytes, edges: Ints) -> int:
    frames = np.frombuffer(data, np.uint8, int(edges[-1])).copy()
    seal_frames(frames, np.diff(edges))
    count = len(edges) - 1
    if not crc32c(frames):
        return count
    return next(i for i in range(count) if crc32c(frames[edges[i] : edges[i + 1]]))


class _Salvaged:
    """The file, and how many bytes of it have been checked in vain."""

    def __init__(self, plain: Scannable) -> None:
        self.size, self.read, self._wasted = plain.size, plain.read, 0

    def stated_end(self, start: int) -> int | None:
        length = stated_length(self.read(start, HEADER.size))
        return None if length is None or length > MAX_RECORD else start + FRAMING + length

    def payload_matches(self, start: int, end: int) -> bool:
        """Where a record seems to follow, a mismatch skips to it, so no byte is checked twice."""
        if end - start > _BLOCK and not self._has_allowance(start) and not self._is_boundary(end):
            return False
        footer = end - FOOTER.size
        if self._is_footer(footer, self._crc_between(start + HEADER.size, footer)):
            return True
        self._wasted += end - start
        return False

    def end_of_damage(self, start: int, stated_end: int | None) -> int:
        """Where the damaged record at `start` ends.

        A payload may itself hold framed records, which must not be taken for the file's own. So the
        next sound header is the last resort, after the record's length and its payload's CRC.
        """
        if stated_end and self._is_boundary(stated_end):
            return min(stated_end, self.size)
        crc, done = 0, start + HEADER.size
        most = _LOOK_AHEAD_HEADERS if self._has_allowance(start) else 0
        reach = min(self.size, start + _LOOK_AHEAD_BYTES)
        for end in islice(self._headers(start + FRAMING, reach), most):
            crc, done = self._crc_between(done, end - FOOTER.size, crc), end - FOOTER.size
            if self._is_footer(done, crc):
                return end
            self._wasted += _COST_OF_A_HEADER
        self._wasted += done - start
        return next(self._headers(start + 1, self.size))

    def _has_allowance(self, position: int) -> bool:
        return self._wasted < _ALLOWANCE_AT_FIRST + _ALLOWANCE_PER_BYTE * position

    def _is_boundary(self, offset: int) -> bool:
        return offset >= self.size or self.stated_end(offset) is not None

    def _crc_between(self, start: int, end: int, crc: int = 0) -> int:
        for offset in range(start, end, _BLOCK):
            crc = crc32c(self.read(offset, min(_BLOCK, end - offset)), crc)
        return crc

    def _is_footer(self, offset: int, crc: int) -> bool:
        return self.read(offset, FOOTER.size) == FOOTER.pack(mask(crc))

    def _headers(self, position: int, reach: int) -> Iterator[int]:
        """Each sound header from `position` to about `reach`, then the end if that is `reach`."""
        stretch = 16 * _SHORTEST_STEP
        for offset in range(position, reach, stretch):
            data = memoryview(self.read(offset, stretch + HEADER.size - 1))
            at = 0
            while (found := find_header(data[at:])) >= 0:
                yield offset + at + found
                at += found + 1
        if position <= reach == self.size:
            yield self.size
