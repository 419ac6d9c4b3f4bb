"""Plain local copies of remote and compressed files, and apart from each its pages' CRCs."""

import os
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise

import numpy as np

from .._errors import CorruptRecordError, RecordError, printable
from .._kernels.arrays import Ints, runs_of, spread
from .._kernels.crc import crc32c
from .base import Storage, changed
from .local import LocalFile
from .location import Location
from .publish import discard, draft_for, flush_to_disk, published
from .remote_file import RemoteFile

_PAGE, _PAGES_AT_ONCE = 16 << 10, 256


@contextmanager
def downloaded(file: RemoteFile, folder: str) -> Iterator[LocalFile]:
    """A remote file as a local one with the same name in errors, for the length of the block."""
    draft = draft_for(os.path.join(folder, "download"))
    try:
        file.save(draft, shown_as=folder)
        copy = LocalFile(Location(file.name, draft))
        if copy.fingerprint != file.fingerprint:
            raise changed(file.name, "it was replaced while it was downloaded")
        yield copy
    finally:
        discard(draft)


class PlainCopy(Storage):
    """Each page is checked when it is first read, unless the records have CRCs that are.

    Then the pages have none, and the copy is made again if a record fails.
    """

    remote = False

    def __init__(self, file: LocalFile, checks_reads: bool) -> None:
        self.file, self.name, self.size = file, file.name, file.size
        self._checks_reads = checks_reads
        self._doubt_all()

    def read(self, offset: int, size: int) -> bytes:
        data = self.file.read(offset, size)
        self.check(np.array([offset]), np.array([len(data)]))
        return data

    def confirm(self) -> None:
        self.file.confirm()

    @property
    def needs_checking(self) -> bool:
        return self._checks_reads and (self._has_doubts or self._stamp != self.file.stamp)

    def is_sound(self) -> bool:
        try:
            self.file.confirm()
            self._doubt_all()
            self._check_pages(np.arange(len(self._doubted)))
        except (RecordError, OSError):
            return False
        return True

    def _doubt_all(self) -> None:
        self._stamp, self._doubted = self.file.stamp, np.ones(_pages(self.size), bool)
        self._has_doubts = True

    def check(self, starts: Ints, sizes: Ints) -> None:
        """For ranges that were read from `file`."""
        if self._stamp != self.file.stamp:
            self._doubt_all()
        firsts = starts // _PAGE
        counts = np.where(sizes > 0, (starts + sizes - 1) // _PAGE - firsts + 1, 0)
        pages = spread(firsts, counts)
        pages = pages[self._doubted[pages]]
        if len(pages):
            self._check_pages(np.unique(pages))

    def _check_pages(self, pages: Ints) -> None:
        doubted = self._doubted
        runs = runs_of(pages - np.arange(len(pages)) + pages // _PAGES_AT_ONCE)
        for start, stop in pairwise(runs.tolist()):
            first, count = int(pages[start]), stop - start
            data = self.file.read(first * _PAGE, count * _PAGE)
            if _crcs(data) != self._saved_crcs(first, count):
                raise CorruptRecordError(
                    f"its copy, {printable(self.file.location.address)}, is damaged. Delete it, "
                    "and check that disk.",
                    self.name,
                    offset=first * _PAGE,
                )
            doubted[first : first + count] = False
        self._has_doubts = bool(self._doubted.any())

    def _saved_crcs(self, first: int, count: int) -> bytes:
        with (
            suppress(FileNotFoundError),
            open(_crcs_of(self.file.location.address), "rb", 0) as crcs,
        ):
            return os.pread(crcs.fileno(), 4 * count, 4 * first)
        return b""


def find_copy(original: Storage, path: str, mapped: bool, checks_reads: bool) -> PlainCopy | None:
    """The copy at `path`, if there is a whole one."""
    with suppress(FileNotFoundError):
        is_whole = os.path.getsize(path) == original.size
        if is_whole and (not checks_reads or os.path.exists(_crcs_of(path))):
            return PlainCopy(LocalFile(Location(original.name, path), mapped), checks_reads)
    return None


def write_copy(
    source: Storage, path: str, with_crcs: bool, report: Callable[[float], None]
) -> None:
    """It reads in order, as some codecs need."""
    crcs = []
    with published(path) as draft:
        with open(draft, "wb") as out:
            for offset in range(0, source.size, _PAGE * _PAGES_AT_ONCE):
                report(offset / source.size)
                piece = source.read(offset, _PAGE * _PAGES_AT_ONCE)
                out.write(piece)
                crcs.append(_crcs(piece) if with_crcs else b"")
        flush_to_disk(draft)
        if with_crcs:
            with published(_crcs_of(path)) as checks, open(checks, "wb") as out:
                out.writelines(crcs)


def _crcs_of(copy: str) -> str:
    folder, name = os.path.split(copy)
    return os.path.join(folder, ".crcs", name)


def _pages(size: int) -> int:
    return -(-size // _PAGE)


def _crcs(data: bytes) -> bytes:
    view = memoryview(data)
    return array(
        "I", [crc32c(view[at : at + _PAGE]) for at in range(0, len(data), _PAGE)]
    ).tobytes()
