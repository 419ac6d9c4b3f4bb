"""A table's open files: each is opened when it is needed, and a bounded number stay open."""

import os
import threading
from collections import deque
from contextlib import suppress
from functools import partial

from .._codecs.inflated import Meter
from .._storage import LocalFile, describe, run_all
from .._storage.base import SAMPLE_BYTES
from .catalog import Catalog, local_version
from .damage import warn_of_damage
from .opening import Opener, Shard
from .source import SourceFile

# Local plain files are read at random, and each such read of a closed one would open it.
_MOST_OPEN, _MOST_OPEN_AT_RANDOM = 1024, 16_384


class OpenShards:
    """There is no lock that a fork could inherit held: each step on a dict or a deque is atomic."""

    def __init__(self, catalog: Catalog, opener: Opener, meter: Meter, long_runs: bool) -> None:
        self._catalog, self._opener, self._meter = catalog, opener, meter
        self._most = _MOST_OPEN if long_runs else _MOST_OPEN_AT_RANDOM
        self._remote = len(catalog.remote()) > 0
        self._open: dict[int, Shard] = {}
        self._oldest_first: deque[int] = deque()
        self._opening: dict[tuple[int, int], threading.Lock] = {}  # By process and file.
        self._versions: dict[int, str] = {}  # Of remote files whose version the catalog lacks.

    def get(self, file: int) -> Shard:
        if shard := self._open.get(file):
            return shard
        key = os.getpid(), file
        with self._opening.setdefault(key, threading.Lock()):  # It may mean a scan or a download.
            try:
                return self._open.get(file) or self.keep(file, self.open(file))
            finally:
                self._opening.pop(key, None)

    def get_all(self, files: list[int]) -> list[Shard]:
        with suppress(KeyError):
            return [self._open[file] for file in files]
        found = {file: self._open.get(file) for file in files}
        closed = [file for file, shard in found.items() if shard is None]
        opened = iter(run_all([partial(self.get, file) for file in closed], self._remote))
        return [found[file] or next(opened) for file in files]

    def described(self) -> list[SourceFile]:
        """As `RecordSource.files`."""
        files = range(len(self._catalog.counts))
        entries = list(map(self._catalog.entry, files))
        asks_a_store = self._remote and not all(entry.version for entry in entries)
        versions = run_all([partial(self._version, file) for file in files], asks_a_store)
        return [
            SourceFile(
                self._catalog.locations[file],
                self._opener.settings.index_dir,
                entry.records,
                entry.fingerprint,
                version,
                self._opener.layout,
                entry.size <= 2 * SAMPLE_BYTES,
                partial(self._has_version, file, version),
            )
            for file, entry, version in zip(files, entries, versions, strict=True)
        ]

    def _version(self, file: int) -> str:
        """Of the bytes that a read would give: an open file may have lost its name to another."""
        if (shard := self._open.get(file)) and isinstance(shard.file, LocalFile):
            shard.file.confirm()
            return "{} {}".format(*shard.file.stamp)
        location = self._catalog.locations[file]
        if not location.remote:
            return local_version(location.address)
        # Every read of a remote file is held to its version. A copied manifest does not know it.
        if version := self._catalog.entry(file).version:
            return version
        if location.listed_as and file not in self._versions:
            self._versions[file] = describe(location).version
        return self._versions.get(file, "")

    def _has_version(self, file: int, version: str) -> bool:
        return self._version(file) == version

    def mend(self, file: int) -> Shard:
        return self.keep(file, self.open(file, thorough=True))

    def keep(self, file: int, shard: Shard) -> Shard:
        if file not in self._open:
            self._oldest_first.append(file)
        self._open[file] = shard
        while len(self._oldest_first) > self._most:
            self._open.pop(self._oldest_first.popleft(), None)
        return shard

    def open(self, file: int, thorough: bool = False) -> Shard:
        location, known = self._catalog.locations[file], self._catalog.entry(file)
        if not known.version:
            known = known._replace(version=self._versions.get(file, ""))
        shard = self._opener.reopen(location, known, self._meter, thorough)
        if location.remote and not known.version:
            self._versions[file] = shard.file.version
        if location.listed_as:
            warn_of_damage([shard])
        return shard
