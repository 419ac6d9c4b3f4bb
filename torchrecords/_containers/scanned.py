"""Containers whose records are found by one pass over the file, and then kept in an index."""

import json
import struct
from abc import abstractmethod
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass
from typing import IO, ClassVar, NamedTuple, Protocol

import numpy as np

from .._errors import CorruptRecordError
from .._kernels.arrays import Buffer, Bytes, Ints
from .contents import Contents, Damage, Opening
from .ranges import RangeContainer
from .records import Records

_WORTH_A_CALL = 1000  # From this many records in each file, they are looked up file by file.
_MOST_EXPLAINED = 1000
_OFFSETS_AT_ONCE = 1 << 16


class Scannable(Protocol):
    """Plain bytes for reads that never go back, as they may be inflated on the way.

    A read is short only at the end, and only then is `size` final. With `skip_damage` the whole
    file is at hand, and reads may come in any order.
    """

    name: str
    remote: bool

    @property
    def size(self) -> int: ...

    def read(self, offset: int, size: int) -> bytes: ...


class Bounds(NamedTuple):
    """Record i's start and end are the two int64 at byte `i * stride` of an index's section."""

    data: Bytes
    stride: int
    sections: Mapping[str, Bytes] = {}  # All of the index's, for a container that adds its own.

    @classmethod
    def of(cls, sections: Mapping[str, Bytes]) -> "Bounds":
        if "extents" in sections:
            return cls(sections["extents"], 16, sections)
        return cls(sections["offsets"], 8, sections)

    @property
    def records(self) -> int:
        return (len(self.data) - 16) // self.stride + 1

    def extents(self, numbers: Ints) -> tuple[Ints, Ints]:
        """The starts and the sizes."""
        bounds, at = self.data.view("<i8"), numbers * (self.stride // 8)
        starts = bounds.take(at)
        return starts, bounds[1:].take(at) - starts


class Findings:
    """Takes what a scan finds, in order, and writes the sections of the index.

    Records that adjoin take 8 bytes each, as `offsets`. After the first gap all take 16, as
    `extents`.
    """

    def __init__(
        self, name: str, sections: MutableMapping[str, IO[bytes]], skip_damage: bool
    ) -> None:
        self.sections = sections  # A missing one is made, so a container can add its own.
        self.count = self.end = 0  # The records so far, and where the last one ends.
        self._problems: dict[int, str] = {}  # Of the first damaged ranges, by their starts.
        self._name, self._skip_damage = name, skip_damage

    def records(self, starts: Ints, ends: Ints) -> None:
        if not len(starts):
            return
        if "extents" not in self.sections:
            if (starts[1:] != ends[:-1]).any() or (self.count and starts[0] != self.end):
                self._change_to_extents()
            elif not self.count:
                self._write("offsets", starts[:1])
        if "extents" in self.sections:
            self._write("extents", np.stack([starts, ends], axis=1))
        else:
            self._write("offsets", ends)
        self.count, self.end = self.count + len(starts), int(ends[-1])

    def damage(self, start: int, end: int, problem: str = "") -> None:
        """Notes a damaged range if the container skips damage, and else raises the error."""
        if not self._skip_damage:
            raise CorruptRecordError(problem, self._name, self.count, start)
        if "extents" not in self.sections:
            self._change_to_extents()
        self.sections["damage"].write(struct.pack("<qq", start, end))
        if problem and len(self._problems) < _MOST_EXPLAINED:
            self._problems[start] = problem

    def close(self) -> None:
        if not self.count and "extents" not in self.sections:
            self._write("offsets", np.zeros(1, np.int64))
        if self._problems:
            self.sections["problems"].write(json.dumps(self._problems).encode())

    def _write(self, section: str, numbers: Ints) -> None:
        self.sections[section].write(numbers.astype("<i8", copy=False).tobytes())

    def _change_to_extents(self) -> None:
        self._write("extents", np.empty(0, np.int64))
        if not self.count:
            return
        with self.sections.pop("offsets") as offsets:
            for first in range(0, self.count, _OFFSETS_AT_ONCE):
                offsets.seek(8 * first)
                edges = np.frombuffer(offsets.read(8 * (_OFFSETS_AT_ONCE + 1)), "<i8")
                self._write("extents", np.stack([edges[:-1], edges[1:]], axis=1))


@dataclass(frozen=True)
class ScannedContainer(RangeContainer):
    """A file's directory is its `Bounds`."""

    # Whether `unwrap` notices any extent that is not a record's. If not, an index is checked whole
    # when it is opened, and is built again whenever its file is newer.
    self_checking: ClassVar[bool] = False

    @abstractmethod
    def scan(self, plain: Scannable, found: Findings) -> None:
        """Tell `found` of every record and all damage, from the first byte to the last."""

    def index_kind(self, compression: str) -> str:
        format = self.name.lower().replace(" ", "-")
        return f"{format}.checked.index" if self.skip_damage else f"{format}.index"

    def contents(self, file: Opening) -> Contents:
        bounds = Bounds.of(file.sections)
        return Contents(bounds.records, bounds, damage=damage_in(file.sections))

    def extents(self, directories: list[Bounds], which: Ints, numbers: Ints) -> tuple[Ints, Ints]:
        if len(directories) == 1:
            return directories[0].extents(numbers)
        if len(numbers) > _WORTH_A_CALL * len(directories):
            pieces = np.split(numbers, which.searchsorted(np.arange(1, len(directories))))
            starts, sizes = zip(*map(Bounds.extents, directories, pieces), strict=True)
            return np.concatenate(starts), np.concatenate(sizes)
        arrays: list[Buffer] = [bounds.data for bounds in directories]
        at = numbers * np.array([bounds.stride for bounds in directories])[which]
        pairs = Records.gathered(arrays, which, at, np.full_like(at, 16)).buffer.view("<i8")
        return pairs[::2].copy(), pairs[1::2] - pairs[::2]


def damage_in(sections: Mapping[str, Bytes]) -> list[Damage]:
    if "damage" not in sections:
        return []
    problems = json.loads(sections["problems"].tobytes()) if "problems" in sections else {}
    pairs = sections["damage"].view("<i8").reshape(-1, 2).tolist()
    return [Damage(start, end, problems.get(str(start), "")) for start, end in pairs]
