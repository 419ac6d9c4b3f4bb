"""The two walks over a tree of views: one lists what must be loaded, and one builds rows."""

from collections.abc import Callable, Iterator
from typing import TypeGuard

from .._containers.records import Place
from .._kernels.arrays import Ints, distinct
from .keys import Keys
from .protocol import View, descendants
from .reused import Reused
from .rows import Joined, Rows
from .stored import Stored, is_stored

_REUSED_BYTES_AT_ONCE = 64 << 20

Loadable = Stored | Reused
Reader = Callable[[Loadable, Keys], Rows | None]  # None: build them from the view's children.


def is_loadable(view: View) -> TypeGuard[Loadable]:
    return view.source is not None or view.is_reused


def places(view: View, keys: Keys) -> list[Place]:
    """Where every record is that goes into the samples."""
    if not view.children:
        return [view.place(keys, row) for row in range(len(keys))]
    requests = view.route(keys).requests
    return [place for child, inner in requests for place in places(view.children[child], inner)]


def needs(view: View, keys: Keys) -> Iterator[tuple[Loadable, Ints]]:
    """The samples of the views that a window holds: raw records, or parsed ones to be reused."""
    if is_loadable(view):
        yield view, keys.numbers
        return
    for child, inner in view.route(keys).requests:
        yield from needs(view.children[child], inner)


def from_files(view: Loadable, keys: Keys) -> Rows | None:
    return view.read(keys) if is_stored(view) else None


def build(view: View, keys: Keys, read: Reader = from_files) -> Rows:
    if is_loadable(view) and (rows := read(view, keys)) is not None:
        return rows
    route = view.route(keys)
    parts = [build(view.children[child], inner, read) for child, inner in route.requests]
    return view.assemble(route, parts)


def build_within_bytes(view: View, keys: Keys, read: Reader) -> Rows:
    """Scattered spans each need a record far larger than they are, so they are built in pieces."""
    if len(keys) > 1 and any(inner.is_reused for inner in descendants(view)):
        counts = [(inner, len(distinct(numbers))) for inner, numbers in needs(view, keys)]
        size = sum(inner.cost().sample_bytes * count for inner, count in counts)
        if size > _REUSED_BYTES_AT_ONCE and sum(count for _, count in counts) > 1:
            halves = keys[: len(keys) // 2], keys[len(keys) // 2 :]
            return Joined.end_to_end([build_within_bytes(view, half, read) for half in halves])
    return build(view, keys, read)
