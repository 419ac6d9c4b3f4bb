"""What turns a batch of records into columns."""

from abc import ABC, abstractmethod

from .._formats.records import Records
from .columns import Column, objects

Path = tuple[str, ...]  # The keys from a sample down to one of its values.


class Decoder(ABC):
    """Runs none of the user's code, and is safe under threads. A bad record raises RowError."""

    @abstractmethod
    def __call__(self, records: Records) -> Column: ...

    def only(self, path: Path) -> "Decoder":
        """A decoder that gives the value at `path`, and as little else as it can."""
        return self


class Payloads(Decoder):
    """Leaves each record as its bytes."""

    def __repr__(self) -> str:
        return "as bytes"

    def __call__(self, records: Records) -> Column:
        return objects(records.payloads())
