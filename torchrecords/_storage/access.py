"""Reading from whichever storage a location calls for."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar, cast

import numpy as np

from .._kernels.arrays import Bytes, runs_of
from .base import Job, Ranges, Storage, StoredFile
from .local import LocalFile, read_local
from .location import Location
from .remote import RemoteFile, fetch

_T = TypeVar("_T")

REQUESTS_AT_ONCE = 32


def open_file(location: Location, mapped: bool = False) -> StoredFile:
    return RemoteFile(location) if location.remote else LocalFile(location, mapped)


def read_whole(location: Location) -> bytes:
    if location.remote:
        return fetch(location)
    with open(location.address, "rb", buffering=0) as file:
        return file.read()


def gather(storages: Sequence[Storage], ranges: Ranges) -> Bytes:
    """The ranges in one new buffer. They are sorted by storage and, unless local, by start."""
    out = np.empty(ranges.sizes.sum(), np.uint8)
    if set(map(type, storages)) == {LocalFile}:
        read_local(cast(Sequence[LocalFile], storages), ranges, out)
        return out
    jobs: list[Job] = []
    for storage, (first, stop) in zip(storages, pairwise(runs_of(ranges.which)), strict=True):
        jobs += storage.jobs(ranges.between(first, stop), out)
    remote = any(storage.remote for storage in storages)
    run_all(jobs, remote)
    run_all([storage.confirm for storage in storages], remote)
    return out


def run_all(jobs: Sequence[Callable[[], _T]], remote: bool) -> list[_T]:
    """The results in order. Remote jobs mostly wait, so they run side by side."""
    if not remote or len(jobs) < 2:
        return [job() for job in jobs]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE, "torchrecords-fetch") as pool:
        return list(pool.map(lambda job: job(), jobs))
