"""Which kind of store a URL is in, and the requests that need no open file."""

import io
from typing import IO

from ..errors import naming
from ..location import WEB, Location, Status
from .azure import AzureStore
from .clients import client_class, family_of, protocols_of, stall_seconds
from .gcs import GcsStore
from .hub import HubStore
from .s3 import S3Store
from .store import Store
from .transfer import Transfer, require_same
from .web import WebStore

_BY_CLIENT: dict[str, type[Store]] = {
    "s3fs": S3Store,
    "gcsfs": GcsStore,
    "adlfs": AzureStore,
    "huggingface_hub": HubStore,
}


def store_of(location: Location) -> Store:
    """It raises ImportError if the client is not installed, and makes no request."""
    stall_seconds()  # A bad setting is no reason to try again.
    outer, *chained = protocols_of(location)
    client = client_class(location, outer)
    if chained or location.address.startswith("hf://buckets/"):
        return Store(location)
    if outer in WEB and hasattr(client, "set_session"):
        return WebStore(location)
    return _BY_CLIENT.get(family_of(client), Store)(location)


def describe(location: Location) -> Status:
    """What the store says of a path now, not what it said when its folder was listed."""
    return store_of(location).describe()


def fetch(location: Location) -> bytes:
    out = io.BytesIO()
    _get_whole(location, out)
    return out.getvalue()


def download(location: Location, target: str) -> None:
    with naming(target), open(target, "wb") as out:
        _get_whole(location, out)


def _get_whole(location: Location, out: IO[bytes]) -> None:
    def write(offset: int, data: memoryview) -> None:
        out.seek(offset)
        out.write(data)

    transfer = Transfer(location.name, write)
    store_of(location).get(transfer)
    out.truncate(transfer.position)
    if transfer.known and not transfer.is_confirmed:
        require_same(location.name, transfer.known, describe(location))


def upload(source: str, location: Location) -> None:
    store_of(location).upload(source)
