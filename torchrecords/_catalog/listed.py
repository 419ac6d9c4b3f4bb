"""What a manifest says of its files, for a dataset that is opened with certain options."""

import hashlib
import os
from contextlib import suppress
from typing import Any

import numpy as np

from .._codecs.compression import AUTO, accepts, misnamed
from .._containers.recognition import container_named
from .._errors import printable
from .._kernels.arrays import Ints
from .._storage import Location, made_once
from .catalog import Catalog, Entry, local_version
from .manifest import Manifest
from .opening import Opener
from .source import SourceFile


class ListedCatalog(Catalog):
    def __init__(self, manifest: Manifest, opener: Opener) -> None:
        self.locations = self._manifest = manifest
        self._container = opener.container
        self._require_written_for(opener)

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("locations", "_manifest", "_container")}

    @made_once
    def counts(self) -> Ints:
        file, rows = self._manifest.file, self._manifest.file.rows
        counts = self._container.count_by_size(file.name, rows["plain_size"], rows["npy_header"])
        return np.ascontiguousarray(rows["records"]) if counts is None else counts

    @property
    def plain_sizes(self) -> Ints:  # type: ignore[override]
        return self._manifest.file.rows["plain_size"]

    def entry(self, file: int) -> Entry:
        entry = self._manifest.file.entry(file)
        version = entry.version if self._manifest.knows_version(file) else ""
        return entry._replace(records=int(self.counts[file]), version=version)

    def local_path(self, file: int) -> str:
        return self._manifest.local_path(file)

    def fingerprints(self) -> list[str]:
        return self._manifest.file.fingerprints()

    def joined(self, index_dir: Location | None, layout: str) -> SourceFile | None:
        manifest = self._manifest
        digest = hashlib.sha256(manifest.file.rows.tobytes())
        for file in range(len(manifest)):
            if not (version := self._current_version(file)):
                return None
            digest.update(os.fsencode(f"{version}\0"))
        records, fingerprint = int(self.counts.sum()), digest.hexdigest()[:32]
        place = manifest.location
        version = str(manifest.file.checksum) if place.remote else local_version(place.address)
        return SourceFile(place, index_dir, records, fingerprint, version, layout)

    def compressed(self) -> Ints:
        return self._manifest.file.compressed()

    def remote(self) -> Ints:
        manifest = self._manifest
        return np.arange(len(manifest)) if manifest.location.remote else manifest.file.urls

    def _current_version(self, file: int) -> str:
        """Or "", if only a request would tell. A remote file is held to it when it is read."""
        if self._manifest.knows_version(file):
            return self._manifest.file.version(file)
        if not self._manifest.location.remote:
            with suppress(OSError):
                return local_version(self.local_path(file))
        return ""

    def _require_written_for(self, opener: Opener) -> None:
        header, name = self._manifest.file.header, printable(self._manifest.location.name)
        container, listed = opener.container, container_named(header.format)
        if listed and listed.name != container.name:
            raise ValueError(
                f"{name} lists {listed.name} files, not {container.name} ones. Open it with "
                f"{listed.dataset}, or write it again: fixed_length=True is for fixed-length files."
            )
        if header.checked != container.skip_damage:
            written = "skip" if header.checked else "raise"
            raise ValueError(
                f'{name} has the counts of on_corrupt="{written}". Open it with that, or write it '
                "again with the other."
            )
        for code, found in enumerate(header.compressions):
            files = np.flatnonzero(self._manifest.file.rows["compression"] == code)
            if not len(files):
                continue
            first = self._manifest[int(files[0])]
            if opener.compression != AUTO and not accepts(opener.compression, found):
                raise misnamed(first.name, opener.compression, found, 1)
            opener.require_readable(first.name, found)
