"""Reading from whichever storage a location calls for."""

import os
import stat
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar, cast

from .._errors import StaleIndexError
from .._kernels.arrays import Allocator, Bytes, new_buffer, runs_of
from .base import Job, Ranges, Storage, StoredFile, changed
from .cached import Cached, open_sampled_once
from .copies import PlainCopy
from .jobs import run_all
from .local import LocalFile, read_local
from .location import Location, Status
from .remote import fetch
from .remote_file import RemoteFile
from .settings import StorageSettings
from .transfer import require_same

_File = TypeVar("_File", bound=StoredFile)


class Known(NamedTuple):
    """What an earlier opening of a file saw, or what a manifest says of it."""

    size: int
    version: str  # Empty if it is not known.
    fingerprint: str


def open_file(
    location: Location,
    settings: Any = None,
    known: Any = None,
    status: Status | None = None,
) -> StoredFile:
    """A file's stored bytes. It raises StaleIndexError unless it is the one that is `known`.

    A local file that has grown since is opened as it was then.
    """
    if isinstance(settings, bool):
        if location.remote:
            return as_listed(location, lambda: RemoteFile(location, status))
        return as_listed(location, lambda: LocalFile(location, settings, known or ""))
    settings = settings or StorageSettings()
    try:
        file = as_listed(location, lambda: _open(location, settings, known))
    except FileNotFoundError:
        if known is None:
            raise
        raise changed(location.name, "it was deleted") from None
    if known and file.fingerprint != known.fingerprint:
        raise changed(location.name, "it has other contents")
    return file


def _open(location: Location, settings: StorageSettings, known: Known | None) -> StoredFile:
    if not location.remote:
        return LocalFile(location, settings.mmap, known.version if known else "")
    if not settings.cache:
        if known and known.version:  # Each read checks the version.
            return RemoteFile(location, Status(known.size, known.version), known.fingerprint)
        return RemoteFile(location, None if known else location.status)
    file = open_sampled_once(location, settings.cache, None if known else location.status)
    if known:
        require_same(file.name, Status(known.size, known.version), Status(file.size, file.version))
    return Cached(file, file, settings.cache)


def ready_to_read(
    file: StoredFile,
    plain: Storage,
    settings: StorageSettings,
    sequential: bool = False,
    report: Callable[[float], None] = lambda fraction: None,
) -> Storage:
    """What to read a file's plain bytes from: `plain` itself, or the cache.

    `plain` is `file` unless that is compressed. If it can only be read in order it is `sequential`.
    """
    fill = sequential or settings.keeps_all
    if not settings.cache or (plain is file and not file.remote):
        return plain
    if file.remote and not fill:
        return plain
    cached = plain if isinstance(plain, Cached) else Cached(file, plain, settings.cache)
    if fill:
        cached.fill()
    return cached


def read_head(location: Location, size: int) -> bytes:
    """A file's first bytes. A pipe has none, as reading from it would wait."""
    if location.remote:
        return RemoteFile(location, location.status, "unknown").read(0, size)
    if not stat.S_ISREG(os.stat(location.address).st_mode):
        return b""
    with open(location.address, "rb", buffering=0) as file:
        return file.read(size)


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
