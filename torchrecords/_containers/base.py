"""What a format of record files is."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from .._kernels.arrays import Bytes, Ints
from .._storage.base import Storage, StoredFile
from .records import Records

# What an index is for. Each has a file name of its own, so none can serve in another's place.
RECORDS, CHECKED, INFLATE = "index", "checked.index", "inflate.index"

Bounds = tuple[Bytes, int]  # From an index: record i's start and end are the int64s at i * stride.


class Contents(NamedTuple):
    """What one file holds."""

    records: int
    directory: Any = None  # What its format's `extents` needs to know of this file.


class Format(ABC):
    """Formats are values: they compare by their options, and keep nothing about any file."""

    framed: bool  # Whether records carry their own lengths and checksums.

    @abstractmethod
    def compression_of(self, file: StoredFile, asked: str) -> str:
        """What the file is compressed with. An error if that is not what was asked for."""

    @abstractmethod
    def index_kind(self, compression: str) -> str | None:
        """Which index a file needs, if any."""

    @abstractmethod
    def contents(self, plain: Storage, head: bytes, listed: Contents) -> Contents:
        """`head` is the first plain bytes, if they are at hand. `listed` is what the index says."""

    @abstractmethod
    def is_stray(self, name: str, head: bytes) -> bool:
        """Whether a file that lies among shards is plainly none of them."""

    @abstractmethod
    def extents(self, directories: list[Any], which: Ints, numbers: Ints) -> tuple[Ints, Ints]:
        """The start and size of record `numbers[i]` of file `which[i]`, which ascends."""

    @abstractmethod
    def unwrap(self, buffer: Bytes, starts: Ints, sizes: Ints) -> Records:
        """The payloads of the extents that were read into `buffer`. Bad ones raise RowError."""

    @abstractmethod
    def mean_record(self, size: int, count: int) -> float:
        """The bytes to read for one of the `count` records in `size` plain bytes."""

    @abstractmethod
    def layout(self) -> dict[str, Any]:
        """The options that decide where records lie. They are part of saved states."""

    @abstractmethod
    def salvaging(self) -> "Format":
        """This format, checking every record while indexing and leaving out the damaged ones."""
