"""Requests to stores: one policy for retries, whichever the client, and no leaked secrets."""

import io
import os
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO, TypeVar

from .._errors import printable
from .clients import CONNECTIONS, client_class, protocols_of, stall_seconds
from .failures import Failure, FinalError, diagnose
from .location import Location, Status, split_url
from .publish import naming
from .s3 import S3Store
from .stores import Store
from .transfer import Sink, Transfer, require_same
from .web import WebStore

_T = TypeVar("_T")

_PAUSES = (0.05, 0.2, 0.8, 2.0, 4.0)  # Seconds before each further attempt.
_LONGEST_PAUSE = 300  # That a server may ask for.
_WORTH_REPORTING, _BETWEEN_REPORTS = 5, 30


@dataclass
class _Host:
    """What a process's requests to one host share."""

    # A request that waited in its client's queue for a connection would seem to have stalled.
    turns: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(CONNECTIONS))
    not_before: float = 0.0
    silent_until: float = 0.0


_hosts: dict[tuple[int, str], _Host] = {}


def request(
    location: Location, action: Callable[[Store], _T], progress: Callable[[], int] = int
) -> _T:
    """Run `action`, again after a failure that may pass. One that made `progress` is free."""
    store, name = _store_class(location), printable(location.name)
    key = os.getpid(), split_url(location.address).root
    host = _hosts.get(key) or _hosts.setdefault(key, _Host())
    failures, reached, since = 0, progress(), time.monotonic()
    while True:
        if (pause := host.not_before - time.monotonic()) > 0:
            time.sleep(pause)
        outcome: Failure | Exception
        try:
            with host.turns:
                return action(store(location))
        except FinalError as final:
            outcome = final.error
        except Exception as error:
            outcome = diagnose(error, location)
        # Raised out here, an error has no context, which would show the URL's credentials.
        if isinstance(outcome, Exception):
            raise outcome
        if outcome.kind:
            text = f"{name}: {outcome.detail}. {outcome.remedy}"
            raise outcome.kind(outcome.code, text) if outcome.code else outcome.kind(text)
        if progress() > reached:
            failures, reached, since = 0, progress(), time.monotonic()
            continue
        if failures == len(_PAUSES):
            raise OSError(
                f"{name}: {failures + 1} attempts failed, the last with {outcome.detail}. "
                f"{outcome.remedy}"
            )
        _pause(name, host, outcome, _PAUSES[failures], since)
        failures += 1


def _pause(name: str, host: _Host, failure: Failure, least: float, since: float) -> None:
    pause, now = max(least, failure.retry_after), time.monotonic()
    if pause > _LONGEST_PAUSE:
        raise OSError(f"{name}: {failure.detail}. The server asks to try again in {pause:,.0f} s.")
    host.not_before = max(host.not_before, now + failure.retry_after)
    if now + pause - since >= min(_WORTH_REPORTING, stall_seconds()) and now >= host.silent_until:
        host.silent_until = now + _BETWEEN_REPORTS
        warnings.warn(
            f"{name}: a request has been failing for {now - since:.0f} s, last with "
            f"{failure.detail}. Trying again in {pause:.2g} s.",
            stacklevel=1,
        )
    time.sleep(pause)


def _store_class(location: Location) -> type[Store]:
    stall_seconds()  # A bad setting is no reason to try again.
    outer, *chained = protocols_of(location)
    client = client_class(location, outer)
    if chained:
        return Store
    if hasattr(client, "call_s3"):
        return S3Store
    return WebStore if outer in ("http", "https") and hasattr(client, "set_session") else Store


def describe(location: Location) -> Status:
    """What the store says of a path now, not what it said when its folder was listed."""
    return request(location, lambda store: store.describe())


def run_transfer(location: Location, transfer: Transfer) -> None:
    def go_on(store: Store) -> None:
        if transfer.position != transfer.stop:  # A connection may break after the last byte.
            store.get(transfer)

    request(location, go_on, lambda: transfer.position)


def fetch(location: Location) -> bytes:
    out = io.BytesIO()
    _get_whole(location, out)
    return out.getvalue()


def download(location: Location, target: str) -> None:
    with naming(target), open(target, "wb") as out:
        _get_whole(location, out)


def file_sink(out: IO[bytes]) -> Sink:
    def write(offset: int, data: memoryview) -> None:
        out.seek(offset)
        out.write(data)

    return write


def _get_whole(location: Location, out: IO[bytes]) -> None:
    transfer = Transfer(location.name, file_sink(out))
    run_transfer(location, transfer)
    out.truncate(transfer.position)
    if transfer.known and not transfer.is_confirmed:
        require_same(location.name, transfer.known, describe(location))


def upload(source: str, location: Location) -> None:
    request(location, lambda store: store.put(source))
