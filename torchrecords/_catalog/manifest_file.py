"""The manifest file, as `docs/formats.md` specifies it."""

import json
import os
import re
import struct
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from .._codecs.compression import CODECS
from .._containers.recognition import container_named
from .._kernels.arrays import Array, Ints
from .._kernels.crc import crc32c
from .._storage import is_url
from .catalog import Entry

MAGIC = b"\x89TRMANIF"
VERSION = 1
MAX_BYTES = 1 << 30

_PREAMBLE = struct.Struct("<8sIII")  # Magic, version, the header's size, the CRC of what follows.
_MAX_HEADER = 64 << 10
_ROW = np.dtype(
    [
        ("size", "<i8"),
        ("plain_size", "<i8"),
        ("records", "<i8"),
        ("npy_header", "<u4"),
        ("compression", "<u4"),
        ("fingerprint", "u1", 16),
    ]
)
_DAMAGED = "Copy it again, or write it again with `torchrecords index --manifest`."


class UnusableManifestError(ValueError):
    """What is wrong with it, and what to do."""


@dataclass(frozen=True)
class Header:
    files: int
    format: str
    checked: bool  # Whether damaged records were left out of the counts.
    compressions: list[str]
    home: str  # A hash of the URL of the folder that it was written to, or "".
    notes: list[str]  # What a format has to know of all its files. Stored only if there are any.


@dataclass(frozen=True)
class Listed:
    name: str  # A path from the manifest's folder, or a URL.
    entry: Entry
    npy_header: int = 0


def encode_manifest(
    format: str, checked: bool, home: str, files: Sequence[Listed], notes: Collection[str] = ()
) -> bytes:
    compressions = sorted({file.entry.compression for file in files})
    about = asdict(Header(len(files), format, checked, compressions, home, sorted(notes)))
    header = json.dumps(
        {key: value for key, value in about.items() if notes or key != "notes"}
    ).encode()
    if len(header) > _MAX_HEADER:
        raise ValueError("The files have too many columns for a manifest. Open them without one.")
    rows = np.zeros(len(files), _ROW)
    for field in ("size", "plain_size", "records"):
        rows[field] = [getattr(file.entry, field) for file in files]
    rows["npy_header"] = [file.npy_header for file in files]
    rows["compression"] = [compressions.index(file.entry.compression) for file in files]
    fingerprints = bytes.fromhex("".join(file.entry.fingerprint for file in files))
    rows["fingerprint"] = np.frombuffer(fingerprints, np.uint8).reshape(-1, 16)
    text = os.fsencode("".join(f"{file.name}\0{file.entry.version}\0" for file in files))
    body = header + rows.tobytes() + text
    return _PREAMBLE.pack(MAGIC, VERSION, len(header), crc32c(body)) + body


class ManifestFile:
    """It stays bytes and arrays: objects for each file would be copied into every forked worker."""

    def __init__(self, data: bytes) -> None:
        _require(len(data) >= _PREAMBLE.size and data.startswith(MAGIC), "it is cut short")
        _, version, header_size, self.checksum = _PREAMBLE.unpack_from(data)
        if version != VERSION:
            raise UnusableManifestError(
                f"the manifest has version {version}, and this release reads version {VERSION}. "
                "Upgrade torchrecords."
            )
        body = memoryview(data)[_PREAMBLE.size :]
        _require(crc32c(body) == self.checksum, "its CRC does not match")
        _require(header_size <= min(_MAX_HEADER, len(body)), "its header is too long")
        self.header = _parse_header(bytes(body[:header_size]))
        count = self.header.files
        _require(0 < count <= (len(body) - header_size) // _ROW.itemsize, "it lacks rows")
        self.rows: Array = np.frombuffer(body, _ROW, count, header_size)
        self._data, first = data, _PREAMBLE.size + header_size + self.rows.nbytes
        ends = np.flatnonzero(np.frombuffer(data, np.uint8)[first:] == 0) + first + 1
        _require(len(ends) == 2 * count and ends[-1] == len(data), "it lacks names")
        self._starts: Ints = np.append(first, ends)
        self._check_rows()
        urls = [found.start() for found in re.compile(rb"://").finditer(data, first)]
        texts = np.searchsorted(self._starts, urls, "right") - 1
        self.urls: Ints = np.unique(texts[texts % 2 == 0] // 2)  # The files that are named so.
        for name in map(self.name, self.urls.tolist()):
            _require(is_url(name) and not name.startswith("file://"), "a bad URL")

    def name(self, file: int) -> str:
        return self._text(2 * file)

    def version(self, file: int) -> str:
        return self._text(2 * file + 1)

    def entry(self, file: int) -> Entry:
        size, plain_size, records, _, compression, fingerprint = self.rows[file].item()
        compression = self.header.compressions[compression]
        version = self.version(file)
        return Entry(size, plain_size, records, compression, fingerprint.tobytes().hex(), version)

    def fingerprints(self) -> list[str]:
        return self.rows["fingerprint"].tobytes().hex(" ", 16).split()

    def compressed(self) -> Ints:
        is_compressed = np.array([bool(name) for name in self.header.compressions])
        return np.flatnonzero(is_compressed[self.rows["compression"]])

    def _text(self, field: int) -> str:
        start, stop = self._starts[field : field + 2].tolist()
        return os.fsdecode(self._data[start : stop - 1])

    def _check_rows(self) -> None:
        rows = self.rows
        for field in ("size", "plain_size", "records"):
            _require(
                rows[field].min() >= 0 and rows[field].sum(dtype=float) < 2**62, f"bad {field}"
            )
        _require(rows["compression"].max() < len(self.header.compressions), "bad compression")
        _require((rows["npy_header"] <= rows["plain_size"]).all(), "bad npy_header")
        container = container_named(self.header.format)
        if least := container and container.least_record_bytes:
            _require((rows["records"] <= rows["plain_size"] // least).all(), "bad records")
        is_plain = np.ones(len(rows), bool)
        is_plain[self.compressed()] = False
        _require((rows["size"] == rows["plain_size"])[is_plain].all(), "bad plain_size")
        _require((np.diff(self._starts)[::2] > 1).all(), "a name is empty")


def _parse_header(text: bytes) -> Header:
    try:
        found: dict[str, Any] = {"notes": [], **json.loads(text)}
        header = Header(**{field.name: found[field.name] for field in fields(Header)})
    except (ValueError, TypeError, LookupError, RecursionError):
        raise UnusableManifestError(f"the manifest is damaged: bad header. {_DAMAGED}") from None
    kinds = [type(value) for value in vars(header).values()]
    _require(kinds == [int, str, bool, list, str, list], "bad header")
    _require(all(type(note) is str for note in header.notes), "bad notes")
    unknown = [name for name in header.compressions if name not in ("", *CODECS)]
    if not container_named(header.format) or unknown:
        raise UnusableManifestError(
            "the manifest names a format or a codec that this release lacks. Upgrade torchrecords."
        )
    return header


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise UnusableManifestError(f"the manifest is damaged: {problem}. {_DAMAGED}")
