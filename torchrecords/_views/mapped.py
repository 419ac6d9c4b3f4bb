"""The views that run the user's code on each sample."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .._kernels.arrays import narrowed
from .._platform import usable_cores
from .._schemas.columns import Varying, concatenate, is_numeric
from .._schemas.lookup import InMemory, Lookup, Query
from .._schemas.paths import find, nested
from .protocol import Keys, Route, View, descendants
from .rows import Pending, Rows, Step
from .stored import stored_views
from .walk import build

_BYTES_AT_ONCE = 4 << 20
_SAMPLES_AT_ONCE = 16_384
_LAST_BRANCH = 2**32 - 1


class Transformed(View):
    """A dataset's `transform=`, which may be set or replaced at any time."""

    name = "transform="

    def __init__(self, child: View, current: Callable[[], Step | None]) -> None:
        self.children, self._current = (child,), current

    def assemble(self, route: Route, parts: list[Rows]) -> Rows:
        step = self._current()
        return parts[0] if step is None else Pending(parts[0], step, route.keys)

    @property
    def keeps_to_one_thread(self) -> bool:  # type: ignore[override]
        return self._current() is not None

    def obstacle_to_cutting(self) -> str | None:
        return None if self._current() is None else self.name


class Mapped(View):
    name = "map"
    runs_code = True

    def __init__(self, child: View, step: Step, seed: int | None = None) -> None:
        self.children, self._step = (child,), step
        self.seed, self.varies = seed, seed is not None
        namesakes = sum(inner.seed == seed for inner in descendants(child)) if self.varies else 0
        # Counted down from the top, where no branch of a view beneath can be.
        self._branch = _LAST_BRANCH - namesakes if namesakes else None

    def assemble(self, route: Route, parts: list[Rows]) -> Pending:
        keys = route.keys
        if self._branch:
            keys = keys.down(keys.numbers, branch=self._branch)
        return Pending(parts[0], self._step, keys)

    def in_order_1(self) -> View:
        return _MappedInOrder1(self.children[0].in_order_1(), self._step, self.seed)

    def own_unmapped(self) -> View:
        return self.children[0].without_maps()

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

    def obstacle_to_cutting(self) -> str | None:
        return "a seeded map" if self.varies else None


class _MappedInOrder1(Mapped):
    """Its generators follow from the seed, the epoch and the sample's number alone."""

    def assemble(self, route: Route, parts: list[Rows]) -> Pending:
        return Pending(parts[0], self._step, Keys(route.keys.numbers, route.keys.epochs))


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
    """Whether all of the user's code has to run on the thread that iterates, in order."""
    return any(inner.keeps_to_one_thread for inner in descendants(view))


def has_map(view: View) -> bool:
    """Whether making a sample calls any of the user's code."""
    return any(inner.runs_code for inner in descendants(view))


def maps_while_reading(view: View) -> bool:
    """Whether `build` calls the user's code, as it does beneath a view that packs or cuts."""
    return any(map(has_map, _beneath_cuts(view)))


def needs_no_threads(view: View) -> bool:
    """Whether `build` calls code that has to run on the thread that iterates."""
    return any(map(runs_in_order, _beneath_cuts(view)))


def has_work_for_threads(view: View) -> bool:
    """Whether making a batch from its rows takes much longer than reading them did."""
    return has_map(view) or any(stored.defers for stored in stored_views(view))


def _beneath_cuts(view: View) -> list[View]:
    cuts = (inner for inner in descendants(view) if not inner.is_one_to_one)
    return [child for inner in cuts for child in inner.children]
