"""A JPEG's segments, as far as its first scan."""

import struct

TRUNCATED = "the JPEG is truncated"
END = b"\xff\xd9"

SEGMENT_MARKERS = {*range(0x02, 0xD0), *range(0xDA, 0xFF)}  # Those that start a segment.
TABLES, SCAN, _RESTARTS, _ADOBE = 0xC4, 0xDA, 0xDD, 0xEE
_FRAMES = set(range(0xC0, 0xD0)) - {TABLES, 0xC8, 0xCC}
_SEQUENTIAL_FRAMES, _PROGRESSIVE_FRAME, _FIRST_ARITHMETIC_FRAME = {0xC0, 0xC1}, 0xC2, 0xC9


class Header:
    """Places are offsets in the file."""

    def __init__(self, data: bytes) -> None:
        self.is_adobe = self.has_restarts = False
        self.tables = frame = b""
        self.segments = [data[:2]]  # Without any stray bytes between them.
        at, marker = 2, 0
        while marker != SCAN:
            at = data.find(0xFF, at)
            if not 0 <= at <= len(data) - 4:
                raise ValueError(TRUNCATED)
            marker, start = data[at + 1], at + 4
            if marker not in SEGMENT_MARKERS:
                at += 1
                continue
            at += 2 + max(2, 256 * data[at + 2] + data[at + 3])
            self.segments.append(data[start - 4 : at])
            if marker == TABLES:
                self.tables += data[start:at]
            elif marker in _FRAMES and not frame:
                frame, self.size_at = data[start:at], start + 1
                self.is_sequential = marker in _SEQUENTIAL_FRAMES
                self.is_progressive = marker == _PROGRESSIVE_FRAME
                self.is_arithmetic = marker >= _FIRST_ARITHMETIC_FRAME
            elif marker == _RESTARTS:
                self.has_restarts = any(data[start:at])
            elif marker == _ADOBE and data.startswith(b"Adobe", start):
                self.is_adobe = True
        if data.rfind(END) < at:  # Checked here, as a crop may not be decoded as far as the end.
            raise ValueError(TRUNCATED)
        if len(frame) < 6:
            raise ValueError("the JPEG is damaged: it does not give its size")
        self.height, self.width, self.components = struct.unpack_from(">HHB", frame, 1)
        self.scan_at, self.blocks_at = start - 4, at
        # Each component's name and sampling; and for those in the scan, its name and its tables.
        self.in_frame, self.in_scan = frame[6:], data[start + 1 : at - 3]
