"""Reading from whichever storage a location calls for."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from .._errors import StaleIndexError
from .._kernels.arrays import Allocator, Bytes, new_buffer, runs_of
from .base import Job, Ranges, Storage, StoredFile
from .cache import Cached, Filled, open_sampled_once
from .errors import changed
from .jobs import run_all
from .local import LocalFile, read_local
from .location import Location, Status
from .remote import RemoteFile, fetch, require_same, store_of
from .settings import StorageSettings


class Known(NamedTuple):
    """What an earlier opening of a file saw, or what a manifest says of it."""

    size: int
    version: str  # Empty if it is not known.
    fingerprint: str


def open_file(
    location: Location, settings: StorageSettings | None = None, known: Known | None = None
) -> StoredFile:
    """A file's stored bytes. It raises StaleIndexError unless it is the one that is `known`.

    A local file that has grown since is opened as it was then.
    """
    try:
        file = _open(location, settings or StorageSettings(), known)
    except FileNotFoundError:
        if location.listed_as:
            raise unlike_its_manifest(location, "it is missing") from None
        if known:
            raise changed(location.name, "it was deleted") from None
        raise
    if location.listed_as not in ("", file.fingerprint):
        raise unlike_its_manifest(location, "it has other contents")
    if known and file.fingerprint != known.fingerprint:
        raise changed(location.name, "it has other contents")
    return file


def _open(location: Location, settings: StorageSettings, known: Known | None) -> StoredFile:
    if not location.remote:
        return LocalFile(location, settings.mmap, known.version if known else "")
    if known and not store_of(location).recognises(known.version):
        known = known._replace(version="")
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
    keeps_all = sequential or settings.keeps_all
    if not settings.cache or (plain is file and not file.remote) or (file.remote and not keeps_all):
        return plain
    cached = plain if isinstance(plain, Cached) else Cached(file, plain, settings.cache)
    if not keeps_all:
        return cached
    filled = Filled(cached, settings.mmap, report)
    if plain is not file:
        file.discard_cached()  # The compressed bytes have served their purpose.
    return filled


def read_head(location: Location, size: int) -> bytes:
    """A file's first bytes. A pipe has none, as reading from it would wait."""
    if location.remote:
        return RemoteFile(location, location.status, "unknown").read(0, size)
    if not stat.S_ISREG(os.stat(location.address).st_mode):
        return b""
    with open(location.address, "rb", buffering=0) as file:
        return file.read(size)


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
    if kinds == {LocalFile}:
        read_local(cast(Sequence[LocalFile], storages), ranges, out)
    elif not (kinds <= {LocalFile, Filled} and _gather_as_local(storages, ranges, out)):
        _gather_by_jobs(storages, ranges, out)
    return out


def _gather_as_local(storages: Sequence[Storage], ranges: Ranges, out: Bytes) -> bool:
    """Read the cache's entries as plain files, in one call. False if one needs mending."""
    filled = {n: storage for n, storage in enumerate(storages) if isinstance(storage, Filled)}
    files = [filled[n].file if n in filled else storage for n, storage in enumerate(storages)]
    if None in files:
        return False
    local = cast(list[LocalFile], files)
    starts = np.array([filled[n].start if n in filled else 0 for n in range(len(local))])
    with suppress(StaleIndexError, OSError):
        read_local(local, ranges._replace(starts=ranges.starts + starts[ranges.which]), out)
        rows = [slice(*run) for run in pairwise(runs_of(ranges.which).tolist())]
        if all(
            storage.vouches_for(local[n], ranges.starts[rows[n]], ranges.sizes[rows[n]])
            for n, storage in filled.items()
        ):
            return True
    for storage in filled.values():
        storage.distrust()
    return False


def _gather_by_jobs(storages: Sequence[Storage], ranges: Ranges, out: Bytes) -> None:
    jobs: list[Job] = []
    for storage, (first, stop) in zip(storages, pairwise(runs_of(ranges.which)), strict=True):
        jobs += storage.jobs(ranges.between(first, stop), out)
    remote = any(storage.remote for storage in storages)
    run_all(jobs, remote)
    confirmations: list[Job] = [s.confirm for s in storages if not s.is_confirmed]
    run_all(confirmations, remote)
