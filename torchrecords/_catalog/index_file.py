"""The index file, as `docs/formats.md` specifies it."""

import json
import shutil
import struct
from dataclasses import asdict, dataclass, fields
from functools import cached_property, partial
from typing import IO, Any

import numpy as np

from .._codecs.checkpoints import CUT_SHORT, PAGE, Sections
from .._codecs.compression import CODECS, DEFLATES
from .._containers.contents import Fault, FaultKind
from .._kernels.arrays import Bytes
from .._kernels.crc import crc32c
from .._kernels.inflater import STREAM_END
from .._storage import MappedFile, OverwrittenError, reading

MAGIC = b"\x89TRINDEX"
VERSION = 1
MAX_HEADER = 64 << 10
LOOKS_LIKE = "it looks like "  # How a summary's fault starts if the file is of another format.

_PREAMBLE = struct.Struct("<8sIII")  # Magic, version, the header's size and its CRC.
_ITEM_BYTES = {
    "offsets": 8,
    "extents": 16,
    "damage": 16,
    "checkpoints": 32,
    "histories": 1,
    "page_crcs": 4,
}
_LARGE_SECTIONS = ("offsets", "extents", "histories")
_CHECKED_ON_OPENING = 256 << 10


class UnusableIndexError(ValueError):
    """Not an index, a damaged one, or one from a later release. It is built again."""


@dataclass(frozen=True)
class Summary:
    """What an index says about its data file."""

    fingerprint: str
    compression: str
    plain_size: int
    stored_end: int  # Compressed bytes from here on are damaged.
    checked: bool = False  # Whether payload CRCs were checked, and the failures left out.
    fault: str = ""  # What is wrong with the compression.
    dense: bool = True  # False if checkpoints are at stream starts only.

    @property
    def extent(self) -> tuple[int, int]:
        return self.plain_size, self.stored_end


def write_index(out: IO[bytes], summary: Summary, sections: Sections) -> None:
    table, offset = {}, 0
    for name, section in sorted(sections.items()):
        section.seek(0)
        crc = 0
        for piece in iter(partial(section.read, 256 << 10), b""):
            crc = crc32c(piece, crc)
        table[name] = [offset, section.tell(), crc]
        offset += _aligned(section.tell())
    requires = [name for name in table if name in _ITEM_BYTES]  # The rest are a container's own.
    header = json.dumps({**asdict(summary), "requires": requires, "sections": table}).encode()
    out.write(_PREAMBLE.pack(MAGIC, VERSION, len(header), crc32c(header)) + header)
    for name in table:
        out.write(bytes(-out.tell() % 8))
        sections[name].seek(0)
        shutil.copyfileobj(sections[name], out, 256 << 10)


def _aligned(size: int) -> int:
    return size + -size % 8


def _require(condition: object, what: str) -> None:
    if not condition:
        raise UnusableIndexError(what)


class Index:
    """An index in memory or mapped.

    Opening takes the same time for any number of records, so a large index's offsets are not
    checked then. A wrong one cannot pass for right, as every read compares it with the record's own
    header, and whoever meets such a failure asks `is_sound`.
    """

    def __init__(self, data: Bytes, file: MappedFile | None = None) -> None:
        self.path = file.path if file else ""
        self.files = [file] if file else []  # For `reading`, around any use of the sections.
        self.sections: dict[str, Bytes] = {}
        self._crcs: dict[str, int] = {}
        try:
            self._parse(data)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise UnusableIndexError(str(error)) from None
        quick = len(data) <= _CHECKED_ON_OPENING
        names = [name for name in self.sections if quick or name not in _LARGE_SECTIONS]
        _require(all(map(self._matches, names)), "a section's CRC differs")
        if self.summary.compression:
            self._check_checkpoints()

    @classmethod
    def load(cls, path: str) -> "Index":
        file = MappedFile(path)
        try:
            with reading([file]):
                return cls(file.data, file)
        except OverwrittenError:
            raise UnusableIndexError("it is being written") from None

    def note_renaming(self, path: str) -> None:
        self.path = path
        for file in self.files:
            file.path = path

    def is_sound(self) -> bool:
        try:
            with reading(self.files):
                return all(map(self._matches, self.sections))
        except OverwrittenError:
            return False

    @cached_property
    def was_sound(self) -> bool:
        return self.is_sound()

    @property
    def fault(self) -> Fault | None:
        """The format stores a fault as text alone, whose wording tells its kind."""
        text = self.summary.fault
        if text.startswith(LOOKS_LIKE):
            return Fault(FaultKind.OTHER_FORMAT, text)
        kind = FaultKind.UNFINISHED if text.endswith(CUT_SHORT) else FaultKind.DAMAGED
        return Fault(kind, text) if text else None

    def _matches(self, name: str) -> bool:
        return crc32c(self.sections[name]) == self._crcs[name]

    def _parse(self, data: Bytes) -> None:
        _require(len(data) >= _PREAMBLE.size, "too short")
        magic, version, size, crc = _PREAMBLE.unpack_from(data.data)
        _require(magic == MAGIC and version == VERSION and size <= MAX_HEADER, "unknown format")
        text = data[_PREAMBLE.size :][:size].tobytes()
        _require(crc32c(text) == crc, "the header's CRC differs")
        header: dict[str, Any] = json.loads(text)
        for field in fields(Summary):
            _require(type(header[field.name]) is field.type, f"bad {field.name}")
        self.summary = Summary(**{field.name: header[field.name] for field in fields(Summary)})
        _require(0 <= self.summary.plain_size < 2**62, "bad plain_size")
        _require(0 <= self.summary.stored_end < 2**62, "bad stored_end")
        body = data[_aligned(_PREAMBLE.size + size) :]
        known = _ITEM_BYTES.keys() & header["sections"].keys()
        _require(known.issuperset(header["requires"]), "it requires an unknown section")
        for name, (offset, size, self._crcs[name]) in header["sections"].items():
            _require(0 <= offset <= offset + size <= len(body), f"{name} is cut short")
            _require(offset % 8 == size % _ITEM_BYTES.get(name, 1) == 0, f"{name} is misaligned")
            self.sections[name] = body[offset : offset + size]
        _require(len(self.sections.get("offsets", "absent")), "offsets is empty")

    def _check_checkpoints(self) -> None:
        summary = self.summary
        _require(summary.compression in CODECS, "unknown compression")
        _require(
            {"checkpoints", "histories", "page_crcs"} <= self.sections.keys(), "no checkpoints"
        )
        pages = len(self.sections["page_crcs"]) // 4
        _require(pages == -(-summary.plain_size // PAGE), "page_crcs does not cover the data")
        points = self.sections["checkpoints"].view("<i8").reshape(-1, 4)
        _require(points[:1].tolist() == [[0, 0, STREAM_END, 0]], "no first checkpoint")
        _require(len(points) == 1 or summary.compression in DEFLATES, "an unusable checkpoint")
        lowest = [1, 1, STREAM_END, 0]
        highest = [summary.plain_size, summary.stored_end, 7, len(self.sections["histories"])]
        _require(((lowest <= points[1:]) & (points[1:] <= highest)).all(), "a stray checkpoint")
        _require((np.diff(points[:, 0]) > 0).all() and -1 not in points[:, 2], "a bad checkpoint")
