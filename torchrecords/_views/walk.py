"""The two walks over a tree of views: one lists what must be loaded, and one builds rows."""

from collections.abc import Callable, Iterator

from .._kernels.arrays import Ints
from .protocol import Keys, View
from .reused import Reused
from .rows import Rows
from .stored import Stored

Loadable = Stored | Reused
Reader = Callable[[Loadable, Keys], Rows | None]  # None: build them from the view's children.


def needs(view: View, keys: Keys) -> Iterator[tuple[Loadable, Ints]]:
    """The samples of the views that a window holds: raw records, or parsed ones to be reused."""
    if isinstance(view, Loadable):
        yield view, keys.numbers
        return
    for child, inner in view.route(keys).requests:
        yield from needs(view.children[child], inner)


def from_files(view: Loadable, keys: Keys) -> Rows | None:
    return view.read(keys) if isinstance(view, Stored) else None


def build(view: View, keys: Keys, read: Reader = from_files) -> Rows:
    if isinstance(view, Loadable) and (rows := read(view, keys)) is not None:
        return rows
    route = view.route(keys)
    parts = [build(view.children[child], inner, read) for child, inner in route.requests]
    return view.assemble(route, parts)
