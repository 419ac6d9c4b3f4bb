"""Files that are one record each."""

import copy
import hashlib
import os
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from .._containers.records import Place, Records
from .._kernels import split_bytes
from .._kernels.arrays import Allocator, Array, Ints, new_buffer, offsets_of
from .._platform import with_forward_slashes
from .._storage import (
    Location,
    StorageOptions,
    describe,
    is_url,
    made_once,
    public_name,
    read_whole,
    run_all,
)
from .source import ReadCost, RecordSource, describe_files

PATH, DATA = "path", "data"


class WholeFiles(RecordSource):
    """The paths are packed into two arrays.

    A list of strings would be copied into every forked worker, by its reference counts. `hold`
    wraps each array in whatever the caller has for sharing it with spawned ones.
    """

    def __init__(
        self, paths: list[str], options: StorageOptions, hold: Callable[[Array], Any]
    ) -> None:
        encoded = [os.fsencode(path) for path in paths]
        self._text = hold(np.frombuffer(bytearray().join(encoded), np.uint8))
        self._offsets = hold(offsets_of(np.array([len(path) for path in encoded], np.int64)))
        self._directory, self._options = os.getcwd(), options
        self._keys: Hashable = None  # With any, a record starts with its path and a zero byte.
        self._remote = any(map(is_url, paths))
        # A stat of each of a million files is too slow, so their names identify them.
        names = list(map(public_name if self._remote else with_forward_slashes, paths))
        shared = len(_common_folder(names))
        digest = hashlib.sha256()
        for name in names:
            digest.update(os.fsencode(name[shared:].lstrip("/")) + b"\0")
        self._identity = digest.hexdigest()

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __repr__(self) -> str:
        return describe_files(self.locate(0).path, len(self))

    @made_once
    def cost(self) -> ReadCost:
        if self._keys == (PATH,):
            return ReadCost(len(self._text) / len(self) + 1, has_runs=False)
        sample = self._locations(np.unique(np.linspace(0, len(self) - 1, 16).astype(np.int64)))
        sizes = run_all([partial(_size, location) for location in sample], self._remote)
        # Remote or not, no order makes the reads longer.
        return ReadCost(sum(sizes) / len(sizes), has_runs=False)

    def identity(self) -> str:
        return self._identity

    def read(self, numbers: Ints, allocate: Allocator = new_buffer) -> Records:
        locations = self._locations(numbers)
        contents = [b""] * len(locations)
        if self._keys != (PATH,):
            contents = run_all([partial(read_whole, at) for at in locations], self._remote)
        if self._keys is None:
            return Records.of(contents)
        pairs = zip(locations, contents, strict=True)
        return Records.of([b"\0".join((os.fsencode(at.name), data)) for at, data in pairs])

    def only(self, keys: Hashable) -> "WholeFiles":
        if keys == self._keys:
            return self
        twin = copy.copy(self)
        vars(twin).update(_keys=keys)
        vars(twin).pop("cost", None)
        return twin

    def sizes(self, numbers: Ints) -> Ints:
        return np.full(len(numbers), int(self.cost.record_bytes))

    def locate(self, number: int) -> Place:
        return Place(self._locations(np.array([number]))[0].name, 0, 0)

    def _locations(self, numbers: Ints) -> list[Location]:
        offsets = np.asarray(self._offsets)
        starts = offsets[numbers]
        paths = split_bytes(np.asarray(self._text), starts, offsets[numbers + 1] - starts)
        return [Location.of(os.fsdecode(path), self._options, self._directory) for path in paths]


def _common_folder(names: list[str]) -> str:
    """`os.path.commonpath` would rewrite URLs."""
    folder, last = min(names), max(names)
    while folder := folder.rpartition("/")[0]:
        if last.startswith(f"{folder}/"):
            break
    return folder


def _size(location: Location) -> int:
    if location.remote:
        return describe(location).size or 0
    return os.path.getsize(location.address)
