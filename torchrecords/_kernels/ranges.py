"""Gathering byte ranges back to back: the twin of `native/ranges.c`.

Range i is `sizes[i]` bytes from `starts[i]` in source number `which[i]`.
"""

import os

from .arrays import Buffer, Bytes, Ints, view_of


def read_ranges(files: Ints, which: Ints, starts: Ints, sizes: Ints, out: Bytes) -> tuple[int, int]:
    """Fill `out` from open files, given as rows of (descriptor, size, modification time in ns).

    Returns (-1, 0), or the first file that failed and its errno: 0 if it was short or has changed.
    """
    rest = view_of(out)
    source = -1
    try:
        for source, start, size in zip(
            which.tolist(), starts.tolist(), sizes.tolist(), strict=True
        ):
            while size:
                got = os.preadv(files[source, 0], [rest[:size]], start)
                if not got:
                    return source, 0
                rest, start, size = rest[got:], start + got, size - got
        for source in dict.fromkeys(which.tolist()):
            now = os.fstat(files[source, 0])
            if [now.st_size, now.st_mtime_ns] != files[source, 1:].tolist():
                return source, 0
    except OSError as error:
        return source, error.errno or 0
    return -1, 0


def copy_ranges(sources: list[Buffer], which: Ints, starts: Ints, sizes: Ints, out: Bytes) -> None:
    """Fill `out` from buffers."""
    views = [view_of(source) for source in sources]
    rest = view_of(out)
    for source, start, size in zip(which.tolist(), starts.tolist(), sizes.tolist(), strict=True):
        rest[:size] = views[source][start : start + size]
        rest = rest[size:]


def split_bytes(buffer: Buffer, starts: Ints, sizes: Ints) -> list[bytes]:
    """A copy of each range."""
    view = view_of(buffer)
    ranges = zip(starts.tolist(), sizes.tolist(), strict=True)
    return [bytes(view[start : start + size]) for start, size in ranges]
