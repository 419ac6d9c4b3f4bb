"""What turns a batch of records into columns."""

from abc import ABC, abstractmethod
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

    # The protobuf field numbers that lead to values which it takes whole, through `bytes_in`.
    path_to_bytes: bytes | None = None

    @abstractmethod
    def __call__(self, records: Records) -> Column: ...

    def only(self, path: Path) -> "Decoder":
        """A decoder that gives the value at `path`, and as little else as it can."""
        return self

    def recipe(self, path: Path) -> str | None:
        """Names cached columns: only decoders with the same value at `path` share this text."""
        return None

    def stored_key(self, path: Path) -> StoredKey | None:
        """If the value at `path` is one feature of an Example, unchanged."""
        return None

    def default_bytes(self) -> int:
        """The most that defaults add to a record's size."""
        return 0


class Payloads(Decoder):
    """Leaves each record as its bytes."""

    path_to_bytes = b""

    def __repr__(self) -> str:
        return "as bytes"

    def __call__(self, records: Records) -> Column:
        return objects(records.payloads())
