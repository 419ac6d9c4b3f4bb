"""Files in object stores, through fsspec: bounded retries, checked replies, no leaked secrets."""

import os
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from .._errors import printable
from .base import StoredFile, changed
from .location import Location, secrets_in

_T = TypeVar("_T")

_PAUSES = (0.05, 0.2, 0.8, 2.0, 4.0)  # Seconds before each further attempt.
_FINAL = (FileNotFoundError, PermissionError, IsADirectoryError, NotImplementedError)
_VERSION_FIELDS = (
    "ETag",
    "etag",
    "generation",
    "Last-Modified",
    "LastModified",
    "mtime",
    "created",
)
_EXTRAS = {"s3": "s3", "gs": "gcs", "gcs": "gcs", "http": "http", "https": "http"}

# A forked process that dropped its parent's clients would close connections they still share.
_clients: dict[int, Any] = {}


def request(location: Location, action: Callable[[Any, str], _T]) -> _T:
    """Run `action(filesystem, path)`, again after a failure that may pass."""
    filesystem, path = _connect(location)
    pauses = iter(_PAUSES)
    while True:
        try:
            return action(filesystem, path)
        except Exception as error:
            kind, detail = _classify(error), _scrubbed(error, location)
        if kind is not None:
            raise kind(f"{printable(location.name)}: {detail}. Check the URL and storage_options.")
        pause = next(pauses, None)
        if pause is None:
            raise OSError(
                f"{printable(location.name)}: {len(_PAUSES) + 1} attempts failed, the last with "
                f"{detail}. Check the connection to the store."
            )
        time.sleep(pause)


def _connect(location: Location) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    try:
        filesystem, path = url_to_fs(location.address, **(location.options or {}))
    except ImportError as error:
        extra = _EXTRAS.get(location.address.partition("://")[0])
        hint = f" Install torchrecords with its [{extra}] extra." if extra else ""
        raise ImportError(f"{printable(location.name)}: {error}.{hint}") from None
    if filesystem.async_impl and filesystem.cachable:
        _clients[id(filesystem)] = filesystem
    return filesystem, path


def _classify(error: BaseException) -> type[Exception] | None:
    """The type to raise at once, or None if another attempt may succeed."""
    if isinstance(error, FileNotFoundError) and type(error.__cause__).__module__.startswith(
        ("aiohttp", "asyncio", "builtins")
    ):
        error = error.__cause__ or error  # fsspec reports every failed HTTP HEAD as "not found".
    status = getattr(error, "status", None)
    if isinstance(status, int) and 400 <= status < 500 and status not in (408, 429):
        return {401: PermissionError, 403: PermissionError, 404: FileNotFoundError}.get(
            status, OSError
        )
    if isinstance(error, TypeError) or type(error).__name__ == "NoCredentialsError":
        return OSError
    return next((kind for kind in _FINAL if isinstance(error, kind)), None)


def _scrubbed(error: Exception, location: Location) -> str:
    """The error's text without credentials. The error itself is never chained, as it has them."""
    text = f"{type(error).__name__}: {error}"
    secrets = list(_strings(location.options))
    for part in secrets_in(location.address):
        secrets += part.strip("?@").replace(":", "&").split("&")
    for secret in sorted((s for s in secrets if len(s) > 3), key=len, reverse=True):
        for form in (secret, quote(secret), unquote(secret)):
            text = text.replace(form, "***")
    # Redirects can lead to signed URLs that the caller never saw.
    return printable(" ".join(w.partition("?")[0] if "://" in w else w for w in text.split()))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(item)


def describe(location: Location) -> Mapping[str, Any]:
    """What the store says of a path now, not what it said when its folder was listed."""

    def info(filesystem: Any, path: str) -> Mapping[str, Any]:
        filesystem.invalidate_cache(path)
        return dict(filesystem.info(path))

    return request(location, info)


def fetch(location: Location) -> bytes:
    return request(location, lambda filesystem, path: bytes(filesystem.cat_file(path)))


def download(location: Location, target: str, size: int | None = None) -> None:
    def get(filesystem: Any, path: str) -> None:
        filesystem.get_file(path, target)
        if size is not None and os.path.getsize(target) != size:
            raise OSError(f"{os.path.getsize(target):,} of {size:,} bytes arrived")

    request(location, get)


def upload(source: str, location: Location) -> None:
    request(location, lambda filesystem, path: filesystem.put_file(source, path))


class RemoteFile(StoredFile):
    remote = True

    def __init__(self, location: Location) -> None:
        self.location, self.name = location, location.name
        self.size, self.version = self._status()
        self.head, self.fingerprint = self._sample(self.read)

    def read(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self.size)
        if end <= offset:
            return b""

        def get(filesystem: Any, path: str) -> bytes:
            reply = bytes(filesystem.cat_file(path, start=offset, end=end))
            if len(reply) not in (end - offset, self.size):
                raise OSError(f"a reply of {len(reply):,} bytes where {end - offset:,} were due")
            return reply

        try:
            data = request(self.location, get)
        except OSError:
            size = self._current_status()[0]
            if size != self.size:
                self._require_same(size, self.read)
            raise
        if len(data) == end - offset:
            return data
        warnings.warn(
            "The server ignores Range requests, so every read downloads a whole file. Pass "
            "cache_dir= to download each file once.",
            stacklevel=1,
        )
        return data[offset:end]

    def confirm(self) -> None:
        size, version = self._current_status()
        if (size, version) != (self.size, self.version):
            self._require_same(size, self.read)
            self.version = version

    def _status(self) -> tuple[int, str]:
        info = describe(self.location)
        if info.get("size") is None:
            raise OSError(
                f"{printable(self.name)}: the server does not give the file's size, so it cannot "
                "be read by position. Download it first."
            )
        return int(info["size"]), str(next((info[f] for f in _VERSION_FIELDS if info.get(f)), ""))

    def _current_status(self) -> tuple[int, str]:
        try:
            return self._status()
        except FileNotFoundError:
            raise changed(self.name, "it was deleted") from None
