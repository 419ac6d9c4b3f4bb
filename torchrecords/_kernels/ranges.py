"""Gathering byte ranges into one buffer: the twin of `native/ranges.c`.

Range i is `sizes[i]` bytes from `starts[i]` in source number `which[i]`. It goes to `targets[i]`.
"""

import os

import numpy as np

from .._platform import read_into
from .arrays import Buffer, Bytes, Ints, view_of
from .mapping import Mapping

RESTAMPED = -1


def read_ranges(
    files: Ints,
    which: Ints,
    starts: Ints,
    sizes: Ints,
    targets: Ints,
    out: Bytes,
    mappings: tuple[Mapping | None, ...] = (),
) -> tuple[int, int]:
    """Fill `out` from open files, given as rows of (descriptor, size, modification time in ns).

    Returns (-1, 0), or the first file that failed and why: an errno, 0 if it was short, or
    RESTAMPED if everything was read but its size or time is now another.

    The files' `mappings` change only the speed. The C version reads from them.
    """
    source, descriptors = -1, files[:, 0].tolist()
    try:
        for source, start, size, target in np.stack([which, starts, sizes, targets], 1).tolist():
            rest = view_of(out)[target : target + size]
            while rest:
                got = read_into(descriptors[source], rest, start + size - len(rest))
                if not got:
                    return source, 0
                rest = rest[got:]
        for source in range(len(files)):
            now = os.fstat(descriptors[source])
            if [now.st_size, now.st_mtime_ns] != files[source, 1:].tolist():
                return source, RESTAMPED
    except OSError as error:
        return source, error.errno or 0
    return -1, 0


def copy_ranges(
    sources: list[Buffer], which: Ints, starts: Ints, sizes: Ints, targets: Ints, out: Bytes
) -> None:
    """Fill `out` from buffers."""
    views, view = [view_of(source) for source in sources], view_of(out)
    for source, start, size, target in np.stack([which, starts, sizes, targets], 1).tolist():
        view[target : target + size] = views[source][start : start + size]


def split_bytes(buffer: Buffer, starts: Ints, sizes: Ints) -> list[bytes]:
    """A copy of each range."""
    view = view_of(buffer)
    ranges = zip(starts.tolist(), sizes.tolist(), strict=True)
    return [bytes(view[start : start + size]) for start, size in ranges]
