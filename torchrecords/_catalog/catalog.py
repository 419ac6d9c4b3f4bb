"""What is known of a dataset's files without opening them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._kernels.arrays import Ints
from .._storage import Location
from .source import SourceFile


class Entry(NamedTuple):
    """One file, as it was when it was opened."""

    size: int
    plain_size: int
    records: int
    compression: str
    fingerprint: str
    version: str


def local_version(path: str) -> str:
    status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns}"


class Catalog(ABC):
    locations: Sequence[Location]
    counts: Ints  # Of records.
    plain_sizes: Ints

    @abstractmethod
    def entry(self, file: int) -> Entry: ...

    def local_path(self, file: int) -> str:
        return self.locations[file].address

    def joined(self, index_dir: Location | None, layout: str) -> SourceFile | None:
        """As `RecordSource.joined`."""
        return None

    @abstractmethod
    def fingerprints(self) -> list[str]: ...

    @abstractmethod
    def compressed(self) -> Ints:
        """Indices of the compressed files."""

    @abstractmethod
    def remote(self) -> Ints:
        """Indices of the files that are in a store or on the web."""


class OpenedCatalog(Catalog):
    """Of files that were all opened."""

    def __init__(self, locations: Sequence[Location], entries: list[Entry]) -> None:
        self.locations, self._entries = locations, entries
        self.counts = np.array([entry.records for entry in entries], np.int64)
        self.plain_sizes = np.array([entry.plain_size for entry in entries], np.int64)

    def entry(self, file: int) -> Entry:
        return self._entries[file]

    def fingerprints(self) -> list[str]:
        return [entry.fingerprint for entry in self._entries]

    def compressed(self) -> Ints:
        return np.flatnonzero([bool(entry.compression) for entry in self._entries])

    def remote(self) -> Ints:
        return np.flatnonzero([location.remote for location in self.locations])
