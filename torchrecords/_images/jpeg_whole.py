"""A JPEG's pixels through Pillow, and the one test of whether the file holds all of them.

Where a scan's data ends early, libjpeg makes up the rest. It warns, but Pillow drops every warning
and simplejpeg keeps only the first. So the file is decoded twice, the second time with other bytes
added wherever its data ends, and with a meaning for codes that its tables leave undefined. A whole
file uses neither, and gives the same pixels.
"""

import hashlib
import re
from collections.abc import Iterator

import numpy as np

from .._kernels.arrays import Array
from .jpeg_header import END, SCAN, SEGMENT_MARKERS, TABLES, TRUNCATED, Header

_MODES = {1: "L", 3: "RGB", 4: "CMYK"}
_MARKER = re.compile(rb"(?<!\xff)\xff+([^\0\xff])")
_TABLES = bytes([0xFF, TABLES])
_FIRST_RESTART, _RESTARTS = 0xD0, 8
_FILLER = hashlib.sha512().digest().replace(b"\xff", b"")  # Any bits with no pattern or marker.


def checked_pixels(data: bytes, header: Header, components: int) -> Array:
    """All of them, with as many components as are stored, or only the luminance."""
    scans = data[header.blocks_at :]
    pixels = _decoded([*header.segments, scans], header, header.components)
    # An arithmetic coder may leave out its last bytes, so its data has no known end.
    if not header.is_arithmetic:
        padded = [*header.segments, *_with_filler(scans)]
        # In a sequential scan, libjpeg passes over an undefined code with no warning.
        if header.is_progressive:
            padded = [_with_spare_codes(p) if p.startswith(_TABLES) else p for p in padded]
        if not np.array_equal(pixels, _decoded(padded, header, header.components)):
            raise ValueError("the JPEG is truncated or damaged: its data lacks some of its pixels")
    if components == header.components:
        return pixels
    return _decoded([*header.segments, scans], header, components)


def _decoded(pieces: list[bytes], header: Header, components: int) -> Array:
    """Not by Image.open, which has a global setting that lets errors through."""
    from PIL import Image

    # Pillow trusts this size. libjpeg is given only the segments that it was read from.
    size, mode, data = (header.width, header.height), _MODES[components], b"".join(pieces)
    try:
        return np.atleast_3d(np.array(Image.frombytes(mode, size, data, "jpeg", mode, "")))
    except ValueError as error:
        raise ValueError(f"the JPEG is truncated or damaged ({error})") from None


def _with_filler(scans: bytes) -> Iterator[bytes]:
    """The file from its first scan's data on, with filler before each marker that ends data."""
    at, restarts, is_in_scan = 0, 0, True
    while found := _MARKER.search(scans, at):
        marker, due = found[1][0], _FIRST_RESTART + restarts % _RESTARTS
        yield scans[at : found.start()]
        at = found.end()
        if is_in_scan and _FIRST_RESTART <= marker < _FIRST_RESTART + _RESTARTS:
            if marker != due:
                raise ValueError("the JPEG is damaged: a restart marker is missing")
            restarts += 1
            yield _FILLER + found[0]
            continue
        if is_in_scan:  # With one more interval, in case the scan was cut at the end of one.
            yield _FILLER + bytes([0xFF, due]) + _FILLER
        if marker == END[1]:
            yield END
            return
        if marker in SEGMENT_MARKERS:
            at += int.from_bytes(scans[at : at + 2], "big")
        yield scans[found.end() - 2 : at]
        restarts, is_in_scan = 0, marker == SCAN
    raise ValueError(TRUNCATED)


def _with_spare_codes(segment: bytes) -> bytes:
    """A segment of Huffman tables, each with one more code of every length past its longest."""
    tables, rest = b"", segment[4:]
    while rest:
        name, counts, end = rest[:1], rest[1:17], 17 + sum(rest[1:17])
        symbols, rest = rest[17:end], rest[end:]
        longest = len(counts.rstrip(b"\0"))
        spare = b"\1" * min(16 - longest, 256 - len(symbols))  # As counts, and as symbols.
        tables += name + (counts[:longest] + spare).ljust(16, b"\0") + symbols + spare
    fits = len(tables) + 2 < 1 << 16
    return _TABLES + (len(tables) + 2).to_bytes(2, "big") + tables if fits else segment
