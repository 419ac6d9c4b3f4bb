"""One location in any filesystem of fsspec's. Subclasses use what their own stores can do.

The public methods try again as `retrying` decides. The others are single attempts, and each gives
up when it stalls.
"""

import math
import os
import time
from asyncio import run_coroutine_threadsafe
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from ..._errors import printable
from ..._timing import LONGEST_SLEEP
from ..jobs import in_background
from ..location import Location, Status, fixed_part, split_url
from .clients import BLIND, SENDING, client_class, connect, protocols_of, stall_seconds
from .failures import FinalError
from .retries import retrying
from .transfer import Transfer

_T = TypeVar("_T")

PIECE = 4 << 20  # Bytes in one request, for a client that does not tell its progress.

# First what changes only with the bytes, then what also changes with an object's metadata.
_VERSION_FIELDS = (
    *("generation", "blob_id", "xet_hash", "ETag", "etag"),
    *("Last-Modified", "LastModified", "mtime", "modificationTime", "created", "CRC"),
)


class Store:
    lists_versions = False  # Whether a listing gives the same status as `describe`.

    def __init__(self, location: Location) -> None:
        self.location = location
        self._progressed_at = time.monotonic()

    @property
    def is_object_store(self) -> bool:
        """Whether an upload appears whole or not at all, and moving is copying."""
        return bool(client_class(self.location, protocols_of(self.location)[0]).async_impl)

    def recognises(self, version: str) -> bool:
        """Whether a version that was stored, as in a manifest, can be compared with today's."""
        return bool(version)

    def is_exact(self, version: str) -> bool:
        """Whether no other bytes can have had this version."""
        return version.startswith('"') and version.endswith('"')

    def describe(self) -> Status:
        return retrying(self.location, self._describe)

    def get(self, transfer: Transfer) -> None:
        def go_on() -> None:
            if transfer.position != transfer.stop:  # A connection may break after the last byte.
                self._get(transfer)

        retrying(self.location, go_on, lambda: transfer.position)

    def matches(self) -> dict[str, Status]:
        """The URLs that the location matches as a glob."""
        return retrying(self.location, partial(self._call, self._search, None))

    def upload(self, source: str) -> None:
        """It returns only once the store has all of the file."""
        self._upload(source)
        with suppress(PermissionError):  # One may be allowed to write but not to read.
            self._require_size(os.path.getsize(source))

    def move_from(self, source: "Store") -> None:
        """An object store keeps `source`, for the caller to remove once this has returned."""
        size = source.describe().size
        retrying(self.location, partial(self._move_from, source.location))
        self._require_size(size)

    def remove(self) -> None:
        remove_file = partial(self._call, lambda filesystem, path: filesystem.rm_file(path), BLIND)
        retrying(self.location, remove_file)

    def _require_size(self, size: int | None) -> None:
        if (found := self.describe().size) != size:
            raise OSError(
                f"{printable(self.location.name)}: the store has {found or 0:,} bytes where "
                f"{size or 0:,} were written. Check the store, and any proxy before it."
            )

    def _describe(self) -> Status:
        def fresh_info(filesystem: Any, path: str) -> Any:
            filesystem.invalidate_cache(path)
            return filesystem.info(path)

        return self._status_of(self._call(fresh_info, BLIND))

    def _status_of(self, info: dict[str, Any]) -> Status:
        version = next((str(info[field]) for field in _VERSION_FIELDS if info.get(field)), "")
        size = info.get("size")
        return Status(None if size is None else int(size), version, info["type"] == "directory")

    def _get(self, transfer: Transfer) -> None:
        if transfer.known is None:
            status = self._describe()
            if status.size is None:
                raise self._unusable("does not give the file's size, so a reply cannot be checked")
            if status.size <= PIECE:
                transfer.begin(False, None, status.size, "")
                transfer.feed(self._cat(None, None))
                transfer.end()
                return
            transfer.known, transfer.stop = status, status.size
        while transfer.stop is not None and transfer.position < transfer.stop:
            start, stop = transfer.position, min(transfer.position + PIECE, transfer.stop)
            data = self._cat(start, stop)
            if len(data) == transfer.known.size:
                transfer.begin(False, None, len(data), "")
            else:
                transfer.begin(True, f"bytes {start}-{stop - 1}/*", len(data), "")
            transfer.feed(data)
        transfer.is_confirmed = False

    def _cat(self, start: int | None, stop: int | None) -> bytes:
        def cat(filesystem: Any, path: str) -> Any:
            from fsspec import AbstractFileSystem

            if type(filesystem).cat_file is AbstractFileSystem.cat_file:
                # It opens a file, which would read megabytes ahead.
                return filesystem.cat_file(path, start=start, end=stop, cache_type="none")
            return filesystem.cat_file(path, start=start, end=stop)

        return bytes(self._call(cat, BLIND))

    def _search(self, filesystem: Any, path: str) -> dict[str, Status]:
        filesystem.invalidate_cache()
        # fsspec's names lack the host and the chain, so only what the glob matched is used.
        fixed, url = fixed_part(path).strip("/"), split_url(self.location.address, query=False)
        start = fixed_part(url.root + url.path)
        found = {}
        for name, info in filesystem.glob(path, detail=True).items():
            rest = name.lstrip("/").removeprefix(fixed).lstrip("/")
            if rest and "/." not in f"/{rest}":
                found[url.before + start + rest + url.after] = self._status_of(info)
        return found

    def _upload(self, source: str) -> None:
        def put_file(filesystem: Any, path: str) -> None:
            from fsspec.callbacks import Callback

            filesystem.put_file(source, path, callback=Callback(hooks={"": self._note_progress}))

        retrying(self.location, partial(self._call, put_file, SENDING))

    def _move_from(self, source: Location) -> None:
        def move_file(filesystem: Any, path: str) -> None:
            move = filesystem.cp_file if self.is_object_store else filesystem.mv
            move(connect(source)[1], path)

        self._call(move_file, None)

    def _call(self, action: Callable[[Any, str], _T], patience: int | None) -> _T:
        """`action(filesystem, path)`, on a thread that can be left behind."""
        if len(protocols_of(self.location)) > 1:
            patience = None  # A cache in a chain may download a whole file for any call.
        return self._wait(in_background(lambda: action(*connect(self.location))), patience)

    def _await(self, action: Callable[[Any, str], Coroutine[Any, Any, _T]], patience: int) -> _T:
        """`action(filesystem, path)`, on fsspec's event loop."""
        from fsspec.asyn import get_loop

        coroutine = action(*connect(self.location))
        return self._wait(run_coroutine_threadsafe(coroutine, get_loop()), patience)

    def _wait(self, future: "Future[_T]", patience: int | None) -> _T:
        """Without `patience`, it is left to the client to notice a stall."""
        limit = patience * stall_seconds() if patience else math.inf

        def seconds_left() -> float:
            return self._progressed_at + limit - time.monotonic()

        self._note_progress()
        try:
            while not wait([future], min(seconds_left(), LONGEST_SLEEP)).done:
                if seconds_left() <= 0:
                    raise TimeoutError(f"no progress in {limit:g} s")
            return future.result()
        finally:
            future.cancel()

    def _note_progress(self, *_: object, **__: object) -> None:
        self._progressed_at = time.monotonic()

    def _unusable(self, problem: str) -> FinalError:
        name = printable(self.location.name)
        return FinalError(OSError(f"{name}: the server {problem}. Download the file first."))
