"""Frames whose large value goes straight into a `bytes`: the twin of `native/large.c`."""

import os

import numpy as np

from .arrays import Bytes, Ints, view_of
from .crc import crc32c, mask
from .frames import FOOTER, FRAMING, HEADER, stated_length
from .wire import DELIMITED, MalformedError, Span, take_varint

LARGE = 16 << 10
_HEAD = 4096  # The bytes of a frame that are read to find its large value.
_LONGEST_PREFIX = 20  # A tag and a length.


def read_large_frames(
    files: Ints,
    which: Ints,
    starts: Ints,
    sizes: Ints,
    targets: Ints,
    out: Bytes,
    path: bytes,
    verify: bool,
) -> dict[int, bytes] | None:
    """As `read_ranges` for TFRecord frames, but a frame's large value is not put into `out`.

    The values are returned, by where they would have started. `path` is the protobuf field numbers
    that lead from a payload to its value. Headers are checked, and with `verify` payloads too.

    None means that something was amiss, for an ordinary read to name. The C version also gives that
    if it has to verify on a processor with no CRC instruction that it knows.
    """
    values, view = {}, view_of(out)
    try:
        for source, start, size, target in np.stack([which, starts, sizes, targets], 1).tolist():
            frame = memoryview(os.pread(files[source, 0], size, start))
            if len(frame) != size or stated_length(frame) != size - FRAMING:
                return None
            payload, footer = frame[HEADER.size : -FOOTER.size], frame[-FOOTER.size :]
            if verify and FOOTER.pack(mask(crc32c(payload))) != footer:
                return None
            first, stop = _large_value(frame, path) or (0, 0)
            view[target : target + first] = frame[:first]
            view[target + stop : target + size] = frame[stop:]
            if stop:
                values[target + first] = bytes(frame[first:stop])
        for descriptor, *stamp in files.tolist():
            now = os.fstat(descriptor)
            if [now.st_size, now.st_mtime_ns] != stamp:
                return None
    except OSError:
        return None
    return values


def _large_value(frame: memoryview, path: bytes) -> Span | None:
    """Follows the first large field at each level, if that can be found from the frame's head."""
    at, end = HEADER.size, len(frame) - FOOTER.size
    for number in path:
        size = 0
        while size < LARGE:
            at += size
            if at + _LONGEST_PREFIX > _HEAD:
                return None
            try:
                tag, at = take_varint(frame, at, end)
                size, at = take_varint(frame, at, end)
            except MalformedError:
                return None
            if tag % 8 != DELIMITED or not 8 <= tag < 2**32 or size > end - at:
                return None
        if tag // 8 != number:
            return None
        end = at + size
    return (at, end) if end - at >= LARGE else None
