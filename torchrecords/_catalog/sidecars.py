"""Where the files that are derived from a data file, its indexes and columns, are kept.

One may be in `index_dir`, in a folder beside the data, or in the user's cache. There are no locks:
each appears whole under its name, and racing builders all succeed.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress

from .._platform import legal_name
from .._storage import Location, download, made_once, publishing, restrict, split_url, upload

BESIDE = ".torchrecords"


def cache_root() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    chosen = os.environ.get("TORCHRECORDS_CACHE") or os.path.join(home, "torchrecords")
    return os.path.abspath(os.path.expanduser(chosen))


def digest(*words: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(words))).hexdigest()[:16]


def sidecar_location(
    data: Location, fingerprint: str, kind: str, index_dir: Location | None
) -> Location:
    """In `index_dir`, or without one beside the data. `kind` is how the name ends."""
    if index_dir:  # Data from many folders shares it, and names such as part-00000 recur.
        name = f"{_stem(data)}.{fingerprint[:16]}.{kind}"
        return index_dir.joined(name if index_dir.remote else legal_name(name))
    return data.joined("..", BESIDE, f"{_stem(data)}.{kind}")


def is_writable(place: Location) -> bool:
    """For a local place, whose folder this makes."""
    folder = os.path.dirname(place.address)
    with suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    return os.path.isdir(folder) and os.access(folder, os.W_OK)


class Sidecar:
    """The places of one derived file. `edition` tells a remote file's versions apart."""

    def __init__(
        self, data: Location, fingerprint: str, kind: str, index_dir: Location | None, edition: str
    ) -> None:
        self._data, self._kind, self._index_dir, self._edition = data, kind, index_dir, edition
        self.beside = sidecar_location(data, fingerprint, kind, None)
        self.chosen = index_dir and sidecar_location(data, fingerprint, kind, index_dir)

    @made_once
    def cached(self) -> Location:
        data = self._data
        copy = data.name + self._edition if data.remote else os.path.normpath(data.address)
        name = legal_name(f"{_stem(data)}.{digest(copy)}.{self._kind}")
        return Location.of(os.path.join(cache_root(), name))

    @property
    def shared(self) -> Location:
        """Where one that is built ahead of time goes, for everybody who reads the data."""
        return self.chosen or self.beside

    def places(self, beside: bool = True) -> Iterator[Location]:
        """Where to look, the cheapest first."""
        places = [self.chosen] if self.chosen else []
        if beside:
            if self._index_dir:  # It may be a copy of a folder from beside the data.
                places.append(self._index_dir.joined(self.beside.basename))
            places.append(self.beside)
        yield from (place for place in places if not place.remote)
        yield self.cached
        yield from (place for place in places if place.remote)

    def fetch(self, place: Location) -> Location:
        """The local file to read: a remote one is downloaded to the cache."""
        if not place.remote:
            return place
        with self.publishing(self.cached) as draft:
            download(place, draft)
        return self.cached

    def publishing(self, place: Location) -> AbstractContextManager[str]:
        """Yields a file to write, which then takes a local place. It is as private as the data."""
        return publishing(place, [self._data])

    def restrict(self, path: str) -> None:
        """Make one as private as local data has become since it was saved."""
        if not self._data.remote:
            restrict(path, [self._data])

    def upload(self, path: str, wanted: Location | None) -> bool:
        """Copy a local one to `wanted`, if that is in a store that will take it."""
        if wanted and wanted.remote and not split_url(wanted.address).is_web:
            with suppress(OSError, NotImplementedError):
                upload(path, wanted)
                return True
        return False


def _stem(data: Location) -> str:
    """The file's name, shortened where suffixes could take it past 255 bytes."""
    name = data.basename
    return name if len(os.fsencode(name)) <= 200 else f"{name[:40]}-{digest(name)}"
