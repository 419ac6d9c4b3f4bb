"""A batch of records in one buffer, and the place of one in its file."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._kernels import copy_ranges, split_bytes
from .._kernels.arrays import Allocator, Buffer, Bytes, Ints, new_buffer, offsets_of


@dataclass(frozen=True)
class Records:
    """Record i is `buffer[starts[i] : starts[i] + sizes[i]]`. The buffer is never used again."""

    buffer: Bytes
    starts: Ints
    sizes: Ints

    @classmethod
    def of(cls, payloads: list[bytes]) -> "Records":
        sizes = np.array([len(payload) for payload in payloads], np.int64)
        return cls(
            np.frombuffer(bytearray().join(payloads), np.uint8), offsets_of(sizes)[:-1], sizes
        )

    @classmethod
    def gathered(
        cls,
        sources: list[Buffer],
        which: Ints,
        starts: Ints,
        sizes: Ints,
        allocate: Allocator = new_buffer,
    ) -> "Records":
        """A copy of some ranges, back to back."""
        offsets = offsets_of(sizes)
        buffer = allocate(int(offsets[-1]))
        copy_ranges(sources, which, starts, sizes, offsets[:-1], buffer)
        return cls(buffer, offsets[:-1], sizes)

    def __len__(self) -> int:
        return len(self.starts)

    def taken(self, rows: Ints) -> "Records":
        """A copy of some of the records."""
        return self.gathered(
            [self.buffer], np.zeros_like(rows), self.starts[rows], self.sizes[rows]
        )

    def joined(self) -> Bytes:
        """The records' bytes, in order and with nothing between them."""
        offsets = offsets_of(self.sizes)
        if offsets[-1] == len(self.buffer) and (self.starts == offsets[:-1]).all():
            return self.buffer
        which = np.zeros(len(self), np.int64)
        return self.gathered([self.buffer], which, self.starts, self.sizes).buffer

    def payloads(self) -> list[bytes]:
        return split_bytes(self.buffer, self.starts, self.sizes)


class _Place(NamedTuple):
    path: str
    record: int
    offset: int


class Place(_Place):
    """Where a record is: its file, its number there, and its offset in the uncompressed bytes."""

    hint = ""  # How its format names the place, such as "line 12". Errors show it.
