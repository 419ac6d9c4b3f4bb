"""One scan of a data file, in bounded memory, into the sections of its index."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from tempfile import SpooledTemporaryFile
from typing import IO

from .._codecs.checkpoints import CUT_SHORT, InflateScan, sound_prefix
from .._codecs.compression import CODECS, DEFLATES, Deflate
from .._codecs.inflated import Inflated
from .._containers.base import Container, remedy
from .._containers.foreign import looks_like
from .._containers.scanned import Findings, ScannedContainer
from .._errors import CorruptRecordError
from .._kernels import KERNELS
from .._kernels.arrays import Bytes
from .._storage import ReadAhead, Storage, StoredFile, map_file
from .index_file import LOOKS_LIKE, Summary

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
    file: StoredFile, container: Container, compression: str, spools: Spools, report: Report
) -> Summary:
    watched = _Watched(file, report)
    summary = Summary(file.fingerprint, compression, file.size, file.size)
    if not isinstance(container, ScannedContainer):
        summary = _inflate(InflateScan(watched, CODECS[compression], spools), summary)
    elif container.skip_damage:
        summary = _salvage(watched, container, summary, spools)
    elif compression:
        plain = InflateScan(watched, CODECS[compression], spools)
        scan_inflating(container, plain, Findings(file.name, spools, skip_damage=False))
        summary = _inflate(plain, summary)
    else:
        container.scan(watched, found := Findings(file.name, spools, skip_damage=False))
        found.close()
    file.confirm()
    return replace(summary, dense=KERNELS == "native" or compression not in DEFLATES)


def scan_inflating(container: ScannedContainer, plain: InflateScan, found: Findings) -> None:
    """Where the compression is damaged, the error says that, and not how the records suffer."""
    try:
        container.scan(plain, found)
    except CorruptRecordError as error:
        if not plain.fault:
            raise
        problem = _explained(plain.fault, between_records=False)
        raise CorruptRecordError(problem, plain.name, error.record, error.offset) from None
    if plain.fault:
        problem = _explained(plain.fault, between_records=True)
        raise CorruptRecordError(problem, plain.name, found.count, found.end)
    found.close()


def _explained(fault: str, between_records: bool) -> str:
    """A fault of the compression, with its likely cause and the remedy."""
    if not fault.endswith(CUT_SHORT):
        return f"{fault}. {remedy('damaged')}"
    if not between_records:
        return f"{fault}. {remedy('truncated')}"
    return (
        f"{fault}, {NOT_CLOSED}. Let its writer finish, copy it again, or pass "
        'on_corrupt="skip" to use the records so far.'
    )


def _inflate(plain: InflateScan, summary: Summary) -> Summary:
    """Go on to the end of the file."""
    plain.finish()
    if plain.fault:
        raise CorruptRecordError(
            f"{plain.fault}. Copy the file again or, if it is not compressed after all, pass "
            "compression_type=None.",
            plain.name,
            offset=plain.size,
        )
    return replace(summary, plain_size=plain.size)


def _salvage(
    file: Storage, container: ScannedContainer, summary: Summary, spools: Spools
) -> Summary:
    plain, summary = file, replace(summary, checked=True)
    if summary.compression:
        summary = _inflate_what_is_sound(file, summary, spools)
        plain = Inflated(file, CODECS[summary.compression], *summary.extent, spools.mapped())
    plain = ReadAhead(plain)  # Searching around damage takes small steps, some of them back.
    container.scan(plain, found := Findings(file.name, spools, skip_damage=True))
    found.close()
    if not found.count and "damage" in spools:
        head = plain.read(0, 512)
        if not container.recognises(file.name, head) and (what := looks_like(file.name, head)):
            return replace(summary, fault=LOOKS_LIKE + what)
    return summary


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
