"""TFRecord framing: the twin of `native/frames.c`."""

import struct

from .arrays import Buffer, Bytes, Ints, view_of
from .crc import crc32c, mask, unmask

HEADER = struct.Struct("<QI")  # The payload's length, and the masked CRC of those eight bytes.
FOOTER = struct.Struct("<I")  # The masked CRC of the payload.
FRAMING = HEADER.size + FOOTER.size
MAX_RECORD = 2**31 - 1

# Following any data with its own CRC XOR this returns the CRC register to its initial state.
_SEAL = 0x9BE09BAB


def stated_length(data: Buffer) -> int | None:
    """The length in the header at the front of `data`, if it is whole and its CRC is right."""
    view = view_of(data)
    if len(view) < HEADER.size:
        return None
    length, crc = HEADER.unpack_from(view)
    return int(length) if mask(crc32c(view[:8])) == crc else None


def walk_frames(data: Buffer, starts: Ints) -> tuple[int, int]:
    """Follow sound headers from the front of `data`, noting each one's position in `starts`.

    Returns their count and the position of the next header, which may lie past the end of `data`.
    """
    view = view_of(data)
    count = position = 0
    while count < len(starts):
        length = stated_length(view[position:])
        if length is None or length > MAX_RECORD:
            break
        starts[count] = position
        count += 1
        position += length + FRAMING
    return count, position


def find_header(data: Buffer) -> int:
    """The position of the first sound header, or -1."""
    view = view_of(data)
    for position in range(len(view) - HEADER.size + 1):
        length = stated_length(view[position:])
        if length is not None and length <= MAX_RECORD:
            return position
    return -1


def seal_frames(frames: Bytes, sizes: Ints) -> int:
    """Rewrite the stored CRCs of back-to-back frames so that any run of sound ones has CRC 0.

    Stops at the first frame whose length is not the one expected and returns its number, else -1.
    """
    view = view_of(frames)
    start = 0
    for number, size in enumerate(sizes.tolist()):
        if size < FRAMING or HEADER.unpack_from(view, start)[0] != size - FRAMING:
            return number
        for at in (start + 8, start + size - FOOTER.size):
            FOOTER.pack_into(view, at, unmask(FOOTER.unpack_from(view, at)[0]) ^ _SEAL)
        start += size
    return -1
