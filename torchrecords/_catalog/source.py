"""What anything that can read a batch of records offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from .._containers.records import Place, Records
from .._kernels.arrays import Allocator, Ints, new_buffer
from .._storage.location import Location


class ReadCost(NamedTuple):
    record_bytes: float  # The mean.
    compressed: bool = False
    remote: bool = False
    grain: float = 0  # The bytes that have to be read as one, if several records share them.


class SourceFile(NamedTuple):
    """One of a source's files, as far as its cached columns depend on it."""

    location: Location
    index_dir: Location | None
    records: int
    fingerprint: str
    version: str  # Its modification time or ETag, or "" if that would take a request to learn.
    layout: str  # The options that decide what its records are.


class RecordSource(ABC):
    """One numbered sequence of records. Safe under threads and fork, and small when pickled."""

    has_runs = True  # Whether neighbouring records are cheaper to read together.

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def cost(self) -> ReadCost: ...

    @abstractmethod
    def identity(self) -> str:
        """The same text for the same records, wherever the files are."""

    @abstractmethod
    def read(self, numbers: Ints, allocate: Allocator = new_buffer) -> Records:
        """`allocate` may be asked for the buffer."""

    def read_hollow(self, numbers: Ints, allocate: Allocator, path: bytes | None) -> Records:
        """As `read`, but they may be HollowRecords, with the large values at `path` apart."""
        return self.read(numbers, allocate)

    @abstractmethod
    def sizes(self, numbers: Ints) -> Ints:
        """How many bytes each record takes once it is read. Memory is bounded by these."""

    @abstractmethod
    def locate(self, number: int) -> Place: ...

    def files(self) -> Sequence[SourceFile]:
        """The files in order, without opening any; or none, if columns are not to be cached."""
        return ()

    def joined(self, exact: bool) -> SourceFile | None:
        """All the files as one, if a manifest lists them.

        If `exact`, its fingerprint covers their versions, and it is None unless those are known.
        """
        return None

    def inflates_in_vain(self) -> bool:
        """Whether reads so far have mostly inflated bytes that nobody asked for."""
        return False


def describe_files(first: str, count: int) -> str:
    return repr(first) if count == 1 else f"{count:,} files from {first!r} on"
