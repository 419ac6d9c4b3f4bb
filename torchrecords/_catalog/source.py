"""What anything that can read a batch of records offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from .._containers.base import ReadCost
from .._containers.records import Place, Records
from .._kernels.arrays import Allocator, Ints, new_buffer
from .._storage import Location


class SourceFile(NamedTuple):
    """One of a source's files, as far as its cached columns depend on it."""

    location: Location
    index_dir: Location | None
    records: int
    fingerprint: str
    version: str  # The size and modification time, or the ETag, of what a read would give now.
    layout: str  # The options that decide what its records are.
    is_all_in_fingerprint: bool = False  # It is so short that the fingerprint covers every byte.
    is_unchanged: Callable[[], bool] = lambda: True  # Whether it still has that version.


class RecordSource(ABC):
    """One numbered sequence of records. Safe under threads and fork, and small when pickled."""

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
        """The records in the order asked. `allocate` may be asked for their buffer."""

    @abstractmethod
    def sizes(self, numbers: Ints) -> Ints:
        """How many bytes each record takes once it is read. Memory is bounded by these."""

    @abstractmethod
    def locate(self, number: int) -> Place: ...

    @property
    def schema(self) -> Any:
        """What the files themselves say of their records' types, if anything."""
        return None

    @property
    def notes(self) -> frozenset[str]:
        """Every file's `Contents.notes`. No file is opened for them."""
        return frozenset()

    def pool(self, parts: list[Records]) -> Callable[[Ints], Records]:
        """If `cost.decoded`: a function that takes rows of these reads' results, end to end."""
        raise NotImplementedError

    @property
    def overlaps(self) -> bool:
        """Whether neighbouring records share bytes, so that no split of them is disjoint."""
        return False

    def edges(self) -> Ints | None:
        """The first record of each group that is decoded as one, and then the number of records.

        None if records are stored one by one.
        """
        return None

    def only(self, keys: Hashable) -> "RecordSource":
        """The same records, with no more in them than a decoder with these `keys` needs."""
        return self

    def knows_lengths(self, key: str) -> bool:
        """Whether `lengths` gives this feature's."""
        return False

    def lengths(self, numbers: Ints) -> Ints:
        """The lengths that the files' own indexes hold. No record is read."""
        raise NotImplementedError

    def files(self) -> Sequence[SourceFile]:
        """The files in order, or none if columns are not to be cached. None is opened for this."""
        return ()

    def joined(self) -> SourceFile | None:
        """All the files as one, if a manifest lists them and their versions take no request."""
        return None

    def wastes_inflated_bytes(self) -> bool:
        """Whether reads so far have mostly inflated bytes that nobody asked for."""
        return False


def describe_files(first: str, count: int) -> str:
    return repr(first) if count == 1 else f"{count:,} files from {first!r} on"


__all__ = ["ReadCost", "RecordSource", "SourceFile", "describe_files"]
