"""What a container is told of a file, and what it finds there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from .._kernels.arrays import Bytes
from .._storage import Location, MappedFile, Storage

HEAD_BYTES = 8192


class FaultKind(Enum):
    DAMAGED = auto()
    UNFINISHED = auto()  # Its compression stops short, as if it were still being written.
    OTHER_FORMAT = auto()


class Fault(NamedTuple):
    """What is wrong with a file as a whole."""

    kind: FaultKind
    text: str


class Damage(NamedTuple):
    """Plain bytes whose records were left out."""

    start: int
    end: int
    problem: str = ""


class Contents(NamedTuple):
    """What one file holds."""

    records: int
    directory: Any = None  # What the container needs to find them. It is never pickled.
    schema: Any = None  # What all the files of a dataset must agree in, if anything.
    damage: Sequence[Damage] = ()
    fault: Fault | None = None
    notes: frozenset[str] = frozenset()  # A few facts that hold for a dataset if one file has them.


@dataclass
class Opening:
    """A file that is being opened."""

    plain: Storage
    location: Location
    known_head: bytes = b""
    sections: Mapping[str, Bytes] = field(default_factory=dict)  # Those of its index.
    open_companion: Callable[[], MappedFile] | None = None
    companion_name: str = ""
    # A long check tells this which fraction is done. It raises once the work should stop.
    report: Callable[[float], None] = lambda fraction: None
    mapped: list[MappedFile] = field(default_factory=list)  # What the directory may point into.

    @property
    def head(self) -> bytes:
        """The first plain bytes, up to HEAD_BYTES."""
        self.known_head = self.known_head or self.plain.read(0, HEAD_BYTES)
        return self.known_head

    def companion(self) -> Bytes:
        """The whole file that `paired_suffix` names. A directory may keep views of it."""
        assert self.open_companion
        self.mapped.append(self.open_companion())
        return self.mapped[-1].data


@dataclass(frozen=True, slots=True)
class OpenFile:
    """A file that is ready to be read."""

    name: str
    storage: Storage  # Its plain bytes.
    contents: Contents

    @property
    def records(self) -> int:
        return self.contents.records

    @property
    def directory(self) -> Any:
        return self.contents.directory
