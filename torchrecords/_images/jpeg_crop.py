"""A smaller JPEG with only the blocks that a crop needs. Its pixels there are exactly the same."""

import struct
from functools import lru_cache
from typing import NamedTuple

from .._kernels import crop_scan
from .jpeg_header import END, Header
from .picture import Box

_MOST_KEPT = 0.8  # With a larger share, finding the blocks takes longer than it saves.
_MOST_BLOCKS = 10
# The code in which crop_scan writes DC coefficients, in place of all four DC tables.
_DC_CODE = bytes([0, 0, 0, 15, *[0] * 12, *range(15)])
_DC_TABLES = b"\xff\xc4\0\x82" + b"".join(bytes([name]) + _DC_CODE for name in range(4))
# Within 512 bytes a block of the end of its input, libjpeg-turbo takes a slower path.
_PADDING = bytes(512 * _MOST_BLOCKS)


class _Unit(NamedTuple):
    """What a scan repeats: a few blocks of 8 by 8 from each component."""

    height: int
    width: int
    blocks: bytes


def cropped(data: bytes, header: Header, box: Box, reduction: int) -> tuple[bytes, Box] | None:
    """The JPEG, and the part of the picture that it has. None if the whole must be decoded."""
    unit = _unit(header.in_frame, header.in_scan)
    if not unit or not header.is_sequential or header.has_restarts:
        return None
    rows, columns = -(-header.height // unit.height), -(-header.width // unit.width)
    margin = 2 * reduction - 1  # A pixel's colour is interpolated with that of its neighbours.
    top, bottom = _units(box.top - margin, box.top + box.height + margin, unit.height, rows)
    left, right = _units(box.left - margin, box.left + box.width + margin, unit.width, columns)
    if (bottom - top) * (right - left) > _MOST_KEPT * rows * columns:
        return None
    view, kept = memoryview(data), (top, left, bottom, right)
    blocks = crop_scan(view[header.blocks_at :], header.tables, unit.blocks, (rows, columns), kept)
    if blocks is None:
        return None
    height = min(header.height, bottom * unit.height) - top * unit.height
    width = min(header.width, right * unit.width) - left * unit.width
    pieces: list[bytes | memoryview] = [
        view[: header.size_at],
        struct.pack(">HH", height, width),
        view[header.size_at + 4 : header.scan_at],
        _DC_TABLES,
        view[header.scan_at : header.blocks_at],
        blocks,
        END,
        _PADDING,
    ]
    return b"".join(pieces), Box(top * unit.height, left * unit.width, height, width)


def _units(start: int, stop: int, size: int, count: int) -> tuple[int, int]:
    """At least two, as libjpeg interpolates no colour in a picture that is very narrow."""
    first = max(0, min(start // size, count - 2))
    return first, min(count, max(-(-stop // size), first + 2))


@lru_cache
def _unit(in_frame: bytes, in_scan: bytes) -> _Unit | None:
    """None unless one scan has every component, in order."""
    count = len(in_frame) // 3
    if not 1 <= count <= 4 or len(in_frame) % 3 or len(in_scan) != 2 * count:
        return None
    shapes = [divmod(sampling, 16) for sampling in in_frame[1::3]] if count > 1 else [(1, 1)]
    sizes = [across * down for across, down in shapes]
    if in_scan[::2] != in_frame[::3] or not all(sizes) or sum(sizes) > _MOST_BLOCKS:
        return None
    blocks = b"".join(bytes([n, in_scan[2 * n + 1]]) * size for n, size in enumerate(sizes))
    across, down = map(max, zip(*shapes, strict=True))
    return _Unit(8 * down, 8 * across, blocks)
