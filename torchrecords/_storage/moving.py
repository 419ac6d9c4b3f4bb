"""Giving finished files their names, on a disk or in a store: whole, or not at all."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from functools import partial

from .. import _platform
from .._errors import printable
from .drafts import discard, flush_to_disk, hidden_name, new_draft
from .errors import naming
from .jobs import in_background, run_all, run_on_threads
from .location import Location, split_url
from .permissions import EVERYBODY, Audience, audience_of
from .remote import store_of

_AT_ONCE = 16


def require_writable_kind(destination: Location) -> None:
    if destination.remote:
        if split_url(destination.address).is_web:
            raise ValueError(
                f"{printable(destination.name)}: a web server cannot be written to. Write to a "
                "local path or an object store."
            )
        store_of(destination)


@contextmanager
def publishing(
    target: Location,
    sources: Iterable[Location],
    durable: bool = False,
    allowed: Audience = EVERYBODY,
) -> Iterator[str]:
    """Yields an empty local file, which becomes `target` if the block succeeds.

    Neither is more readable than any of `sources`, than a file that it replaces, or than is
    `allowed`. A `durable` one is on the disk before it has its name.
    """
    replaced = [target] if not target.remote and os.path.exists(target.address) else []
    audience = audience_of([*sources, *replaced], os.path.dirname(target.address))
    draft = new_draft(target, audience & allowed)
    try:
        with naming(target.name):
            yield draft.address
            if durable:
                flush_to_disk(draft.address)
        move(draft, target)
    finally:
        discard(draft.address)


def move(source: Location, target: Location) -> None:
    """`target` appears whole or not at all. The caller removes what may be left of `source`."""
    if not target.remote:
        os.makedirs(os.path.dirname(target.address), exist_ok=True)
        _platform.replace_file(source.address, target.address)
        return
    store = store_of(target)
    if source.remote:
        store.move_from(store_of(source))
    elif store.is_object_store:
        store.upload(source.address)
    else:
        hidden = target.joined("..", hidden_name())
        try:
            store_of(hidden).upload(source.address)
            move(hidden, target)
        finally:
            remove_quietly([hidden])


def move_as_a_set(moves: Sequence[tuple[Location, Location]]) -> None:
    """Make (source, target) moves. The first target is missing until all the others are there.

    So no mixture with an earlier set looks whole, wherever this fails or is killed.
    """
    if not moves:
        return
    (source, target), *others = moves
    if others:
        remove(target)
    jobs = [partial(move, *pair) for pair in others]
    run_on_threads(jobs, _AT_ONCE if target.remote else 1, threading.Event())
    move(source, target)


def exists(location: Location) -> bool:
    if not location.remote:
        return os.path.exists(location.address)
    try:
        return not store_of(location).describe().is_folder
    except FileNotFoundError:
        return False


def remove(location: Location) -> None:
    with suppress(FileNotFoundError):
        if location.remote:
            store_of(location).remove()
        else:
            _platform.remove_file(location.address)


def remove_quietly(locations: Sequence[Location], seconds: float | None = None) -> None:
    """As far as that can be done, and in a store for no longer than `seconds`."""
    jobs = []
    for location in locations:
        if location.remote:
            jobs.append(partial(remove, location))
        else:
            discard(location.address)
    if jobs:
        with suppress(RuntimeError):  # Python starts no thread while it exits.
            wait([in_background(partial(run_all, jobs, remote=True))], seconds)
