"""One scan of a data file, in bounded memory, into the sections of its index."""

import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

from .._codecs.checkpoints import CUT_SHORT, InflateScan, sound_prefix
from .._codecs.compression import CODECS, DEFLATES, Deflate
from .._codecs.inflated import Inflated
from .._containers import tfrecord
from .._containers.base import CHECKED, RECORDS
from .._containers.foreign import looks_like
from .._containers.salvage import Damage, salvage
from .._errors import CorruptRecordError
from .._kernels import KERNELS
from .._kernels.arrays import Bytes
from .._storage.base import Storage, StoredFile
from .._storage.mapping import map_file
from .file import Summary

OTHER_FORMAT = "it looks like "  # How a summary's fault starts if the file holds no records at all.
NOT_CLOSED = "as when a file was flushed but not closed"

Report = Callable[[float], None]  # Told which fraction of a file is done. Raising stops the work.


def unwatched(fraction: float) -> None:
    pass


class Spools(dict[str, IO[bytes]]):
    """The sections of an index while it is built. Large ones go to nameless files in `folder`."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def __missing__(self, name: str) -> IO[bytes]:
        self[name] = SpooledTemporaryFile(256 << 10, dir=self._folder)  # noqa: SIM115
        return self[name]

    def mapped(self) -> dict[str, Bytes]:
        for spool in self.values():
            spool.fileno()
            spool.flush()
        return {name: map_file(spool.fileno(), spool.tell()) for name, spool in self.items()}

    def close(self) -> None:
        while self:
            with suppress(OSError):  # Closing flushes, to a disk that may be full.
                self.popitem()[1].close()


class _Watched(Storage):
    def __init__(self, file: Storage, report: Report) -> None:
        self.name, self.size, self.remote = file.name, file.size, file.remote
        self._file, self._report = file, report

    def read(self, offset: int, size: int) -> bytes:
        self._report(min(1, offset / max(1, self.size)))
        return self._file.read(offset, size)

    def confirm(self) -> None:
        self._file.confirm()


def scan_file(
    file: StoredFile, compression: str, kind: str, spools: Spools, report: Report
) -> Summary:
    watched = _Watched(file, report)
    summary = Summary(file.fingerprint, compression, file.size, file.size, checked=kind == CHECKED)
    if not compression:
        if kind == CHECKED:
            summary = _check_records(watched, summary, spools)
        else:
            _raise_problem(file, tfrecord.scan(watched, spools["offsets"], file.name))
    elif kind == CHECKED:
        summary = _inflate_what_is_sound(watched, summary, spools)
        codec, sections = CODECS[compression], spools.mapped()
        plain = Inflated(watched, codec, *summary.extent, sections)
        summary = _check_records(plain, summary, spools)
    else:
        summary = _inflate(watched, summary, spools, with_records=kind == RECORDS)
    file.confirm()
    return replace(summary, dense=KERNELS == "native" or compression not in DEFLATES)


def explained(fault: str, between_records: bool) -> str:
    """A fault of the compression, with its likely cause and the remedy."""
    if not fault.endswith(CUT_SHORT):
        return f"{fault}. {tfrecord.remedy('damaged')}"
    if not between_records:
        return f"{fault}. {tfrecord.remedy('truncated')}"
    return (
        f"{fault}, {NOT_CLOSED}. Let its writer finish, copy it again, or pass "
        'on_corrupt="skip" to use the records so far.'
    )


def _raise_problem(file: Storage, result: tfrecord.ScanResult) -> None:
    if result.problem:
        raise CorruptRecordError(result.problem, file.name, result.records, result.offset)


def _inflate(file: Storage, summary: Summary, spools: Spools, with_records: bool) -> Summary:
    scan = InflateScan(file, CODECS[summary.compression], spools)
    if with_records:
        result = tfrecord.scan(scan, spools["offsets"], file.name)
        if scan.fault:
            result = result._replace(problem=explained(scan.fault, not result.problem))
        _raise_problem(file, result)
    scan.finish()
    if scan.fault:
        raise CorruptRecordError(
            f"{scan.fault}. Copy the file again or, if it is not compressed after all, pass "
            "compression_type=None.",
            file.name,
            offset=scan.size,
        )
    return replace(summary, plain_size=scan.size)


def _inflate_what_is_sound(file: Storage, summary: Summary, spools: Spools) -> Summary:
    codec = CODECS[summary.compression]
    scan = InflateScan(file, codec, spools)
    scan.finish()
    fault, end = scan.fault or "", file.size
    if scan.invalid_after is not None and isinstance(codec, Deflate):
        # An inflater that fails drops the output of its last call. Cut short, it keeps all of it.
        end = sound_prefix(file, codec, max(0, scan.invalid_after - 1))
        spools.close()
        scan = InflateScan(file, codec, spools, end)
        scan.finish()
    return replace(summary, plain_size=scan.size, stored_end=end, fault=fault)


def _check_records(storage: Storage, summary: Summary, spools: Spools) -> Summary:
    """Sound files keep the compact `offsets`; the others need each record's start and end."""
    what = looks_like(storage.name, storage.read(0, 512))
    spools["offsets"].write(bytes(8))
    for piece in salvage(storage):
        if isinstance(piece, Damage):
            spools["damage"].write(struct.pack("<qq", *piece))
        else:
            edges = piece.edges.astype("<i8")
            spools["offsets"].write(edges[1:].tobytes())
            spools["extents"].write(np.stack([edges[:-1], edges[1:]], axis=1).tobytes())
    keep, drop = ("extents", "offsets") if "damage" in spools else ("offsets", "extents")
    spools[keep].flush()
    spools[drop].close()
    del spools[drop]
    if what and keep == "extents" and not spools[keep].tell():
        return replace(summary, fault=OTHER_FORMAT + what)
    return summary
