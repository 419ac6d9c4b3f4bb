"""The views that run the user's code on each sample."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .._arguments import usable_cores
from .._kernels.arrays import narrowed
from .._schemas.columns import Varying, concatenate, is_numeric
from .._schemas.lookup import InMemory, Lookup, Query
from .._schemas.paths import find, nested
from .protocol import Keys, Route, View, descendants
from .rows import Pending, Rows, Step
from .stored import Stored
from .walk import build

_BYTES_AT_ONCE = 4 << 20
_SAMPLES_AT_ONCE = 16_384


class Transformed(View):
    """A dataset's `transform=`, which may be set or replaced at any time."""

    def __init__(self, child: View, current: Callable[[], Step | None]) -> None:
        self.children, self._current = (child,), current

    def assemble(self, route: Route, parts: list[Rows]) -> Rows:
        step = self._current()
        return parts[0] if step is None else Pending(parts[0], step, route.keys)

    def column(self, query: Query) -> Lookup:
        return self.children[0].column(query)

    def unsteady(self) -> str | None:
        return None if self._current() is None else "transform="


class Mapped(View):
    def __init__(self, child: View, step: Step, seeded: bool) -> None:
        self.children, self.varies, self._step = (child,), seeded, step

    def assemble(self, route: Route, parts: list[Rows]) -> Pending:
        return Pending(parts[0], self._step, route.keys)

    def column(self, query: Query) -> Lookup:
        """One pass, which is not cached: nothing tells whether the function is still the same."""

        def measure(first: int) -> Any:
            keys = Keys.of(np.arange(first, min(first + at_once, len(self))))
            rows = Pending(build(self.children[0], keys), self._step, keys)
            if query.lengths and not query.steps:
                return narrowed(self._step.lengths(rows, query.name))
            tree = rows.columns([query.name], others=False)
            return query.answer(tree if query.steps else _evened(tree, query.name))

        fitting = int(_BYTES_AT_ONCE / max(1, self.cost().sample_bytes))
        at_once = max(1, min(_SAMPLES_AT_ONCE, fitting))
        firsts = range(0, len(self), at_once)
        if not firsts:
            return InMemory(np.empty(0, np.int64))
        with ThreadPoolExecutor(usable_cores(), "torchrecords-column") as pool:
            pieces = list((map if runs_in_order(self) else pool.map)(measure, firsts))
        if not query.steps and len({piece.shape[1:] for piece in pieces}) > 1:
            raise query.not_a_column()
        return InMemory(concatenate(pieces))

    def unsteady(self) -> str | None:
        return "a seeded map" if self.varies else None


def _evened(tree: Any, name: str) -> Any:
    """A function declares no shapes, so its values have a fixed one if they happen to."""
    path, column = find(tree, name)
    if not isinstance(column, Varying) or not is_numeric(column.values):
        return tree
    lengths, values = np.diff(column.offsets), np.asarray(column.values)
    if (lengths != lengths[0]).any():
        return tree
    return nested([(path, values.reshape(len(lengths), lengths[0], *values.shape[1:]))])


def runs_in_order(view: View) -> bool:
    """Whether a transform keeps all of the user's code on the iterating thread."""
    return any(isinstance(inner, Transformed) and inner.unsteady() for inner in descendants(view))


def has_map(view: View) -> bool:
    return any(isinstance(inner, Mapped) for inner in descendants(view))


def has_work_for_threads(view: View) -> bool:
    """Whether making a batch from its rows takes much longer than reading them did."""
    leaves = (inner for inner in descendants(view) if isinstance(inner, Stored))
    return has_map(view) or any(leaf.defers for leaf in leaves)
