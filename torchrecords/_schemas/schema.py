"""What the command line and inference ask of a format's records, with no Feature to go by."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

from .._catalog.source import RecordSource
from .._containers.base import Container
from .._containers.records import Records
from .column_cache import share_column
from .decoder import Decoder
from .guess import Guess


class FeatureSummary(NamedTuple):
    """What the records that were looked at hold under one key."""

    type: str | None
    length: tuple[int, int]  # The fewest and the most values.
    present: float  # The share of the records that have it.
    steps: tuple[int, int] | None = None  # For a sequence of such lists.


class Description(NamedTuple):
    """What `torchrecords info` says of the records."""

    payload: str  # What one record is, such as "Example".
    looked_at: int = 0
    features: Mapping[str, FeatureSummary] = {}
    sequence_features: Mapping[str, FeatureSummary] = {}
    code: str = ""  # To paste into a program.
    note: str = ""  # Shown in place of the features.


class Schema:
    """A container names its subclass. This one is for records that are just bytes."""

    def __init__(self, source: RecordSource) -> None:
        self.source = source

    def describe(self, most: int | None) -> Description:
        """From up to `most` records, or from as many as take about a second."""
        return Description("bytes", note="The records are bytes, with no features.")

    def features(self, most: int | None) -> dict[str, Guess]:
        """What `infer_features` gives."""
        raise ValueError(f"The records of {self.source!r} have no features to infer.")

    def value(self, record: Records) -> Any:
        """One record as dicts, lists, arrays, numbers, text and bytes."""
        return record.payloads()[0]

    def shown(self, record: Records) -> dict[str, Any]:
        """What `torchrecords head --json` adds to a record's place."""
        value = self.value(record)
        return {"fields" if isinstance(value, dict) else "payload": value}

    def decoder(self, key: str) -> Decoder:
        """One that gives `key` as inference would."""
        raise ValueError("These records have no features, so --column and --lengths do not apply.")

    def save_column(self, key: str, lengths: bool, force: bool, workers: int | None) -> bool:
        """Save it where other users of the files will find it. False if no record has the key."""
        share_column(self.source, self.decoder(key), key, lengths, force, workers)
        return True

    def join_column(self, key: str, lengths: bool) -> None:
        """After `save_column`: make one file of it, if the source has a manifest."""


def schema_of(container: Container, source: RecordSource) -> Schema:
    if not container.schema:
        return Schema(source)
    module, _, name = container.schema.partition(":")
    kind: type[Schema] = getattr(import_module(module), name)
    return kind(source)
