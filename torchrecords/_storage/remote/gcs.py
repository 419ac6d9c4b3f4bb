"""Google Cloud Storage, through gcsfs's session and credentials. A version is a generation.

gcsfs's own reads hide the reply's headers, and its `info` lists the bucket for every object.
"""

from typing import Any
from urllib.parse import quote

from ..location import Status
from .clients import BLIND, STREAMING
from .transfer import Transfer
from .web import WebStore


class GcsStore(WebStore):
    lists_versions = True

    def recognises(self, version: str) -> bool:
        return version.isdecimal()  # A manifest of release 1 has ETags.

    def is_exact(self, version: str) -> bool:
        return self.recognises(version)

    def _describe(self) -> Status:
        info = self._await(self._ask_for_object, STREAMING)
        return self._status_of(info or self._call(lambda gcs, path: gcs.info(path), BLIND))

    async def _ask_for_object(self, filesystem: Any, path: str) -> dict[str, Any] | None:
        """None if there is no such object, where there may be a folder."""
        bucket, key, generation = filesystem.split_path(path)
        if not key or key.endswith("/"):
            return None
        url = f"{filesystem.base}b/{quote(bucket, safe='')}/o/{quote(key, safe='')}"
        headers, query = {"Accept-Encoding": "identity"}, {"generation": generation}
        async with await self._ask_gcs(filesystem, url, headers, query) as reply:
            if reply.status == 404:
                return None
            reply.raise_for_status()
            return {**await reply.json(content_type=None), "type": "file"}

    async def _ask_for_bytes(self, transfer: Transfer, filesystem: Any, path: str) -> Any:
        # Unless gzip is accepted, an object that is stored with it is sent decoded and whole.
        headers = {**transfer.headers(), "Accept-Encoding": "gzip"}
        query = {"ifGenerationMatch": (transfer.known and transfer.known.version) or None}
        return await self._ask_gcs(filesystem, filesystem.url(path), headers, query)

    async def _ask_gcs(
        self, filesystem: Any, url: str, headers: dict[str, str], query: dict[str, Any]
    ) -> Any:
        from aiohttp import ClientTimeout

        options = {
            "headers": filesystem._get_headers(headers),
            "params": filesystem._get_params(query),
            "auto_decompress": False,
            "timeout": ClientTimeout(total=None),
        }
        return await self._send(await filesystem._set_session(), "GET", url, options)

    def _decodes(self, transfer: Transfer) -> bool:
        return False

    def _version_of(self, reply: Any, transfer: Transfer) -> str:
        return str(reply.headers.get("X-Goog-Generation", ""))
