"""Web servers, through the session of fsspec's client. Its own reads hide the reply's headers."""

from functools import partial
from typing import Any

from ..location import Status
from .clients import STREAMING
from .store import Store
from .transfer import Transfer

# aiohttp's 64 KiB would stop and start the socket after every read, and asyncio's reads of 256 KiB
# each wait for the GIL.
_BUFFER = 1 << 20


class WebStore(Store):
    """Also the base of the stores whose downloads are plain HTTP requests."""

    def _describe(self) -> Status:
        return self._await(self._ask_for_status, STREAMING)

    def _get(self, transfer: Transfer) -> None:
        is_delimited = self._await(partial(self._receive, transfer), STREAMING)
        self._check_length(transfer, is_delimited)

    def _check_length(self, transfer: Transfer, is_delimited: bool) -> None:
        """A reply that states no length may have been cut, so the file's size is asked for."""
        if transfer.is_unmeasured:
            size = None if transfer.was_decoded else self._describe().size
            if size is None and not is_delimited:
                raise self._unusable("does not give the file's size, so a reply cannot be checked")
            transfer.measure(size)

    async def _receive(self, transfer: Transfer, filesystem: Any, path: str) -> bool:
        """Returns whether the reply marks its own end, by its length or by a last chunk."""
        async with await self._ask_for_bytes(transfer, filesystem, path) as reply:
            transfer.refused(reply.status)
            reply.raise_for_status()
            if reply.status not in (200, 203, 206):
                raise self._unusable(f"answers with the status {reply.status}")
            length, version = reply.content_length, self._version_of(reply, transfer)
            transfer.was_decoded = bool(_encoding(reply)) and self._decodes(transfer)
            if transfer.was_decoded:
                length, version = None, ""  # They are those of the encoded bytes.
            elif _encoding(reply) and length is None:
                raise self._unusable("compresses its replies although it was asked not to")
            transfer.begin(reply.status == 206, reply.headers.get("Content-Range"), length, version)
            async for chunk, _ in reply.content.iter_chunks():
                self._note_progress()
                if not transfer.feed(chunk):
                    break
            else:
                transfer.end()
            is_chunked = "chunked" in reply.headers.get("Transfer-Encoding", "").lower()
            return is_chunked or reply.content_length is not None

    def _decodes(self, transfer: Transfer) -> bool:
        """A whole file is taken as a browser would save it; a range is one of the stored bytes."""
        return transfer.known is None

    def _version_of(self, reply: Any, transfer: Transfer) -> str:
        return _version(reply)

    async def _ask_for_bytes(self, transfer: Transfer, filesystem: Any, path: str) -> Any:
        return await self._ask(filesystem, "GET", path, transfer.headers(), self._decodes(transfer))

    async def _ask(
        self, filesystem: Any, method: str, url: str, headers: dict[str, str], decoded: bool = False
    ) -> Any:
        given = filesystem.kwargs
        options = {**given, "headers": {**given["headers"], **headers}, "auto_decompress": decoded}
        session = await filesystem.set_session()
        return await self._send(session, method, filesystem.encode_url(url), options)

    async def _send(self, session: Any, method: str, url: Any, options: dict[str, Any]) -> Any:
        options = {"allow_redirects": True, "read_bufsize": _BUFFER, **options}
        reply = await session.request(method, url, **options)
        self._note_progress()
        if reply.connection and hasattr(reply.connection.transport, "max_size"):
            reply.connection.transport.max_size = _BUFFER
        return reply

    async def _ask_for_status(self, filesystem: Any, url: str) -> Status:
        async with await self._ask(filesystem, "HEAD", url, {}) as reply:
            if reply.history and reply.url.path == f"{reply.history[0].url.path}/":
                return Status(None, is_folder=True)
            if reply.status == 200 and reply.content_length:
                return Status(reply.content_length, _version(reply))
            if reply.status in (408, 429, 503):
                reply.raise_for_status()
        # A URL is signed for one method, and some servers answer HEAD badly or not at all.
        async with await self._ask(filesystem, "GET", url, {"Range": "bytes=0-0"}) as reply:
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


def _empty_or_unknown(reply: Any) -> int | None:
    return 0 if reply.content_length == 0 else None


def _encoding(reply: Any) -> str:
    encoding: str = reply.headers.get("Content-Encoding", "").lower()
    return "" if encoding == "identity" else encoding


def _version(reply: Any) -> str:
    """Bytes in another encoding are another version, whatever their ETag."""
    version = reply.headers.get("ETag") or reply.headers.get("Last-Modified", "")
    return f"{_encoding(reply)} {version}".strip()
