"""The Hugging Face Hub. A version is the hash by which the Hub knows a file's contents.

Its client's own reads fetch megabytes ahead and list the folder, so downloads go through aiohttp.
"""

from asyncio import run_coroutine_threadsafe
from typing import Any

from ..location import Location, Status
from .clients import BLIND, STREAMING, connect
from .transfer import Transfer
from .web import WebStore

_AS_THE_HUBS_CLIENT = {"client_kwargs": {"trust_env": True}}  # It honours HTTPS_PROXY.


class HubStore(WebStore):
    lists_versions = True

    @property
    def is_object_store(self) -> bool:
        return True

    def is_exact(self, version: str) -> bool:
        return bool(version)

    def _describe(self) -> Status:
        return self._call(_status_on_the_hub, BLIND)

    def _status_of(self, info: dict[str, Any]) -> Status:
        version = _hash_of(info.get("lfs"), info.get("blob_id"))
        return Status(info["size"], version, info["type"] == "directory")

    def _search(self, filesystem: Any, path: str) -> dict[str, Status]:
        """The client lists through its cache, which a search on another thread would empty."""
        own = type(filesystem)(**filesystem.storage_options, skip_instance_cache=True)
        return super()._search(own, path)

    def _get(self, transfer: Transfer) -> None:
        url, self._credentials = self._call(_download_request, BLIND)
        web, _ = connect(Location.of(url, _AS_THE_HUBS_CLIENT))
        receiving = run_coroutine_threadsafe(self._receive(transfer, web, url), web.loop)
        self._check_length(transfer, self._wait(receiving, STREAMING))

    async def _ask_for_bytes(self, transfer: Transfer, filesystem: Any, path: str) -> Any:
        # aiohttp drops the token when the Hub redirects to another host.
        headers = {**self._credentials, **transfer.headers()}
        return await self._ask(filesystem, "GET", path, headers, self._decodes(transfer))

    def _version_of(self, reply: Any, transfer: Transfer) -> str:
        """The Hub names the hash as it redirects. The ETags of the hosts behind it are others."""
        hops = *reply.history, reply
        tags = [hop.headers.get(name, "") for hop in hops for name in ("X-Linked-ETag", "ETag")]
        version = transfer.known.version if transfer.known else ""
        return version if version in (tag.removeprefix("W/").strip('"') for tag in tags) else ""


def _status_on_the_hub(filesystem: Any, path: str) -> Status:
    from huggingface_hub import HfApi

    place = filesystem.resolve_path(path)
    if not place.path_in_repo:
        return Status(0, is_folder=True)
    found = HfApi(filesystem.endpoint, filesystem.token).get_paths_info(
        place.repo_id, place.path_in_repo, revision=place.revision, repo_type=place.repo_type
    )
    if not found:
        raise FileNotFoundError(path)
    entry: Any = found[0]
    if not hasattr(entry, "blob_id"):
        return Status(0, is_folder=True)
    return Status(entry.size, _hash_of(entry.lfs, entry.blob_id))


def _hash_of(large_file: Any, blob_id: str | None) -> str:
    return str(large_file.sha256) if large_file else blob_id or ""


def _download_request(filesystem: Any, path: str) -> tuple[str, dict[str, str]]:
    from huggingface_hub import hf_hub_url
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    place = filesystem.resolve_path(path)
    url = hf_hub_url(
        place.repo_id,
        place.path_in_repo,
        repo_type=place.repo_type,
        revision=place.revision,
        endpoint=filesystem.endpoint,
    )
    return url, build_hf_headers(token=filesystem.token)
