"""The members in some stretches of a tar archive, named as WebDataset names them."""

from dataclasses import dataclass

import numpy as np

from .._kernels import split_bytes, tar, walk_members
from .._kernels.arrays import Bytes, Ints
from .records import Records

KEY = "__key__"


@dataclass(frozen=True)
class Members:
    """The members that belong to samples. Positions are in the buffer that was walked."""

    stretch: Ints  # Which stretch holds each member.
    headers: Ints  # Where its first header starts.
    data: Records  # A stretch's last member may reach past the stretch.
    stops: Ints  # For each stretch: where the walk stopped, and a `Stop`.
    _names: Bytes
    _marks: Ints  # Three rows: where each name starts, where its key ends, and where it ends.

    @classmethod
    def of(cls, stretches: Records) -> "Members":
        total = int(stretches.sizes.sum())
        table = np.empty((total // tar.BLOCK, tar.COLUMNS), np.int64)
        names, stops = np.empty(total, np.uint8), np.empty((len(stretches), 2), np.int64)
        buffer = stretches.buffer
        count = walk_members(buffer, stretches.starts, stretches.sizes, table, names, stops)
        columns = np.ascontiguousarray(table[:count].T)
        data = Records(buffer, columns[tar.DATA], columns[tar.SIZE])
        return cls(columns[tar.RANGE], columns[tar.START], data, stops, names, columns[tar.NAME :])

    def __len__(self) -> int:
        return len(self.stretch)

    def name(self, member: int) -> str:
        start, _, end = self._marks[:, member].tolist()
        return _text(self._names[start:end].tobytes())

    def keys(self, members: Ints | slice = slice(None)) -> list[str]:
        """Each name up to the first dot of its base name."""
        starts, dots = self._marks[0, members], self._marks[1, members]
        return list(map(_text, split_bytes(self._names, starts, dots - starts)))

    def fields(self) -> list[str]:
        """The rest of each name, in lower case."""
        _, dots, ends = self._marks
        stored = split_bytes(self._names, dots + 1, ends - dots - 1)
        spelled = {field: _text(field).lower() for field in set(stored)}
        return list(map(spelled.__getitem__, stored))

    def contents(self, members: Ints) -> list[bytes]:
        return split_bytes(self.data.buffer, self.data.starts[members], self.data.sizes[members])


def _text(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")
