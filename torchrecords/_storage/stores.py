"""Single attempts at a request, in any filesystem of fsspec's. Each gives up when it stalls."""

import re
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from .clients import connect, protocols_of, stall_seconds
from .jobs import in_background
from .location import Location, Status, split_url
from .transfer import Transfer

_T = TypeVar("_T")

_PIECE = 4 << 20
_VERSION_FIELDS = (
    "ETag",
    "etag",
    "generation",
    "Last-Modified",
    "LastModified",
    "mtime",
    "modificationTime",
    "created",
    "CRC",
)

# How many times `stall_seconds` a step may take.
STREAMING = 1  # Each packet is a step.
BLIND = 8  # A client that only tells when a piece is whole.
SENDING = 20  # Uploads report by the part.


class Store:
    """One location in its store."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._progressed_at = time.monotonic()

    def progress(self, *_: object, **__: object) -> None:
        self._progressed_at = time.monotonic()

    def result(self, future: "Future[_T]", patience: int | None) -> _T:
        """Without `patience`, it is left to the client to notice a stall."""
        limit = patience and patience * stall_seconds()
        self.progress()
        try:
            while not wait([future], limit and self._progressed_at + limit - time.monotonic()).done:
                if limit and time.monotonic() >= self._progressed_at + limit:
                    raise TimeoutError(f"no progress in {limit:g} s")
            return future.result()
        finally:
            future.cancel()

    def call(self, action: Callable[[Any, str], _T], patience: int | None) -> _T:
        """`action(filesystem, path)`, on a thread that can be left behind."""
        if len(protocols_of(self.location)) > 1:
            patience = None  # A cache in a chain may download a whole file for any call.
        return self.result(in_background(lambda: action(*connect(self.location))), patience)

    def describe(self) -> Status:
        def fresh_info(filesystem: Any, path: str) -> Any:
            filesystem.invalidate_cache(path)
            return filesystem.info(path)

        return status_of(self.call(fresh_info, BLIND))

    def get(self, transfer: Transfer) -> None:
        if transfer.known is None:
            data = self._cat(0, _PIECE)
            if len(data) != _PIECE:
                transfer.begin(False, None, len(data), "")
                transfer.feed(data)
                return
            transfer.known = self.describe()
            transfer.stop = transfer.known.size
        while transfer.stop is not None and transfer.position < transfer.stop:
            start, stop = transfer.position, min(transfer.position + _PIECE, transfer.stop)
            data = self._cat(start, stop)
            if len(data) == transfer.known.size:
                transfer.begin(False, None, len(data), "")
            else:
                transfer.begin(True, f"bytes {start}-{stop - 1}/*", len(data), "")
            transfer.feed(data)
        transfer.is_confirmed = False

    def matches(self) -> dict[str, bool]:
        """The URLs that the location matches as a glob, and whether each is a folder."""

        def search(filesystem: Any, path: str) -> dict[str, bool]:
            filesystem.invalidate_cache()
            # fsspec's names lack the host and the chain, so only what the glob matched is used.
            fixed, url = _fixed_part(path).strip("/"), split_url(self.location.address, query=False)
            start = _fixed_part(url.root + url.path)
            found = {}
            for name, info in filesystem.glob(path, detail=True).items():
                rest = name.lstrip("/").removeprefix(fixed).lstrip("/")
                if rest and "/." not in f"/{rest}":
                    found[url.before + start + rest + url.after] = info["type"] == "directory"
            return found

        return self.call(search, None)

    def put(self, source: str) -> None:
        def put_file(filesystem: Any, path: str) -> None:
            filesystem.put_file(source, path, callback=self.reporter())

        self.call(put_file, SENDING)

    def move(self, target: Location) -> None:
        """The source is gone afterwards only where a store can rename."""

        def move_file(filesystem: Any, path: str) -> None:
            destination = connect(target)[1]
            if filesystem.async_impl:
                filesystem.cp_file(path, destination)
            else:
                filesystem.mv(path, destination)

        self.call(move_file, None)

    def remove(self) -> None:
        self.call(lambda filesystem, path: filesystem.rm_file(path), BLIND)

    def reporter(self) -> Any:
        from fsspec.callbacks import Callback

        return Callback(hooks={"progress": self.progress})

    def _cat(self, start: int, end: int) -> bytes:
        return bytes(self.call(lambda fs, path: fs.cat_file(path, start=start, end=end), BLIND))


def status_of(info: dict[str, Any]) -> Status:
    version = next((str(info[field]) for field in _VERSION_FIELDS if info.get(field)), "")
    size = info.get("size")
    return Status(None if size is None else int(size), version, info["type"] == "directory")


def _fixed_part(pattern: str) -> str:
    """The folders before the first wildcard, with their last slash."""
    literal = re.split(r"[*?[]", pattern)[0]
    return literal[: literal.rfind("/") + 1]
