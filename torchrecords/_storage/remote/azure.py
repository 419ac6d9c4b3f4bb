"""Azure Blob Storage, through the Azure client that adlfs has set up.

adlfs's own reads are not conditional, and its copies return before they are made.
"""

import asyncio
from functools import partial
from typing import Any

from ..location import Location, Status
from .clients import BLIND, SENDING, STREAMING, connect
from .failures import BadReplyError, reply_of
from .store import PIECE, Store
from .transfer import Transfer

_ONCE = {"retry_total": 0}
_LONGEST_POLL_SECONDS = 2.0


class AzureStore(Store):
    lists_versions = True

    def _status_of(self, info: dict[str, Any]) -> Status:
        status = super()._status_of(info)
        return status._replace(version=_quoted(info.get("etag")))

    def _describe(self) -> Status:
        return self._await(self._ask_for_status, STREAMING) or super()._describe()

    async def _ask_for_status(self, filesystem: Any, path: str) -> Status | None:
        """None if it may be a folder, which adlfs knows how to tell."""
        from azure.core.exceptions import ResourceNotFoundError

        if not filesystem.split_path(path)[1]:
            return None
        blob, version = _blob(filesystem, path)
        try:
            found = await blob.get_blob_properties(version_id=version, **_ONCE)
        except ResourceNotFoundError:
            return None
        if found.copy.status not in (None, "success"):  # Until then it reads as an empty file.
            raise BadReplyError(f"a blob whose copy is {found.copy.status}")
        if not found.size and "true" in map(str.lower, (found.metadata or {}).values()):
            return None  # Folders are marked by empty blobs, under several names.
        return Status(found.size, _quoted(found.etag))

    def _get(self, transfer: Transfer) -> None:
        while transfer.position != transfer.stop:
            try:
                self._await(partial(self._receive_piece, transfer), BLIND)
            except Exception as error:
                if transfer.known is None and reply_of(error)[0] == 416:  # It is empty.
                    return
                transfer.refused(reply_of(error)[0])
                raise

    async def _receive_piece(self, transfer: Transfer, filesystem: Any, path: str) -> None:
        from azure.core import MatchConditions

        blob, version = _blob(filesystem, path)
        replies: list[Any] = []
        options = {**_ONCE, "raw_response_hook": replies.append, "decompress": False}
        if transfer.known and transfer.known.version:
            condition = MatchConditions.IfNotModified
            options |= {"etag": transfer.known.version, "match_condition": condition}
        size = PIECE if transfer.stop is None else min(PIECE, transfer.stop - transfer.position)
        download = await blob.download_blob(transfer.position, size, version_id=version, **options)
        data, reply = await download.readall(), replies[-1].http_response
        stated, etag = reply.headers.get("Content-Range"), _quoted(reply.headers.get("ETag"))
        transfer.begin(reply.status_code == 206, stated, len(data), etag)
        transfer.feed(data)
        if transfer.known is None:
            transfer.stop = transfer.position

    def _move_from(self, source: Location) -> None:
        self._await(partial(self._copy, connect(source)[1]), SENDING)

    async def _copy(self, source: str, filesystem: Any, path: str) -> None:
        target, _ = _blob(filesystem, path)
        started = await target.start_copy_from_url(_blob(filesystem, source)[0].url)
        status, copied, pause = started["copy_status"], None, 0.05
        while status == "pending":
            await asyncio.sleep(pause := min(2 * pause, _LONGEST_POLL_SECONDS))
            copy = (await target.get_blob_properties()).copy
            if copy.progress != copied:
                self._note_progress()
            status, copied = copy.status, copy.progress
        if status != "success":
            raise BadReplyError(f"a copy that has {status}")


def _blob(filesystem: Any, path: str) -> tuple[Any, str | None]:
    """A client for the blob, and the version that its URL names."""
    container, name, version = filesystem.split_path(path)
    return filesystem.service_client.get_blob_client(container, name), version


def _quoted(etag: str | None) -> str:
    """A listing gives an ETag without its quotes."""
    return '"' + etag.strip('"') + '"' if etag else ""
