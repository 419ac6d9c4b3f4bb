"""Tar headers, and WebDataset's rule for names: the twin of `native/tar.c`."""

import re
from dataclasses import dataclass
from enum import IntEnum

from .arrays import Buffer, Bytes, Ints, view_of

BLOCK = 512
MAX_HEADERS = 1 << 20  # Bytes of one member's headers, with its long names and pax records.
MAX_SIZE = 2**62 - 1

# The columns of a table of members: which range holds it, where its first header and its data
# start, the data's size, and in the buffer of names its start, its key's end and its own end.
RANGE, START, DATA, SIZE, NAME, DOT, NAME_END = range(7)
COLUMNS = 7


class Stop(IntEnum):
    """Why a walk over headers ended."""

    END = 0  # The next member's headers are not wholly in the range.
    ZEROS = 1
    BAD_CHECKSUM = 2
    BAD_HEADER = 3  # A size or a pax record is malformed, or no member follows a long name.
    LONG_HEADERS = 4
    SPARSE = 5


_REGULAR, _WITHOUT_DATA, _EXTENSIONS = b"0\x007", b"123456", b"LKxXg"
_OCTAL = re.compile(rb" *([0-7]*) *")
_PAX_RECORD = re.compile(rb"([0-9]{1,9}) ([^=]+)=")
_METADATA = re.compile(rb"__[^/]*__(/|\Z)")


class _StoppedError(Exception):
    def __init__(self, why: Stop) -> None:
        self.why = why


@dataclass
class _Entry:
    name: bytes = b""
    size: int | None = None
    data: int = 0
    is_regular: bool = False


def walk_members(
    data: Buffer, starts: Ints, sizes: Ints, members: Ints, names: Bytes, stops: Ints
) -> int:
    """Follow the headers in each range, and return how many members belong to samples.

    Those are the regular files whose base name has a dot, but not at its start, and that lie in no
    folder such as `__meta__`. Each gets a row of `members`, which has one for every block of the
    ranges, and its name goes to `names`, which is as large as the ranges. A range's last member is
    listed even if its data reaches past the range.

    Each range gets a row of `stops`: where the next member's headers start, and a `Stop`.
    """
    view, count, used = view_of(data), 0, 0
    for number, (at, size) in enumerate(zip(starts.tolist(), sizes.tolist(), strict=True)):
        end = at + size
        try:
            while True:
                entry = _entry(view, at, end)
                name, size = entry.name, entry.size or 0
                if entry.is_regular and (dot := _key_size(name)):
                    ends = used + dot, used + len(name)
                    members[count] = number, at, entry.data, size, used, *ends
                    view_of(names)[used : used + len(name)] = name
                    count, used = count + 1, used + len(name)
                at = entry.data + padded(size)
        except _StoppedError as stopped:
            stops[number] = at, stopped.why
    return count


def padded(size: int) -> int:
    return size + -size % BLOCK


def _entry(view: memoryview, start: int, end: int) -> _Entry:
    entry, at = _Entry(), start
    while True:
        if at + BLOCK > end:
            raise _StoppedError(Stop.END)
        header, at = bytes(view[at : at + BLOCK]), at + BLOCK
        if header.count(0) == BLOCK:
            raise _StoppedError(Stop.ZEROS if at == start + BLOCK else Stop.BAD_HEADER)
        if not has_its_checksum(header):
            raise _StoppedError(Stop.BAD_CHECKSUM)
        kind, size = header[156:157], stated_size(header)
        if size is None:
            raise _StoppedError(Stop.BAD_HEADER)
        if kind == b"S":
            raise _StoppedError(Stop.SPARSE)
        if kind not in _EXTENSIONS:
            size = size if entry.size is None else entry.size
            name = entry.name or _own_name(header)
            return _Entry(name, 0 if kind in _WITHOUT_DATA else size, at, kind in _REGULAR)
        if at + padded(size) + BLOCK - start > MAX_HEADERS:
            raise _StoppedError(Stop.LONG_HEADERS)
        if kind == b"g" and at == start + BLOCK:  # It describes the archive, and may be its last.
            return _Entry(size=size, data=at)
        if at + size > end:
            raise _StoppedError(Stop.END)
        text, at = bytes(view[at : at + size]), at + padded(size)
        if kind == b"L":
            entry.name = _until_nul(text)
        elif kind in b"xX":
            _apply_pax(text, entry)


def has_its_checksum(header: bytes) -> bool:
    """Whether a block's bytes add up to the sum that it states. Old writers added signed ones."""
    summed = header[:148] + b" " * 8 + header[156:BLOCK]
    stated, total = _octal(header[148:156]), sum(summed)
    return stated == total or stated == total - 256 * sum(byte >> 7 for byte in summed)


def _until_nul(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _octal(field: bytes) -> int | None:
    found = _OCTAL.fullmatch(_until_nul(field))
    return int(found[1] or b"0", 8) if found else None


def stated_size(header: bytes) -> int | None:
    """The size of the data after a header, or None if that field is malformed."""
    field = header[124:136]
    if field[0] != 0x80:
        return _octal(field)
    size = int.from_bytes(field[1:], "big")
    return size if size <= MAX_SIZE else None


def _own_name(header: bytes) -> bytes:
    name, prefix = _until_nul(header[:100]), _until_nul(header[345:500])
    # GNU's magic differs, and its headers keep times where the prefix would be.
    return prefix + b"/" + name if prefix and header[257:263] == b"ustar\0" else name


def _apply_pax(text: bytes, entry: _Entry) -> None:
    at = 0
    while at < len(text) and text[at]:
        found = _PAX_RECORD.match(text, at)
        end = at + int(found[1]) if found else 0
        if not found or not found.end() < end <= len(text) or text[end - 1] != ord("\n"):
            raise _StoppedError(Stop.BAD_HEADER)
        key, value, at = found[2], text[found.end() : end - 1], end
        if key.startswith(b"GNU.sparse."):
            raise _StoppedError(Stop.SPARSE)
        if key == b"path":
            entry.name = value
        elif key == b"size":
            if not value.isdigit() or len(value) > 18:
                raise _StoppedError(Stop.BAD_HEADER)
            entry.size = int(value)


def _key_size(name: bytes) -> int:
    """The size of a name up to the first dot of its base name, or 0 if it is of no sample."""
    base = name.rfind(b"/") + 1
    dot = name.find(b".", base)
    return dot if dot > base and not _METADATA.match(name) else 0
