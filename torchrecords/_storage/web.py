"""Web servers, through the session of fsspec's client. Its own reads hide the reply's headers."""

from asyncio import run_coroutine_threadsafe
from collections.abc import Coroutine
from typing import Any, TypeVar

from .._errors import printable
from .clients import connect
from .failures import FinalError
from .location import Location, Status
from .stores import STREAMING, Store
from .transfer import Transfer

_T = TypeVar("_T")

# aiohttp's 64 KiB would stop and start the socket after every read, and asyncio's reads of 256 KiB
# each wait for the GIL.
_BUFFER = 1 << 20


class WebStore(Store):
    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._filesystem, self._url = connect(location)

    def describe(self) -> Status:
        return self._run(self._describe())

    def get(self, transfer: Transfer) -> None:
        self._run(self._get(transfer))

    def _run(self, coroutine: Coroutine[Any, Any, _T]) -> _T:
        return self.result(run_coroutine_threadsafe(coroutine, self._filesystem.loop), STREAMING)

    async def _send(self, method: str, headers: dict[str, str], decoded: bool = False) -> Any:
        session, given = await self._filesystem.set_session(), self._filesystem.kwargs
        options = {"allow_redirects": True, "read_bufsize": _BUFFER, **given}
        options |= {"headers": {**given["headers"], **headers}, "auto_decompress": decoded}
        reply = await session.request(method, self._filesystem.encode_url(self._url), **options)
        self.progress()
        if reply.connection and hasattr(reply.connection.transport, "max_size"):
            reply.connection.transport.max_size = _BUFFER
        return reply

    async def _describe(self) -> Status:
        async with await self._send("HEAD", {}) as reply:
            if reply.history and reply.url.path == f"{reply.history[0].url.path}/":
                return Status(None, is_folder=True)
            if reply.status == 200 and reply.content_length:
                return Status(reply.content_length, _version(reply))
            if reply.status in (408, 429, 503):
                reply.raise_for_status()
        # A URL is signed for one method, and some servers answer HEAD badly or not at all.
        async with await self._send("GET", {"Range": "bytes=0-0"}) as reply:
            if reply.status == 416:
                return Status(0, _version(reply))
            reply.raise_for_status()
            if reply.status != 206:
                return Status(reply.content_length, _version(reply))
            size = reply.headers.get("Content-Range", "").rpartition("/")[2]
            await reply.content.read(2)  # Or the connection could not be used again.
            return Status(
                int(size) if size.isdecimal() else _empty_or_unknown(reply), _version(reply)
            )

    async def _get(self, transfer: Transfer) -> None:
        is_whole = transfer.known is None
        async with await self._send("GET", transfer.headers(), decoded=is_whole) as reply:
            transfer.refused(reply.status)
            reply.raise_for_status()
            if reply.status not in (200, 203, 206):
                raise self._unusable(f"answers with the status {reply.status}")
            length, version = reply.content_length, _version(reply)
            if _encoding(reply) and is_whole:
                length, version = None, ""  # They are those of the encoded bytes.
            elif _encoding(reply) and length is None:
                raise self._unusable("compresses its replies although it was asked not to")
            transfer.begin(reply.status == 206, reply.headers.get("Content-Range"), length, version)
            async for chunk, _ in reply.content.iter_chunks():
                self.progress()
                if not transfer.feed(chunk):
                    return
            transfer.end()

    def _unusable(self, problem: str) -> FinalError:
        name = printable(self.location.name)
        return FinalError(OSError(f"{name}: the server {problem}. Download the file first."))


def _empty_or_unknown(reply: Any) -> int | None:
    return 0 if reply.content_length == 0 else None


def _encoding(reply: Any) -> str:
    encoding: str = reply.headers.get("Content-Encoding", "").lower()
    return "" if encoding == "identity" else encoding


def _version(reply: Any) -> str:
    """Bytes in another encoding are another version, whatever their ETag."""
    version = reply.headers.get("ETag") or reply.headers.get("Last-Modified", "")
    return f"{_encoding(reply)} {version}".strip()
