"""JSON Lines: a record is a line that is not blank."""

import json
import re
from bisect import bisect_right
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._codecs.compression import has_strong_magic
from .._errors import CorruptRecordError, RowError
from .._kernels.arrays import Ints
from .base import remedy
from .foreign import LFS_MAGIC, foreign_format, inflated_head
from .json_text import BAD_LINE_REMEDY, parse_json
from .scanned import Bounds, Findings, Scannable, ScannedContainer

MAX_LINE = 256 << 20  # Bytes, with its newline.

_CHUNK, _REMOTE_CHUNK = 1 << 20, 8 << 20
_NEWLINE = ord("\n")
_SPACE = b" \t\r\n"
_MAY_START_A_BLANK = np.isin(np.arange(256), list(_SPACE + BOM_UTF8[:1]))
_TEXT = re.compile(rb"[^\x00-\x08\x0b\x0c\x0e-\x1f]*")
_JSON_LINES_NAME = re.compile(r".*\.(jsonl|ndjson|jsonlines)(\.\w+)?", re.IGNORECASE | re.DOTALL)
_PLAIN_JSON_NAME = re.compile(r".*\.json(\.\w+)?", re.IGNORECASE | re.DOTALL)
_CONVERT = "Write one record on each line, as `jq -c '.[]'` does with an array."


@dataclass(frozen=True)
class JSONLinesContainer(ScannedContainer):
    """A record includes its newline. Only with `skip_damage` is every line parsed by the scan.

    The index's section "lines" has the jumps: for each record that follows a line with no record,
    its own number and its line's, as two int64.
    """

    name, dataset = "JSON Lines", "JSONLinesDataset"
    schema = "torchrecords._schemas.json_schema:JSONSchema"
    suffixes = (".jsonl", ".ndjson", ".jsonlines")
    companions = (".idx", ".idx.npy", ".idx.info")

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        first, newline, _ = _stripped(head).partition(b"\n")
        if not _TEXT.fullmatch(first) or has_strong_magic(head):
            return False
        if first and _JSON_LINES_NAME.fullmatch(name):  # Even if its first line is bad.
            return True
        if not first.startswith((b"{", b"[")):
            return False
        if newline or len(head) < 512:
            return not _problem_with(first)
        return re.match(rb'\{\s*"|\[\s*[-\d"\[{]', first) is not None  # It goes on past the head.

    def is_stray(self, name: str, head: bytes) -> bool:
        """A `.json` file may be a shard, or one value that describes the shards."""
        if _PLAIN_JSON_NAME.fullmatch(name) and not head.startswith(LFS_MAGIC):
            text = _stripped(inflated_head(head))
            return bool(text) and (_spans_lines(text) or not _problem_with(text))
        return super().is_stray(name, head)

    def scan(self, plain: Scannable, found: Findings) -> None:
        due = 1  # The line that the next record is on, unless a jump says otherwise.
        for chunk, lines in enumerate(_lines_in(plain)):
            if not chunk:
                _refuse_other_json(plain.name, lines)
            for part, problem in _judged(lines, self.skip_damage, is_first=not chunk):
                if problem:
                    line, start, end = part.numbers[0], int(part.starts[0]), int(part.ends[0])
                    found.damage(part.offset + start, part.offset + end, f"line {line} {problem}")
                elif len(part.numbers):
                    jumps = np.flatnonzero(np.diff(part.numbers, prepend=due - 1) != 1)
                    if len(jumps):
                        rows = np.stack([jumps + found.count, part.numbers[jumps]], axis=1)
                        found.sections["lines"].write(rows.astype("<i8").tobytes())
                    found.records(part.starts + part.offset, part.ends + part.offset)
                    due = int(part.numbers[-1]) + 1

    def position(self, directory: Bounds, number: int) -> str:
        jumps = directory.sections.get("lines", np.empty(0, np.uint8)).view("<i8")
        records, lines = jumps[::2], jumps[1::2]
        jump = bisect_right(records, number) - 1
        return f"line {number + 1 if jump < 0 else lines[jump] + number - records[jump]}"


class _Lines(NamedTuple):
    """Lines that are not blank. Of one that is too long, `data` has only the start."""

    data: bytes
    offset: int  # Of `data` in the file.
    starts: Ints
    ends: Ints
    numbers: Ints  # From 1, as an editor counts.
    is_last: bool

    def between(self, first: int, stop: int | None) -> "_Lines":
        rows = slice(first, stop)
        return self._replace(
            starts=self.starts[rows], ends=self.ends[rows], numbers=self.numbers[rows]
        )

    def text(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.ends[row]]


def _lines_in(plain: Scannable) -> Iterator[_Lines]:
    """Memory stays at a chunk, or at a few times the longest line."""
    usual = chunk = _REMOTE_CHUNK if plain.remote else _CHUNK
    position, number = 0, 1
    while data := plain.read(position, chunk):
        if not position:
            _refuse_other_formats(plain.name, data)
        stored, is_last = np.frombuffer(data, np.uint8), len(data) < chunk
        ends = np.flatnonzero(stored == _NEWLINE) + 1
        if is_last and not data.endswith(b"\n"):
            ends = np.append(ends, len(data))
        elif not len(ends) and chunk <= MAX_LINE:
            chunk = min(4 * chunk, MAX_LINE + 1)
            continue
        elif not len(ends):
            ends = np.array([_end_of_line(plain, position + len(data)) - position])
        starts = np.append(0, ends[:-1])
        kept = np.ones(len(ends), bool)
        doubtful = np.flatnonzero(_MAY_START_A_BLANK[stored[starts]] & (ends <= len(data)))
        extents = zip(starts[doubtful].tolist(), ends[doubtful].tolist(), strict=True)
        kept[doubtful] = [bool(_stripped(data[start:end])) for start, end in extents]
        if not position and data.startswith(BOM_UTF8):
            starts[0] = len(BOM_UTF8)
        if kept.any():
            numbers = np.flatnonzero(kept) + number
            yield _Lines(data, position, starts[kept], ends[kept], numbers, is_last)
        position, number, chunk = position + int(ends[-1]), number + len(ends), usual


def _end_of_line(plain: Scannable, position: int) -> int:
    while data := plain.read(position, _REMOTE_CHUNK):
        if (at := data.find(b"\n")) >= 0:
            return position + at + 1
        position += len(data)
    return position


def _judged(lines: _Lines, every: bool, is_first: bool) -> Iterator[tuple[_Lines, str]]:
    """Runs of sound lines with "", and each bad line alone with its problem.

    Unless `every` line is asked for, only those are parsed that show the whole file to be wrong:
    the first, and a last one with no newline.
    """
    count, done = len(lines.numbers), 0
    is_open = lines.ends[-1] == len(lines.data) and not lines.data.endswith(b"\n")
    too_long = np.flatnonzero(lines.ends - lines.starts > MAX_LINE).tolist()
    suspects = {*too_long, *([0] if is_first else []), *([count - 1] if is_open else [])}
    for row in range(count) if every else sorted(suspects):
        if row in too_long:
            problem = f"has more than {MAX_LINE:,} bytes, which is the limit. {BAD_LINE_REMEDY}"
        elif not (problem := _problem_with(lines.text(row))):
            continue
        elif is_open and row == count - 1:
            problem = f"{problem}, and has no end. {remedy('probably truncated')}"
        else:
            problem = f"{problem}. {BAD_LINE_REMEDY}"
        yield lines.between(done, row), ""
        yield lines.between(row, row + 1), problem
        done = row + 1
    yield lines.between(done, None), ""


def _stripped(text: bytes) -> bytes:
    return text.removeprefix(BOM_UTF8).lstrip(_SPACE)


def _problem_with(text: bytes) -> str:
    try:
        parse_json([text])
    except RowError as error:
        return error.problem
    return ""


def _spans_lines(text: bytes) -> bool:
    """Whether the text starts with one value over several lines, rather than with a cut line."""
    if text.partition(b"\n")[0].rstrip() in (b"[", b"{"):
        return True
    start = text[:_CHUNK].decode(errors="replace")
    try:
        return "\n" in start[: json.JSONDecoder().raw_decode(start)[1]]
    except json.JSONDecodeError as error:
        # A cut line can take the next one as its value, but not the one after that.
        return len(re.findall(r"\S.*", start[: error.pos])) > 2
    except (ValueError, RecursionError):
        return False


# The files that these two refuse have no damage to skip: a line that parses would be no record.


def _refuse_other_formats(name: str, data: bytes) -> None:
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or re.match(rb"[\[{]\0.\0|\0[\[{]\0", data):
        problem = "the file is UTF-16 text. Save it as UTF-8, as `iconv -f UTF-16 -t UTF-8` does."
    elif not _stripped(data[:512]).startswith((b"{", b"[", b'"')) and (
        what := foreign_format(name, data[:512])
    ):
        problem = f"this is not JSON Lines. It looks like {what}."
    elif b"\n" not in data[:-1] and re.search(rb"[}\]]\r+[{\[]", data):
        problem = "its lines end with CR alone. Save it with LF or CRLF, as `tr '\\r' '\\n'` does."
    else:
        return
    raise CorruptRecordError(problem, name, 0, 0)


def _refuse_other_json(name: str, lines: _Lines) -> None:
    start = int(lines.starts[0])
    text = _stripped(lines.data[start : start + _CHUNK])
    what = "array" if text.startswith(b"[") else "object"
    is_one_line = lines.is_last and len(lines.numbers) == 1
    if not text.startswith((b"[", b"{")):
        return
    if _spans_lines(text):
        problem = f"the file has one JSON {what} over many lines, and is not JSON Lines. {_CONVERT}"
    elif is_one_line and _PLAIN_JSON_NAME.fullmatch(name) and re.match(rb"\[\s*[{\[\]]", text):
        problem = f"the file is one JSON array, and is not JSON Lines. {_CONVERT}"
    elif is_one_line and name.endswith(".json") and not lines.data.endswith(b"\n"):
        problem = (
            f"the file is one JSON {what} with no newline, as `json.dump` writes. If it describes "
            "the shards, leave it out of files. If it is a record, end its line or name it .jsonl."
        )
    else:
        return
    raise CorruptRecordError(problem, name, 0, lines.offset + start)
