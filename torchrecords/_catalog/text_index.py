"""The text index of DALI and the `tfrecord` package: a line of `offset length` per record."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from .._containers.scanned import Bounds
from .._errors import StaleIndexError, printable
from .._kernels.arrays import Ints
from .._kernels.frames import FRAMING, HEADER, MAX_RECORD, stated_length
from .._storage import Location, Ranges, StoredFile, gather, publishing, reading
from .index_file import Index, Summary
from .scanning import Spools

_LINES_AT_ONCE = 1 << 16
_LINE = re.compile(r"\s*([0-9]{1,18})\s+([0-9]{1,18})\s*")


def export_text(index: Index, data: Location, target: Location) -> None:
    bounds = Bounds.of(index.sections)
    with (
        publishing(target, [data]) as draft,
        reading(index.files),
        open(draft, "w", encoding="ascii", newline="\n") as out,
    ):
        for first in range(0, bounds.records, _LINES_AT_ONCE):
            numbers = np.arange(first, min(first + _LINES_AT_ONCE, bounds.records))
            starts, sizes = bounds.extents(numbers)
            pairs = zip(starts.tolist(), sizes.tolist(), strict=True)
            out.writelines(f"{start} {size}\n" for start, size in pairs)


def import_text(file: StoredFile, path: str, spools: Spools) -> Summary:
    """Fill `spools` from a text index, after checking every line against its record's header."""

    def mismatch(problem: str, record: int, offset: int) -> StaleIndexError:
        remedy = "It is not this file's index: index the file without it."
        return StaleIndexError(f"{printable(path)} {problem}. {remedy}", file.name, record, offset)

    count = end = 0
    spools["offsets"].write(bytes(8))
    for starts, sizes in _read_lines(path):
        ends = starts + sizes
        due = np.append(end, ends[:-1])
        wrong = (starts != due) | (ends > file.size) | (sizes < FRAMING) | (sizes > MAX_RECORD)
        if not wrong.any():
            at = np.arange(len(due)) * HEADER.size
            each = np.full_like(due, HEADER.size)
            headers = gather([file], Ranges(np.zeros_like(due), starts, each, at))
            wrong = np.array([stated_length(headers[i:]) for i in at.tolist()]) != sizes - FRAMING
        if wrong.any():
            row = int(wrong.argmax())
            raise mismatch(f"has `{starts[row]} {sizes[row]}` for it", count + row, int(due[row]))
        spools["offsets"].write(ends.astype("<i8").tobytes())
        count, end = count + len(ends), int(ends[-1])
    if end != file.size:
        raise mismatch(f"ends here, but the file has {file.size:,} bytes", count, end)
    return Summary(file.fingerprint, "", file.size, file.size)


def _read_lines(path: str) -> Iterator[tuple[Ints, Ints]]:
    with open(path, encoding="utf-8-sig", errors="replace") as text:
        lines = enumerate(iter(lambda: text.readline(1024), ""), 1)
        pairs = (_parse_line(path, number, line) for number, line in lines if line.strip())
        while chunk := list(islice(pairs, _LINES_AT_ONCE)):
            starts, sizes = np.array(chunk, np.int64).T.copy()
            yield starts, sizes


def _parse_line(path: str, number: int, line: str) -> tuple[int, int]:
    if not (found := _LINE.fullmatch(line)):
        raise ValueError(
            f"{printable(path)}, line {number}: expected `offset length` in UTF-8, found "
            f"{line.strip()[:40]!r}. Index the file without it."
        )
    return int(found[1]), int(found[2])
