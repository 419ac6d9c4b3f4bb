"""What a manifest says of its files, for a data set that is opened with certain options."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from .._codecs.compression import AUTO, accepts, misnamed
from .._containers.base import Contents, Format
from .._containers.fixed import NPY, FixedFormat
from .._containers.tfrecord import TFRecordFormat
from .._errors import printable
from .._kernels.arrays import Ints
from .._storage.base import Storage
from .._storage.location import Location
from .._storage.once import made_once
from .catalog import Catalog, Entry
from .manifest import Manifest
from .manifest_file import ARRAY_RECORD, FIXED_LENGTH, TFRECORD
from .opening import Opener
from .source import SourceFile


def format_name(format: Format) -> str:
    if isinstance(format, FixedFormat):
        return FIXED_LENGTH
    return TFRECORD if isinstance(format, TFRecordFormat) else ARRAY_RECORD


def skips_damage(format: Format) -> bool:
    return format.framed and format == format.salvaging()


class ListedCatalog(Catalog):
    def __init__(self, manifest: Manifest, opener: Opener) -> None:
        self.locations = self._manifest = manifest
        self._format = opener.format
        self._require_written_for(opener)

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("locations", "_manifest", "_format")}

    @made_once
    def counts(self) -> Ints:
        if isinstance(self._format, FixedFormat):
            return self._count_fixed(self._format)
        return np.ascontiguousarray(self._manifest.file.rows["records"])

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

    def joined(self, index_dir: Location | None, layout: str, exact: bool) -> SourceFile | None:
        manifest = self._manifest
        digest = hashlib.sha256(manifest.file.rows.tobytes())
        for file in range(len(manifest)) if exact else ():
            if not (version := self._current_version(file)):
                return None
            digest.update(os.fsencode(f"{version}\0"))
        records, fingerprint = int(self.counts.sum()), digest.hexdigest()[:32]
        checksum = str(manifest.file.checksum)
        return SourceFile(manifest.location, index_dir, records, fingerprint, checksum, layout)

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
                status = os.stat(self.local_path(file))
                return f"{status.st_size} {status.st_mtime_ns}"
        return ""

    def _require_written_for(self, opener: Opener) -> None:
        header, name = self._manifest.file.header, printable(self._manifest.location.name)
        if header.format != format_name(opener.format):
            raise ValueError(
                f"{name} lists {header.format} files, not {format_name(opener.format)} ones. Open "
                "it with the dataset for those, or write it again: fixed_length=True is for "
                "fixed-length files."
            )
        if header.checked != skips_damage(opener.format):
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

    def _count_fixed(self, format: FixedFormat) -> Ints:
        """The layout is the dataset's to choose, so these counts follow from the sizes."""
        rows = self._manifest.file.rows
        own_headers = format.header_bytes == NPY
        bodies = rows["plain_size"] - (rows["npy_header"] if own_headers else 0)
        sizes, firsts, which = np.unique(bodies, return_index=True, return_inverse=True)
        counts = []
        for size, file in zip(sizes.tolist(), firsts.tolist(), strict=True):
            header = int(rows["npy_header"][file]) if own_headers else 0
            layout = replace(format, header_bytes=header) if own_headers else format
            blank = _Blank(self._manifest.file.name(file), size + header)
            counts.append(layout.contents(blank, b"\0", Contents(0)).records)
        return np.array(counts, np.int64)[which]


class _Blank(Storage):
    """Stands in for a file of which only the size matters."""

    remote = False

    def __init__(self, name: str, size: int) -> None:
        self.name, self.size = name, size

    def read(self, offset: int, size: int) -> bytes:
        return bytes(max(0, min(size, self.size - offset)))

    def confirm(self) -> None:
        pass
