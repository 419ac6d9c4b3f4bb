"""What turns a batch of records into columns."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from .._containers.records import Records
from .columns import Column, objects
from .spec import Layout

Path = tuple[str, ...]  # The keys from a sample down to one of its values.


class StoredKey(NamedTuple):
    """Where in an Example a value comes from, and how it is read."""

    section: int
    key: bytes
    layout: Layout


class Decoder(ABC):
    """Runs none of the user's code, and is safe under threads. A bad record raises RowError."""

    keys: Hashable = None  # What it needs of each record, for `Container.only`. None is all.

    @abstractmethod
    def __call__(self, records: Records) -> Column: ...

    def only(self, path: Path) -> "Decoder":
        """A decoder that gives the value at `path`, and as little else as it can."""
        return self

    def under(self, names: Sequence[str]) -> "Decoder":
        """A decoder that gives the values under these names, and as little else as it can."""
        return self

    def holds(self, records: Records, path: Path) -> bool:
        """Whether any of the records has the key at all, even as an empty list."""
        return True

    def recipe(self, path: Path) -> str | None:
        """Names cached columns: only decoders with the same value at `path` share this text."""
        return None

    def lengths_recipe(self, path: Path) -> str | None:
        """As `recipe`, for a column of lengths, which decoders of other dtypes may share."""
        return self.recipe(path)

    def stored_key(self, path: Path) -> StoredKey | None:
        """If the value at `path` is one feature of an Example, unchanged."""
        return None

    def default_bytes(self) -> int:
        """The most that defaults add to a record's size."""
        return 0


class Payloads(Decoder):
    """Leaves each record as its bytes."""

    def __repr__(self) -> str:
        return "as bytes"

    def __call__(self, records: Records) -> Column:
        return objects(records.payloads())
