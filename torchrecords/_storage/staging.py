"""Making finished local files appear under their names, here or in a store."""

import os
import tempfile
import threading
import uuid
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import suppress
from functools import partial

from .._errors import printable
from .clients import client_class, protocols_of
from .jobs import in_background, run_all, run_on_threads
from .location import Location, split_url
from .publish import discard, draft_for
from .remote import request, upload

_AT_ONCE = 16


def require_writable_kind(destination: Location) -> None:
    if destination.remote:
        if split_url(destination.address).is_web:
            raise ValueError(
                f"{printable(destination.name)}: a web server cannot be written to. Write to a "
                "local path or an object store."
            )
        client_class(destination, protocols_of(destination)[0])


def local_draft(destination: Location) -> str:
    """An unused local name to write to."""
    if destination.remote:
        return draft_for(os.path.join(tempfile.gettempdir(), "draft"))
    return draft_for(destination.address)


def hidden_beside(destination: Location) -> Location:
    return destination.joined("..", f".torchrecords-{uuid.uuid4().hex}.tmp")


def move(source: Location, target: Location) -> None:
    """`target` appears whole or not at all. The caller removes what may be left of `source`."""
    if not target.remote:
        os.replace(source.address, target.address)
    elif source.remote:
        request(source, lambda store: store.move(target))
    elif client_class(target, protocols_of(target)[0]).async_impl:  # An object store.
        upload(source.address, target)
    else:
        hidden = hidden_beside(target)
        try:
            upload(source.address, hidden)
            move(hidden, target)
        finally:
            remove_quietly([hidden])


def move_as_a_set(sources: Sequence[Location], targets: Sequence[Location]) -> None:
    """Until all have moved the first is missing, so no mixture with an earlier set looks whole."""
    if len(targets) == 1:
        move(sources[0], targets[0])
        return
    _remove(targets[0])
    jobs = [partial(move, *pair) for pair in zip(sources[1:], targets[1:], strict=True)]
    try:
        run_on_threads(jobs, _AT_ONCE if targets[0].remote else 1, threading.Event())
        move(sources[0], targets[0])
    except Exception:
        remove_quietly(targets)
        raise


def write_whole(data: bytes, destination: Location) -> None:
    draft = local_draft(destination)
    try:
        with open(draft, "wb") as out:
            out.write(data)
            out.flush()
            os.fsync(out.fileno())
        move(Location.of(draft), destination)
    finally:
        discard(draft)


def remove_quietly(locations: Sequence[Location], seconds: float | None = None) -> None:
    """As far as that can be done, and in a store for no longer than `seconds`."""
    jobs = []
    for location in locations:
        if location.remote:
            jobs.append(partial(_remove, location))
        else:
            discard(location.address)
    if jobs:
        with suppress(RuntimeError):  # Python starts no thread while it exits.
            wait([in_background(partial(run_all, jobs, remote=True))], seconds)


def _remove(location: Location) -> None:
    with suppress(FileNotFoundError):
        if location.remote:
            request(location, lambda store: store.remove())
        else:
            os.unlink(location.address)
