"""A manifest as a list of files: finding where they are, and telling one from a data file."""

import hashlib
import os
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, overload

from .._errors import CorruptRecordError, StaleIndexError, printable
from .._platform import absolute_path, with_forward_slashes
from .._storage import Location, describe, is_url, made_once, read_head, read_whole, split_url
from .manifest_file import MAGIC, MAX_BYTES, ManifestFile, UnusableManifestError


class Manifest(Sequence[Location]):
    """A pickled copy reads the file again when it needs it."""

    def __init__(self, location: Location, data: bytes) -> None:
        self.location = location
        self.file = self._parse(data)
        self._checksum, self._length = self.file.checksum, self.file.header.files

    @made_once
    def file(self) -> ManifestFile:
        with suppress(FileNotFoundError):
            file = self._parse(read_whole(self.location))
            if file.checksum == self._checksum:
                return file
        raise StaleIndexError(
            "the manifest was replaced or deleted after it was opened. Restore it, or create the "
            "dataset again.",
            self.location.name,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("location", "_checksum", "_length")}

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, file: int) -> Location: ...
    @overload
    def __getitem__(self, file: slice) -> list[Location]: ...
    def __getitem__(self, file: int | slice) -> Location | list[Location]:
        if isinstance(file, slice):
            return [self[number] for number in range(self._length)[file]]
        number = range(self._length)[file]
        name, listed_as = self.file.name(number), self.file.entry(number).fingerprint
        if is_url(name) or self.location.remote:
            return replace(self._remote(name), listed_as=listed_as)
        shown = os.path.normpath(os.path.join(os.path.dirname(self.location.name), name))
        return Location(shown, self.local_path(number), self.location.options, listed_as)

    def local_path(self, file: int) -> str:
        name = self.file.name(file)
        path = absolute_path(name, self._folder)
        return os.path.normpath(path) if name.startswith("..") else path

    def knows_version(self, file: int) -> bool:
        """A copy of a file has another ETag, and a local file may merely have been touched."""
        return self._is_at_home if self.location.remote else is_url(self.file.name(file))

    @made_once
    def _is_at_home(self) -> bool:
        return self.file.header.home == home_of(self.location)

    @made_once
    def _folder(self) -> str:
        return os.path.join(os.path.dirname(self.location.address), "")

    def _remote(self, name: str) -> Location:
        """Whoever wrote a remote manifest must not steer the caller's credentials elsewhere."""
        if not self.location.remote:
            return Location.of(name, self.location.options)
        if not is_url(name) and not name.startswith("/") and "::" not in name:
            found = self.location.joined("..", *name.split("/"))
            if _store_of(found) == _store_of(self.location):
                return found
        raise CorruptRecordError(
            f"the manifest lists '{printable(name)}', which is outside its own bucket or host. "
            "Read it from a local disk, or write it again beside the data.",
            self.location.name,
        )

    def _parse(self, data: bytes) -> ManifestFile:
        try:
            return ManifestFile(data)
        except UnusableManifestError as error:
            raise CorruptRecordError(str(error), self.location.name) from None


def home_of(manifest: Location) -> str:
    if not manifest.remote:
        return ""
    return hashlib.sha256(os.fsencode(manifest.joined("..").name)).hexdigest()[:16]


def listed_name(file: Location, manifest: Location) -> str:
    """How a manifest at that place names the file."""
    if not file.remote and not manifest.remote:
        path, home = with_forward_slashes(file.address), with_forward_slashes(manifest.address)
        with suppress(ValueError):  # No relative path leads to another drive.
            return with_forward_slashes(os.path.relpath(path, os.path.dirname(home)))
        return path
    if not manifest.remote and file.name == file.address:
        return file.address
    if file.remote and manifest.remote and _store_of(file) == _store_of(manifest):
        folder = posixpath.dirname(split_url(manifest.address).path)
        return posixpath.relpath(split_url(file.address).path or "/", folder or "/")
    raise ValueError(
        f"{printable(manifest.name)} cannot list {printable(file.name)}. A manifest holds no "
        "credentials and no query, and a remote one lists only its own bucket or host. Write it "
        "beside the data, and pass credentials in storage_options."
    )


def _store_of(location: Location) -> tuple[str, str, str]:
    url = split_url(location.address)
    return url.before, url.root, url.after


def is_manifest(head: bytes) -> bool:
    return head.startswith(MAGIC)


def manifest_at(location: Location) -> Manifest | None:
    """None if the file is something else."""
    if location.remote:
        location = replace(location, status=location.status or describe(location))
    if not is_manifest(read_head(location, len(MAGIC))):
        return None
    size = location.status.size if location.status else os.path.getsize(location.address)
    if size and size > MAX_BYTES:
        raise CorruptRecordError(
            f"the manifest has {size:,} bytes, and the limit is {MAX_BYTES:,}. Write several, and "
            "concat their datasets.",
            location.name,
        )
    return read_manifest(location)


def read_manifest(location: Location) -> Manifest:
    return Manifest(location, read_whole(location))
