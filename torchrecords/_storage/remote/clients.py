"""fsspec's clients: one for each store in a process, which neither retries nor remembers."""

import math
import os
import re
import threading
from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import quote

from ..._errors import printable
from ..location import WEB, Location, split_url
from .failures import FinalError

CONNECTIONS = 64  # To one host, from one process.

# How many times `stall_seconds` a step of a request may take.
STREAMING = 1  # Each packet is a step.
BLIND = 8  # A client that only tells when a piece is whole.
SENDING = 20  # A part of an upload, or a copy within a store.

_EXTRAS = {
    **dict.fromkeys(("s3", "s3a"), "s3"),
    **dict.fromkeys(("gs", "gcs"), "gcs"),
    **dict.fromkeys(("az", "abfs", "abfss"), "azure"),
    **dict.fromkeys(WEB, "http"),
    "hf": "hub",
}
_FAMILIES = "s3fs", "gcsfs", "adlfs", "huggingface_hub"
_GCS_WITHOUT_GRPC = "gsjson"

# Both are by process. A fork that dropped its parent's clients would close their connections.
_clients: dict[tuple[int, str], Any] = {}
_connecting: dict[int, threading.Lock] = {}


def stall_seconds() -> float:
    """How long a request may make no progress."""
    text = os.environ.get("TORCHRECORDS_TIMEOUT") or "15"
    if not re.fullmatch(r"\d*\.?\d+", text) or not 0 < float(text) < math.inf:
        raise ValueError(f"TORCHRECORDS_TIMEOUT must be a number of seconds above 0, got {text!r}.")
    return float(text)


def protocols_of(location: Location) -> list[str]:
    """One for each link of a chain."""
    return [link.partition("://")[0] for link in location.address.split("::")]


def client_class(location: Location, protocol: str) -> Any:
    from fsspec import get_filesystem_class

    try:
        return get_filesystem_class(protocol)
    except ImportError as error:
        extra = _EXTRAS.get(protocol)
        hint = f' Run: pip install "path/to/torchrecords[{extra}]"' if extra else ""
        raise ImportError(f"{printable(location.name)}: {error}.{hint}") from None


@cache
def family_of(client: type) -> str:
    """The package of a client that we know, or of the one that it derives from; else ""."""
    packages = (base.__module__.partition(".")[0] for base in client.__mro__)
    return next((package for package in packages if package in _FAMILIES), "")


def connect(location: Location) -> tuple[Any, str]:
    """The filesystem, and the location's path in it."""
    from fsspec.config import conf
    from fsspec.core import url_to_fs

    protocol, *chained = protocols_of(location)
    client = client_class(location, protocol)
    if chained or not (client.async_impl or family_of(client)):
        # These may not be safe under threads, so fsspec keeps one for each.
        url, options = _as_arguments(location)
        return url_to_fs(url, **options)  # type: ignore[no-any-return]
    is_signed = protocol in WEB and "?" in location.address
    named = client._get_kwargs_from_urls(location.address)
    settings = client, named, location.options, is_signed, stall_seconds(), conf
    key = os.getpid(), repr(settings)
    if key not in _clients:
        with _connecting.setdefault(os.getpid(), threading.Lock()):
            if key not in _clients:
                _clients[key] = _new_client(location)
    filesystem = _clients[key]
    if is_signed and "encoded" not in _options_for(protocol, location.options or {}):
        return filesystem, _quoted_once(location.address)
    return filesystem, filesystem._strip_protocol(location.address)


def _new_client(location: Location) -> Any:
    from fsspec.core import url_to_fs

    url, options = _as_arguments(location)
    filesystem, _ = url_to_fs(url, **options, skip_instance_cache=True)
    client: type = type(filesystem)
    if family_of(client) == "s3fs":
        filesystem.retries = 1  # The class takes no argument for it.
        filesystem.connect()  # It takes long, which a request would count as a stall.
    return filesystem


def _as_arguments(location: Location) -> tuple[str, dict[str, Any]]:
    """The URL and the options for `url_to_fs`, with our settings for each link that we know."""
    links, protocols = location.address.split("::"), protocols_of(location)
    options = _without_skipping(location.options or {})
    for number, protocol in enumerate(protocols):
        if protocol not in _EXTRAS:
            continue
        try:
            client = client_class(location, protocol)
        except ImportError as error:
            raise FinalError(error) from None
        own = _without_skipping(options.pop(protocol, {}))
        if number == 0:
            own = {**own, **options}
            options = {inner: own.pop(inner, {}) for inner in protocols[1:]}
        if protocol in WEB:
            links[number], own = _for_the_web(links[number], own)
        else:
            own["use_listings_cache"] = False
        if family_of(client) == "s3fs":
            own = _for_s3(own)
        if client.__module__ == "gcsfs.extended_gcsfs":
            _register_gcs_without_grpc()
            links[number] = _GCS_WITHOUT_GRPC + links[number].removeprefix(protocol)
            protocol = _GCS_WITHOUT_GRPC
        options[protocol] = own
    return "::".join(links), options


def _options_for(protocol: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """fsspec takes a client's options as they are, or under its protocol's name."""
    return {**options.get(protocol, {}), **options}


def _without_skipping(options: Mapping[str, Any]) -> dict[str, Any]:
    """Every request looks its client up, so `skip_instance_cache` would make one for each."""
    return {name: value for name, value in options.items() if name != "skip_instance_cache"}


@cache
def _register_gcs_without_grpc() -> None:
    """gcsfs's default class asks for a bucket's layout by gRPC, after which forks abort or hang."""
    from fsspec import register_implementation
    from gcsfs.core import GCSFileSystem

    protocols = *GCSFileSystem.protocol, _GCS_WITHOUT_GRPC
    client = type("GCSFileSystem", (GCSFileSystem,), {"protocol": protocols})
    register_implementation(_GCS_WITHOUT_GRPC, client, clobber=True)


def _for_the_web(url: str, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    from aiohttp import ClientTimeout

    session = {
        "timeout": ClientTimeout(
            total=None, sock_connect=stall_seconds(), sock_read=stall_seconds()
        ),
        "requote_redirect_url": False,
        **(options.get("client_kwargs") or {}),
    }
    # A range is a range of the encoded bytes, so an encoding must not be negotiated.
    given = dict(options.get("headers") or {})
    headers = {name: value for name, value in given.items() if name.lower() != "accept-encoding"}
    options = {**options, "client_kwargs": session}
    options["headers"] = {**headers, "Accept-Encoding": "identity"}
    if "?" in url and "encoded" not in options:
        url, options["encoded"] = _quoted_once(url), True
    return url, options


def _quoted_once(url: str) -> str:
    """A signature covers the URL as it was written, so what is quoted already stays as it is."""
    parts = split_url(url)
    target = re.sub(r"%(?![0-9a-fA-F]{2})", "%25", parts.path + parts.after)
    return parts.root + quote(target, safe="%/?:@!$&'()*+,;=[]#")


def _for_s3(options: dict[str, Any]) -> dict[str, Any]:
    config = {
        "retries": {"total_max_attempts": 1},
        "max_pool_connections": CONNECTIONS,
        "connect_timeout": stall_seconds(),
        # S3 is silent while it copies. `Store` gives up a stalled read much sooner.
        "read_timeout": SENDING * stall_seconds(),
        **(options.get("config_kwargs") or {}),
    }
    return {**options, "config_kwargs": config}
