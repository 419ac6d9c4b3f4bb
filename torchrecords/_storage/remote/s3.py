"""S3, through s3fs's client.

Its own reads hide the reply's ETag and range, and its uploads start again if one part fails.
"""

import os
from contextlib import suppress
from functools import partial
from typing import Any

from ..jobs import run_on_threads
from ..location import Status
from .clients import SENDING, STREAMING
from .failures import reply_of
from .retries import retrying
from .store import Store
from .transfer import Transfer

_CHUNK = 1 << 20
_SMALLEST_PART, _MOST_PARTS, _PARTS_AT_ONCE = 8 << 20, 9000, 8


class S3Store(Store):
    lists_versions = True

    def _describe(self) -> Status:
        async def info(filesystem: Any, path: str) -> Any:
            return await filesystem._info(path, refresh=True)

        return self._status_of(self._await(info, STREAMING))

    def _get(self, transfer: Transfer) -> None:
        try:
            self._await(partial(self._receive, transfer), STREAMING)
        except OSError as error:
            transfer.refused(reply_of(error)[0])
            raise
        if transfer.is_unmeasured:
            transfer.measure(self._describe().size)

    async def _receive(self, transfer: Transfer, filesystem: Any, path: str) -> None:
        arguments = {name.replace("-", ""): value for name, value in transfer.headers().items()}
        reply = await _call_s3("get_object", arguments, filesystem, path)
        try:
            self._note_progress()
            is_partial = reply["ResponseMetadata"]["HTTPStatusCode"] == 206
            etag = reply.get("ETag") or str(reply.get("LastModified", ""))
            transfer.begin(is_partial, reply.get("ContentRange"), reply.get("ContentLength"), etag)
            while chunk := await reply["Body"].read(_CHUNK):
                self._note_progress()
                if not transfer.feed(chunk):
                    return
            transfer.end()
        finally:
            reply["Body"].close()

    def _upload(self, source: str) -> None:
        size = os.path.getsize(source)
        part_bytes = max(_SMALLEST_PART, size // _MOST_PARTS)
        if size < 2 * part_bytes:
            self._send("put_object", Body=_read(source, 0, size))
            return
        upload = {"UploadId": self._send("create_multipart_upload")["UploadId"]}

        def send_part(number: int) -> dict[str, Any]:
            body = _read(source, (number - 1) * part_bytes, part_bytes)
            reply = self._send("upload_part", PartNumber=number, Body=body, **upload)
            return {"PartNumber": number, "ETag": reply["ETag"]}

        try:
            jobs = [partial(send_part, number + 1) for number in range(-(-size // part_bytes))]
            parts = run_on_threads(jobs, _PARTS_AT_ONCE)
            self._send("complete_multipart_upload", MultipartUpload={"Parts": parts}, **upload)
        except Exception:
            with suppress(OSError):  # Parts that are left behind are charged for.
                self._send("abort_multipart_upload", **upload)
            raise

    def _send(self, method: str, **arguments: Any) -> Any:
        """One request of an upload, with attempts and a clock of its own."""
        attempt = partial(Store(self.location)._await, partial(_call_s3, method, arguments))
        return retrying(self.location, partial(attempt, SENDING))


async def _call_s3(method: str, arguments: dict[str, Any], filesystem: Any, path: str) -> Any:
    bucket, key, version = filesystem.split_path(path)
    named = {"Bucket": bucket, "Key": key, **({"VersionId": version} if version else {})}
    return await filesystem._call_s3(method, **named, **filesystem.req_kw, **arguments)


def _read(path: str, offset: int, size: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(size)
