"""When a failed request is made again, whichever client made it."""

import os
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from ..._errors import printable
from ..location import Location, split_url
from .clients import CONNECTIONS, stall_seconds
from .failures import Failure, FinalError, diagnose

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


def retrying(
    location: Location, attempt: Callable[[], _T], bytes_received: Callable[[], int] = lambda: 0
) -> _T:
    """Make `attempt`, again after a failure that may pass. One that received bytes is free."""
    key = os.getpid(), split_url(location.address).root
    host = _hosts.get(key) or _hosts.setdefault(key, _Host())
    failures, received, since = 0, bytes_received(), time.monotonic()
    while True:
        if (pause := host.not_before - time.monotonic()) > 0:
            time.sleep(pause)
        outcome: Failure | Exception
        try:
            with host.turns:
                return attempt()
        except FinalError as final:
            outcome = final.error
        except Exception as error:
            outcome = diagnose(error, location)
        # Raised out here, an error has no context, which would show the URL's credentials.
        if isinstance(outcome, Exception):
            raise outcome
        name = printable(location.name)
        if outcome.kind:
            text = f"{name}: {outcome.detail}. {outcome.remedy}"
            raise outcome.kind(outcome.code, text) if outcome.code else outcome.kind(text)
        if bytes_received() > received:
            failures, received, since = 0, bytes_received(), time.monotonic()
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
