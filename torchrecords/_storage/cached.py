"""A file read through the cache, block by block."""

from collections.abc import Sequence
from itertools import groupby

from .._errors import printable
from .base import Storage, StoredFile
from .cache import Cache, Key
from .location import Location, Status
from .remote import describe
from .remote_file import RemoteFile
from .transfer import is_strong_etag

_BLOCK = 256 << 10
_FINGERPRINT_DIGITS = 32


class Cached(StoredFile):
    """The bytes of `source`, which is `file` itself or its plain bytes."""

    is_confirmed = True

    def __init__(self, file: StoredFile, source: Storage, cache: Cache) -> None:
        self.location, self.fingerprint, self.version = (
            file.location,
            file.fingerprint,
            file.version,
        )
        self.name, self.size, self.remote = source.name, source.size, source.remote
        self.head, file.head = file.head, b""
        self._source, self._cache = source, cache
        edition = f"{file.version} {file.fingerprint} {'stored' if source is file else 'plain'}"
        self._first = cache.first_key(file.location, edition)

    @property
    def worth_reading_through(self) -> int:
        """Two reads within one block would each fetch it."""
        return _BLOCK if self._cache.is_filling else super().worth_reading_through

    def read(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self.size)
        if end <= offset:
            return b""
        found = [(n, self._cache.get(self._key(n))) for n in range(offset // _BLOCK, _blocks(end))]
        pieces = []
        for missing, run in groupby(found, lambda pair: pair[1] is None):
            numbers, blocks = zip(*run, strict=True)
            start, stop = numbers[0] * _BLOCK, (numbers[-1] + 1) * _BLOCK
            if not missing:
                for at, block in zip(range(start, stop, _BLOCK), blocks, strict=True):
                    pieces.append(block[max(0, offset - at) : end - at])
            elif self._would_keep(numbers):
                pieces.append(self._fill(start, stop)[max(0, offset - start) : end - start])
            else:
                pieces.append(self._read_source(max(start, offset), min(stop, end)))
        return b"".join(pieces)

    def confirm(self) -> None:
        """Each read of the source has been confirmed."""

    def fill(self) -> None:
        """Keep all of it, in order."""
        for number in range(_blocks(self.size)):
            if not self._cache.has(self._key(number)):
                self._fill(number * _BLOCK, (number + 1) * _BLOCK)
                if self._cache.is_full:
                    raise ValueError(
                        f"{printable(self.name)} can only be decoded from its start, and its "
                        f"{self.size:,} plain bytes do not fit in the cache. Raise cache_bytes."
                    )

    def discard(self) -> None:
        self._cache.discard([self._key(number) for number in range(_blocks(self.size))])

    def discard_cached(self) -> bool:
        self.discard()
        self._source.discard_cached()
        return True

    def _key(self, number: int) -> Key:
        return self._first._replace(number=number)

    def _would_keep(self, missing: Sequence[int]) -> bool:
        """Whether whole blocks are worth fetching: to replace damaged ones, or as there is room."""
        if any(self._cache.has(self._key(number)) for number in missing):
            return True
        return self._cache.has_room(min(_BLOCK, self.size - missing[0] * _BLOCK))

    def _fill(self, start: int, stop: int) -> memoryview:
        data = self._read_source(start, stop)
        for at in range(0, len(data), _BLOCK):
            self._cache.put(self._key((start + at) // _BLOCK), data[at : at + _BLOCK])
        return data

    def _read_source(self, start: int, stop: int) -> memoryview:
        data = self._source.read(start, stop - start)
        self._source.confirm()
        return memoryview(data)


def open_sampled_once(location: Location, cache: Cache, status: Status | None) -> RemoteFile:
    """A remote file whose head and fingerprint come from the cache, if its ETag is the same."""
    status = status or describe(location)
    if not is_strong_etag(status.version):
        return RemoteFile(location, status)
    key = cache.first_key(location, f"{location.address} {status} sample")
    if sample := cache.get(key):
        file = RemoteFile(location, status, str(sample[:_FINGERPRINT_DIGITS], "ascii"))
        file.head = bytes(sample[_FINGERPRINT_DIGITS:])
    else:
        file = RemoteFile(location, status)
        cache.put(key, file.fingerprint.encode() + file.head)
    return file


def _blocks(size: int) -> int:
    return -(-size // _BLOCK)
