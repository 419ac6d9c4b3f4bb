"""Parquet as a container: a record is a row, and its group is the row group."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from itertools import pairwise
from typing import Any, cast

import numpy as np

from ..._kernels.arrays import Allocator, Ints, runs_of
from ..._timing import DECOMPRESSING, stage
from ..base import Container, ReadCost
from ..contents import Contents, OpenFile, Opening
from ..decoded import Waste
from ..foreign import is_no_shard
from ..records import Records
from ..request import Request
from .directory import ENCRYPTED_MAGIC, MAGIC, Directory, Keys

_AGAINST_WASTE = "or files with smaller row groups"


@dataclass(frozen=True)
class ParquetContainer(Container):
    """Only the columns under `keys` are fetched, and only those must agree among the files."""

    keys: Keys = None
    verify: bool = True
    waste: Waste = field(default_factory=lambda: Waste(_AGAINST_WASTE), compare=False, repr=False)

    name, dataset = "Parquet", "ParquetDataset"
    schema = "torchrecords._schemas.arrow.schema:ArrowSchema"
    suffixes = (".parquet", ".parq", ".pq")
    companions = (".json", ".crc", "_metadata", "_SUCCESS")
    partitioned = True
    compressible = False

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        return head.startswith((MAGIC, ENCRYPTED_MAGIC))

    def is_stray(self, name: str, head: bytes) -> bool:
        return not self.recognises(name, head) and (not head or is_no_shard(name, head))

    def contents(self, file: Opening) -> Contents:
        require_pyarrow()
        from .opening import contents_of

        return contents_of(file, self.keys, self.skip_damage)

    def difference(self, first: Any, other: Any) -> str:
        return (
            f"{first.difference(other)}. Leave that column out with features=, or open the files "
            "as two datasets and concat those."
        )

    def only(self, keys: Hashable) -> "ParquetContainer":
        return self if keys is None else replace(self, keys=cast(Keys, keys))

    def extents(
        self, directories: list[Directory], which: Ints, numbers: Ints
    ) -> tuple[Ints, Ints]:
        starts = _by_group(directories, which, numbers, lambda d: d.extents[0])
        return starts, _by_group(directories, which, numbers, lambda d: d.extents[1]) - starts

    def edges(self, directory: Directory) -> Ints:
        return directory.edges[:-1]

    def position(self, directory: Directory, number: int) -> str:
        return f"row group {directory.groups[directory.edges.searchsorted(number, 'right') - 1]}"

    def sizes(self, directories: list[Directory], which: Ints, numbers: Ints) -> Ints:
        """The mean of each record's row group."""
        return _by_group(directories, which, numbers, lambda d: d.row_bytes(self.keys))

    def cost(
        self, plain_bytes: int, records: int, directories: Callable[[], list[Directory]]
    ) -> ReadCost:
        some = directories()
        sizes = [size for directory in some for size in directory.group_bytes(self.keys).tolist()]
        rows = sum(int(directory.edges[-1]) for directory in some)
        # Weighted by size, as each file ends with a short group.
        unit_bytes = sum(size**2 for size in sizes) // max(1, sum(sizes))
        return ReadCost(sum(sizes) / max(1, rows), True, unit_bytes=unit_bytes, decoded=True)

    def read(self, files: Sequence[OpenFile], request: Request, allocate: Allocator) -> Records:
        from .reading import read_rows

        sizes = self.sizes([file.directory for file in files], request.which, request.local)
        allocate(int(sizes.sum()))  # pyarrow has its own memory, but a stream may refuse so much.
        with stage(DECOMPRESSING):
            return read_rows(files, request, self.keys, self.verify, self.waste)

    def pool(self, parts: list[Records]) -> Callable[[Ints], Records]:
        from .tables import pooled

        return pooled(parts)

    def describe(self, directory: Directory) -> dict[str, Any]:
        return {
            "uncompressed_bytes": int(directory.group_bytes(None).sum()),
            "compression": directory.codec,
            "row_groups": len(directory.groups),
        }


def require_pyarrow() -> None:
    if find_spec("pyarrow") is None:
        raise ImportError(
            'Reading Parquet needs pyarrow. Run: pip install "path/to/torchrecords[parquet]"'
        )


def _by_group(
    directories: list[Directory], which: Ints, numbers: Ints, values: Callable[[Directory], Ints]
) -> Ints:
    """For each record, the value that its row group has. The records ascend."""
    found = np.empty_like(numbers)
    for start, stop in pairwise(runs_of(which).tolist()):
        directory = directories[which[start]]
        counts = np.diff(numbers[start:stop].searchsorted(directory.edges))
        found[start:stop] = np.repeat(values(directory), counts)
    return found
