"""Plain local copies of remote and compressed files."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .base import Storage, changed
from .local import LocalFile
from .location import Location
from .publish import discard, draft_for, flush_to_disk, published
from .remote_file import RemoteFile

_PIECE = 4 << 20


@contextmanager
def downloaded(file: RemoteFile, folder: str) -> Iterator[LocalFile]:
    """A remote file as a local one with the same name in errors, for the length of the block."""
    draft = draft_for(os.path.join(folder, "download"))
    try:
        file.save(draft)
        copy = LocalFile(Location(file.name, draft))
        if copy.fingerprint != file.fingerprint:
            raise changed(file.name, "it was replaced while it was downloaded")
        yield copy
    finally:
        discard(draft)


def plain_copy(
    source: Callable[[], Storage],
    original: Storage,
    path: str,
    mapped: bool,
    report: Callable[[float], None],
) -> LocalFile:
    """The copy of `original` at `path`, made from `source()` unless a whole one is there."""
    location = Location(original.name, path)
    with suppress(FileNotFoundError):
        if os.path.getsize(path) == original.size:
            return LocalFile(location, mapped)
    storage = source()
    with published(path) as draft:
        with open(draft, "wb") as out:
            for offset in range(0, storage.size, _PIECE):
                report(offset / storage.size)
                out.write(storage.read(offset, _PIECE))
        flush_to_disk(draft)
    return LocalFile(location, mapped)
