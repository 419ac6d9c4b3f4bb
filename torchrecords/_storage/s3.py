"""S3, through s3fs's client. Its own reads hide the reply's ETag and range."""

import os
from asyncio import run_coroutine_threadsafe
from collections.abc import Coroutine
from typing import Any, TypeVar

from .clients import connect
from .failures import reply_of
from .location import Location, Status
from .stores import SENDING, STREAMING, Store, status_of
from .transfer import Transfer

_T = TypeVar("_T")

_CHUNK = 1 << 20
_SMALLEST_PART, _MOST_PARTS = 8 << 20, 9000


class S3Store(Store):
    """fsspec's coroutines are public, although their names start with an underscore."""

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._filesystem, self._path = connect(location)
        self._filesystem.retries = 1

    def describe(self) -> Status:
        return status_of(self._run(self._filesystem._info(self._path, refresh=True)))

    def get(self, transfer: Transfer) -> None:
        try:
            self._run(self._get(transfer))
        except OSError as error:
            transfer.refused(reply_of(error)[0])
            raise

    def put(self, source: str) -> None:
        part = max(_SMALLEST_PART, os.path.getsize(source) // _MOST_PARTS)
        put_file = self._filesystem._put_file
        self._run(put_file(source, self._path, callback=self.reporter(), chunksize=part), SENDING)

    def _run(self, coroutine: Coroutine[Any, Any, _T], patience: int = STREAMING) -> _T:
        return self.result(run_coroutine_threadsafe(coroutine, self._filesystem.loop), patience)

    async def _get(self, transfer: Transfer) -> None:
        bucket, key, version = self._filesystem.split_path(self._path)
        arguments = {name.replace("-", ""): value for name, value in transfer.headers().items()}
        if version:
            arguments["VersionId"] = version
        reply = await self._filesystem._call_s3(
            "get_object", Bucket=bucket, Key=key, **self._filesystem.req_kw, **arguments
        )
        try:
            self.progress()
            partial = reply["ResponseMetadata"]["HTTPStatusCode"] == 206
            etag = reply.get("ETag") or str(reply.get("LastModified", ""))
            transfer.begin(partial, reply.get("ContentRange"), reply.get("ContentLength"), etag)
            while chunk := await reply["Body"].read(_CHUNK):
                self.progress()
                if not transfer.feed(chunk):
                    return
            transfer.end()
        finally:
            reply["Body"].close()
