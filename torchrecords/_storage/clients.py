"""fsspec's clients, set up so that they neither retry, nor rewrite, nor remember on their own."""

import math
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from .._errors import printable
from .failures import FinalError
from .location import WEB, Location, split_url

CONNECTIONS = 64  # To one host, from one process.

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "http": "http", "https": "http"}

# A forked process that dropped its parent's clients would close connections they still share.
_clients: dict[int, Any] = {}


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
        hint = f" Install torchrecords with its [{extra}] extra." if extra else ""
        raise ImportError(f"{printable(location.name)}: {error}.{hint}") from None


def connect(location: Location) -> tuple[Any, str]:
    """The filesystem, and the location's path in it."""
    from fsspec.core import url_to_fs

    links = location.address.split("::")
    options = _without_skipping(location.options or {})
    for number, protocol in enumerate(protocols_of(location)):
        if protocol not in _EXTRAS:
            continue
        try:
            is_s3 = hasattr(client_class(location, protocol), "call_s3")
        except ImportError as error:
            raise FinalError(error) from None
        own = _without_skipping(options.pop(protocol, {}))
        if number == 0:
            own, options = {**own, **options}, {}
            for inner in protocols_of(location)[1:]:
                options[inner] = own.pop(inner, {})
        if protocol in WEB:
            links[number], own = _for_the_web(links[number], own)
        options[protocol] = _for_s3(own) if is_s3 else own
    filesystem, path = url_to_fs("::".join(links), **options)
    if filesystem.async_impl and filesystem.cachable:
        _clients[id(filesystem)] = filesystem
    return filesystem, path


def _without_skipping(options: Mapping[str, Any]) -> dict[str, Any]:
    """Every request looks its client up, so `skip_instance_cache` would make one for each."""
    return {name: value for name, value in options.items() if name != "skip_instance_cache"}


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
    if "?" in url and "encoded" not in options:  # A signature covers the URL as it was written.
        parts = split_url(url)
        target = re.sub(r"%(?![0-9a-fA-F]{2})", "%25", parts.path + parts.after)
        url, options["encoded"] = parts.root + quote(target, safe="%/?:@!$&'()*+,;=[]#"), True
    return url, options


def _for_s3(options: dict[str, Any]) -> dict[str, Any]:
    config = {
        "retries": {"total_max_attempts": 1},
        "max_pool_connections": CONNECTIONS,
        "connect_timeout": stall_seconds(),
        "read_timeout": stall_seconds(),
        **(options.get("config_kwargs") or {}),
    }
    return {**options, "config_kwargs": config, "use_listings_cache": False}
