"""Reading from whichever storage a location calls for."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar, cast

from .._errors import StaleIndexError
from .._kernels.arrays import Allocator, Bytes, new_buffer, runs_of
from .base import Job, Ranges, Storage, StoredFile
from .copies import PlainCopy
from .jobs import run_all
from .local import LocalFile, read_local
from .location import Location, Status
from .remote import fetch
from .remote_file import RemoteFile

_File = TypeVar("_File", bound=StoredFile)


def open_file(
    location: Location, mapped: bool = False, earlier: str = "", status: Status | None = None
) -> StoredFile:
    """A local file that has grown since its `earlier` version is opened as it was then."""
    if location.remote:
        return as_listed(location, lambda: RemoteFile(location, status))
    return as_listed(location, lambda: LocalFile(location, mapped, earlier))


def as_listed(location: Location, opening: Callable[[], _File]) -> _File:
    """The file that `opening` gives, which must be the one in the manifest, if there is one."""
    if not location.listed_as:
        return opening()
    try:
        file = opening()
    except FileNotFoundError:
        raise unlike_its_manifest(location, "it is missing") from None
    if file.fingerprint != location.listed_as:
        raise unlike_its_manifest(location, "it has other contents")
    return file


def unlike_its_manifest(location: Location, how: str) -> StaleIndexError:
    return StaleIndexError(
        f"the file has changed since its manifest was written: {how}. Restore it, or write the "
        "manifest again with `torchrecords index --manifest`.",
        location.name,
    )


def read_whole(location: Location) -> bytes:
    if location.remote:
        return fetch(location)
    with open(location.address, "rb", buffering=0) as file:
        return file.read()


def gather(storages: Sequence[Storage], ranges: Ranges, allocate: Allocator = new_buffer) -> Bytes:
    """The ranges in one new buffer. They are sorted by storage and, unless local, by start."""
    out = allocate(int(ranges.sizes.sum()))
    kinds = set(map(type, storages))
    if PlainCopy in kinds:
        _gather_with_copies(storages, ranges, out)
    elif kinds == {LocalFile}:
        read_local(cast(Sequence[LocalFile], storages), ranges, out)
    else:
        _gather_by_jobs(storages, ranges, out)
    return out


def _gather_with_copies(storages: Sequence[Storage], ranges: Ranges, out: Bytes) -> None:
    files = [storage.file if isinstance(storage, PlainCopy) else storage for storage in storages]
    gather(files, ranges, lambda size: out)
    for storage, (first, stop) in zip(storages, pairwise(runs_of(ranges.which)), strict=True):
        if isinstance(storage, PlainCopy) and storage.needs_checking:
            storage.check(ranges.starts[first:stop], ranges.sizes[first:stop])


def _gather_by_jobs(storages: Sequence[Storage], ranges: Ranges, out: Bytes) -> None:
    jobs: list[Job] = []
    for storage, (first, stop) in zip(storages, pairwise(runs_of(ranges.which)), strict=True):
        jobs += storage.jobs(ranges.between(first, stop), out)
    remote = any(storage.remote for storage in storages)
    run_all(jobs, remote)
    confirmations: list[Job] = [s.confirm for s in storages if not s.is_confirmed]
    run_all(confirmations, remote)
