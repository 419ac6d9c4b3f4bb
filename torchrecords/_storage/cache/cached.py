"""A file read through the cache, which takes its blocks as they are read."""

from itertools import groupby

from ..base import SAMPLE_BYTES, Storage, StoredFile
from ..location import Location, Status
from ..remote import RemoteFile, describe, store_of
from .entry import BLOCK
from .folder import Cache

_FINGERPRINT_DIGITS = 32


class Cached(StoredFile):
    """The bytes of `source`, which is `file` itself or its plain bytes."""

    is_confirmed = True

    def __init__(self, file: StoredFile, source: Storage, cache: Cache) -> None:
        self.location, self.version = file.location, file.version
        self.fingerprint, self.head = file.fingerprint, file.head
        self.name, self.size, self.remote = source.name, source.size, source.remote
        self.cache, self._source = cache, source
        kind = "stored" if source is file else f"plain {source.size}"
        version = _version_of(file.location, Status(file.size, file.version), file.fingerprint)
        self.entry = cache.open(file.location, version, f"{kind} {file.fingerprint}", self.size)
        if source is file:
            file.head = b""  # This object stands for it from here on.

    @property
    def worth_reading_through(self) -> int:
        """Two reads within one block would each fetch it."""
        return BLOCK

    def read(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self.size)
        if end <= offset:
            return b""
        wanted = range(offset // BLOCK, -(-end // BLOCK))
        found = zip(wanted, self.entry.get(wanted), strict=True)
        pieces: list[bytes | memoryview] = []
        for is_missing, run in groupby(found, lambda pair: pair[1] is None):
            numbers, blocks = zip(*run, strict=True)
            start, stop = numbers[0] * BLOCK, (numbers[-1] + 1) * BLOCK
            if not is_missing:
                for at, block in zip(range(start, stop, BLOCK), blocks, strict=True):
                    pieces.append(memoryview(block)[max(0, offset - at) : end - at])
            elif self._would_keep(numbers[0]):
                data = self._read_source(start, stop)
                with self.cache.if_writable():
                    self.cache.put(self.entry, numbers[0], data)
                pieces.append(memoryview(data)[max(0, offset - start) : end - start])
            else:
                pieces.append(self._read_source(max(start, offset), min(stop, end)))
        return b"".join(pieces)

    def confirm(self) -> None:
        """Each read of the source has been confirmed."""

    def discard_cached(self) -> bool:
        return self.cache.discard(self.entry) | self._source.discard_cached()

    def read_unkept(self, numbers: range) -> bytes:
        """Whole blocks, for the caller to keep: from the cache if it has them all."""
        blocks = list(filter(None, self.entry.get(numbers)))
        if len(blocks) == len(numbers):
            return b"".join(blocks)
        return self._read_source(numbers.start * BLOCK, numbers.stop * BLOCK)

    def _would_keep(self, number: int) -> bool:
        """Whether whole blocks are worth fetching: as there is room, or to replace damaged ones."""
        has_room = self.cache.has_room(self.entry.size_of(number))
        return has_room or self.entry.offsets(range(number, number + 1)) != [0]

    def _read_source(self, start: int, stop: int) -> bytes:
        data = self._source.read(start, stop - start)
        self._source.confirm()
        return data


def open_sampled_once(location: Location, cache: Cache, status: Status | None) -> RemoteFile:
    """A remote file whose head and fingerprint come from the cache, if its version is the same."""
    status = status or describe(location)
    if not status.size or not store_of(location).is_exact(status.version):
        return RemoteFile(location, status)
    size = _FINGERPRINT_DIGITS + min(status.size, SAMPLE_BYTES)
    entry = cache.open(location, _version_of(location, status, ""), location.address, size)
    if sample := entry.get(range(1))[0]:
        file = RemoteFile(location, status, sample[:_FINGERPRINT_DIGITS].decode())
        file.head = sample[_FINGERPRINT_DIGITS:]
    else:
        file = RemoteFile(location, status)
        with cache.if_writable():
            cache.put(entry, 0, file.fingerprint.encode() + file.head)
    return file


def _version_of(location: Location, status: Status, fingerprint: str) -> str:
    is_exact = location.remote and store_of(location).is_exact(status.version)
    return f"{status.size} {status.version} {'' if is_exact else fingerprint}"
