"""Reading from whichever storage a location calls for."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

from .._kernels.arrays import Allocator, Bytes, new_buffer, runs_of
from .base import Job, Ranges, Storage, StoredFile
from .jobs import run_all
from .local import LocalFile, read_local
from .location import Location
from .remote import fetch
from .remote_file import RemoteFile


def open_file(location: Location, mapped: bool = False) -> StoredFile:
    return RemoteFile(location) if location.remote else LocalFile(location, mapped)


def read_whole(location: Location) -> bytes:
    if location.remote:
        return fetch(location)
    with open(location.address, "rb", buffering=0) as file:
        return file.read()


def gather(storages: Sequence[Storage], ranges: Ranges, allocate: Allocator = new_buffer) -> Bytes:
    """The ranges in one new buffer. They are sorted by storage and, unless local, by start."""
    out = allocate(int(ranges.sizes.sum()))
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
