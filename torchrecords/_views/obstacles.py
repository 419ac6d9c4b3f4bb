"""What cannot be done to a view: cutting what varies, or splitting what holds some data twice."""

from collections.abc import Hashable

import numpy as np

from .._kernels.arrays import Array, distinct
from .keys import Keys
from .protocol import View, descendants, digest

_AT_ONCE = 1 << 20


def require_cuttable(view: View, purpose: str) -> None:
    for obstacle in filter(None, (inner.obstacle_to_cutting() for inner in descendants(view))):
        then = "map" if obstacle == "transform=" else obstacle
        instead = " An unseeded map may also come before it." if "map" in then else ""
        raise ValueError(
            f"{purpose} cannot come after {obstacle}: it needs neighbouring records, with lengths "
            f"that are the same in every epoch. Call {purpose} first, and then {then}.{instead}"
        )


def source_of_variation(view: View) -> str | None:
    """What makes the view's samples depend on the epoch, if anything does."""
    return next((inner.obstacle_to_cutting() for inner in descendants(view) if inner.varies), None)


def obstacle_to_splitting(view: View, by: str | None) -> str | None:
    views = list(descendants(view))
    obstacle = next(filter(None, (inner.obstacle_to_splitting(by) for inner in views)), None)
    is_tree = sum(len(inner.children) for inner in views) < len(set(map(_data_of, views)))
    if not obstacle and by is None and not is_tree and _reaches_twice(view):
        return "a concat that repeats records"
    return obstacle


def require_splittable(view: View, by: str | None) -> None:
    if obstacle := obstacle_to_splitting(view, by):
        grouped = "" if by else " Or pass by= a key that such samples share, such as a record's id."
        raise ValueError(
            f"split cannot come after {obstacle}, which puts the same data in several samples: "
            f"held-out data would be trained on. Split first, and do that to each part.{grouped}"
        )


def _data_of(view: View) -> Hashable:
    """The same for two views of the same files, which the user may have opened twice."""
    if view.source is None or not len(view):
        return view
    return digest(view, 0), view.place(Keys.of(np.arange(1))).path


def _reaches_twice(top: View) -> bool:
    """Marks the samples that are reached in each view that reads, packs or cuts records."""
    reached: dict[Hashable, Array] = {}

    def visit_all(view: View) -> bool:
        firsts = range(0, len(view), _AT_ONCE)
        return any(visit(view, Keys.of(np.arange(n, min(n + _AT_ONCE, len(view))))) for n in firsts)

    def visit(view: View, keys: Keys) -> bool:
        if view.is_one_to_one:
            return any(visit(view.children[n], own) for n, own in view.route(keys).requests)
        if (data := _data_of(view)) not in reached:
            reached[data] = np.zeros(len(view), bool)
            if any(map(visit_all, view.children)):
                return True
        if reached[data][keys.numbers].any() or len(distinct(keys.numbers)) < len(keys):
            return True
        reached[data][keys.numbers] = True
        return False

    return visit_all(top)
