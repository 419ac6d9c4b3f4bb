"""What a container is: the part of a format that knows where a file's records lie.

Most formats extend `RangeContainer` or `ScannedContainer`, which do the reading.
`docs/architecture.md` has an example.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

from .._arguments import one_of
from .._codecs.compression import AUTO, PLAIN, accepts, misnamed
from .._kernels.arrays import Allocator, Ints
from .._storage import StoredFile
from .contents import Contents, Damage, OpenFile, Opening
from .foreign import apparent_compression, inflated_head, is_no_shard
from .records import Records
from .request import Request


class ReadCost(NamedTuple):
    record_bytes: float  # The mean.
    compressed: bool = False
    remote: bool = False
    unit_bytes: float = 0  # The bytes that have to be read as one, if several records share them.
    has_runs: bool = True  # Whether neighbouring records are cheaper to read together.
    decoded: bool = False  # Whether records come as columns, which only `pool` can hold together.


@dataclass(frozen=True)
class Container(ABC):
    """A value: it compares by its options, and keeps nothing about any file.

    What it learns of a file goes into that file's `directory`. Several methods are asked about
    record `numbers[i]` of the file with `directories[which[i]]`, where `which` ascends.
    """

    # Whether to check every record when a file is indexed or opened, and leave out the bad ones.
    skip_damage: bool = field(default=False, kw_only=True)

    name: ClassVar[str]  # In manifests, in the names of indexes, and in messages.
    dataset: ClassVar[str]  # The public class that reads it.
    schema: ClassVar[str] = ""  # The "module:Class" of its Schema. With none, records are bytes.

    suffixes: ClassVar[tuple[str, ...]] = ()  # A listing never leaves out a file that has one.
    companions: ClassVar[tuple[str, ...]] = (".json", ".idx")  # It always leaves these out.
    paired_suffix: ClassVar[str] = ""  # Of a second file that each data file needs beside it.
    partitioned: ClassVar[bool] = False  # Whether a folder includes its `key=value` subfolders.
    compressible: ClassVar[bool] = True  # Whether a whole file may be inside gzip or the like.

    way_to_insist: ClassVar[str] = ""  # A sentence on how to read a refused file all the same.
    least_record_bytes: ClassVar[int] = 0  # A manifest that claims more records is damaged.
    counted_key: ClassVar[str] = ""  # The feature whose lengths `lengths` gives.

    # Recognising files.

    @classmethod
    @abstractmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        """Whether these first plain bytes, of the paired file if there is one, are this format."""

    def refuses(self, other: type["Container"]) -> bool:
        """Whether a file that `other` recognises, and this does not, is refused by name."""
        return True

    def is_stray(self, name: str, head: bytes) -> bool:
        """Whether a file that lies among shards is plainly none of them, by its stored bytes."""
        return not self.recognises(name, inflated_head(head)) and is_no_shard(name, head)

    def compression_of(self, file: StoredFile, asked: str) -> str:
        """The file's codec, or PLAIN. An error if that is not what was asked for."""
        if not self.compressible:
            if asked not in (AUTO, PLAIN):
                raise ValueError(f"{self.name} files need no compression type: leave it 'auto'.")
            return PLAIN
        is_plain = self.recognises(file.name, file.head)
        found = PLAIN if is_plain else apparent_compression(file, asked)
        if not accepts(asked, found):
            raise misnamed(file.name, asked, found, file.size)
        return found

    # Finding records.

    def index_kind(self, compression: str) -> str | None:
        """How the name of the file's index ends, if it needs one. No kind serves for another."""
        return "inflate.index" if compression else None

    def layout(self) -> dict[str, Any]:
        """The options that decide what a file's records are. Columns name them."""
        return {}

    def identity(self) -> list[Any]:
        """What saved states must agree in, beside the files' fingerprints and counts."""
        return list(self.layout().values())

    @property
    def overlaps(self) -> bool:
        """Whether neighbouring records share bytes."""
        return False

    def salvaging(self) -> "Container":
        return replace(self, skip_damage=True)

    @abstractmethod
    def contents(self, file: Opening) -> Contents:
        """What the file holds. Without `skip_damage`, damage raises CorruptRecordError."""

    def difference(self, first: Any, other: Any) -> str:
        """Says how a file's `Contents.schema` differs from the first file's, and what to do."""
        return (
            f"it holds {other}, and the first file holds {first}. Open them as two datasets, and "
            "concat those."
        )

    def other_damage(self, file: OpenFile) -> list[Damage]:
        """For `verify`: damage to bytes that no record needs."""
        return []

    @abstractmethod
    def extents(self, directories: list[Any], which: Ints, numbers: Ints) -> tuple[Ints, Ints]:
        """The start and size of the plain bytes that each record needs: itself, or its group."""

    def edges(self, directory: Any) -> Ints | None:
        """The first record of each group that is decoded as one, if the file has such groups."""
        return None

    def position(self, directory: Any, number: int) -> str:
        """How the format itself names a record's place, such as "line 12", for errors."""
        return ""

    # Reading records.

    def only(self, keys: Hashable) -> "Container":
        """One that reads no more than a decoder with these `keys` needs, from the same files."""
        return self

    @abstractmethod
    def read(self, files: Sequence[OpenFile], request: Request, allocate: Allocator) -> Records:
        """The records in the order asked. A bad one raises RowError, with its row in that order."""

    def pool(self, parts: list[Records]) -> Callable[[Ints], Records]:
        """If `cost.decoded`: a function that takes rows of these reads' results, end to end."""
        raise NotImplementedError

    def sizes(self, directories: list[Any], which: Ints, numbers: Ints) -> Ints:
        """How many bytes each record takes once it is read. An estimate will do."""
        return self.extents(directories, which, numbers)[1]

    def lengths(self, directories: list[Any], which: Ints, numbers: Ints) -> Ints:
        """The length of each record's `counted_key`, without reading it."""
        raise NotImplementedError

    def cost(
        self, plain_bytes: int, records: int, directories: Callable[[], list[Any]]
    ) -> ReadCost:
        """For all the files together. `directories` gives those of a few, and may open them."""
        return ReadCost(plain_bytes / max(1, records))

    # Manifests and the command line.

    def header_size(self, file: OpenFile) -> int:
        """What a manifest keeps for `count_by_size`."""
        return 0

    def count_by_size(self, name: Callable[[int], str], sizes: Ints, headers: Ints) -> Ints | None:
        """Each listed file's records, where options that a manifest lacks decide their number."""
        return None

    def describe(self, directory: Any) -> dict[str, Any]:
        """What `torchrecords info --json` adds or corrects about a file."""
        return {}


def skips_damage(on_corrupt: str) -> bool:
    return one_of("on_corrupt", on_corrupt, "raise", "skip") == "skip"


def remedy(state: str) -> str:
    return (
        f'The file is {state}: copy it again, or pass on_corrupt="skip" to use the sound records.'
    )


__all__ = ["Container", "Contents", "OpenFile", "Opening", "ReadCost", "remedy", "skips_damage"]
