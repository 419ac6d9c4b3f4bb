"""What stays in memory of a footer, which pyarrow holds in a kilobyte for each column chunk."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._kernels.arrays import Ints
from ..._storage import made_once

MAGIC, ENCRYPTED_MAGIC = b"PAR1", b"PARE"

Keys = tuple[str, ...] | None  # Names such as "meta/id", or None for every column.


@dataclass(frozen=True, eq=False)
class Directory:
    """A file's row groups, less the empty and the damaged ones.

    A leaf is one of Parquet's own columns: a struct or a map has several. Only those that the file
    was opened for are here, and a column chunk is one leaf of one row group.
    """

    schema: Any  # A FileSchema. A file with no sound footer has none.
    groups: Ints  # Their numbers in the file.
    edges: Ints  # Each one's first row, and then the number of rows.
    leaves: Ints  # Their numbers in the file.
    starts: Ints  # Of the column chunks, as the next two are.  [groups, leaves]
    stored_sizes: Ints
    decoded_sizes: Ints  # An estimate, from the footer alone.
    footer_size: int = 0
    partition: dict[str, str | None] = field(default_factory=dict)
    codec: str | None = None
    _choices: dict[Keys, tuple[Ints, Ints]] = field(default_factory=dict, init=False)

    @classmethod
    def empty(cls) -> "Directory":
        none, chunks = np.arange(0), np.zeros((0, 0), np.int64)
        return cls(None, none, np.zeros(1, np.int64), none, chunks, chunks, chunks)

    @made_once
    def counts(self) -> Ints:
        return np.diff(self.edges)

    @made_once
    def extents(self) -> tuple[Ints, Ints]:
        """Where each group's chunks start and end."""
        ends = (self.starts + self.stored_sizes).max(axis=1, initial=0)
        return np.minimum(self.starts.min(axis=1, initial=2**62), ends), ends

    def chosen(self, keys: Keys) -> Ints:
        """The places in `leaves` of those that the keys need."""
        return self._choice(keys)[0]

    def group_bytes(self, keys: Keys) -> Ints:
        """Decoded, and at least one for each row."""
        return self._choice(keys)[1]

    def row_bytes(self, keys: Keys) -> Ints:
        return -(-self.group_bytes(keys) // self.counts)

    def _choice(self, keys: Keys) -> tuple[Ints, Ints]:
        if keys not in self._choices:
            needed = self.schema.leaves_under(keys) if self.schema else []
            chosen = np.flatnonzero(np.isin(self.leaves, needed))
            sizes = np.maximum(self.decoded_sizes[:, chosen].sum(axis=1), self.counts)
            self._choices[keys] = chosen, sizes
        return self._choices[keys]
