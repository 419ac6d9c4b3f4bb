"""Columns after a map. Each takes one pass, as nothing tells whether the function is the same."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from .._kernels.arrays import narrowed
from .._platform import usable_cores
from .._schemas.columns import Varying, concatenate, is_numeric, signature
from .._schemas.lookup import InMemory, Lookup, Query
from .._schemas.paths import find, nested
from .keys import Keys
from .protocol import View
from .reconcile import reconciled
from .rows import Pending, Step
from .walk import build

_BYTES_AT_ONCE = 4 << 20
_SAMPLES_AT_ONCE = 16_384
_FIRST_SAMPLES = 16


class Pass(NamedTuple):
    """A step run over all of a view's samples."""

    child: View
    step: Step
    in_order: bool  # On the calling thread.

    def lengths(self, names: Sequence[str]) -> list[Lookup]:
        pieces = self._pieces(lambda rows, stop: narrowed(self.step.lengths(rows, names, stop)))
        lengths = np.concatenate(pieces) if pieces else np.empty((0, len(names)), np.int64)
        return [InMemory(np.ascontiguousarray(own)) for own in lengths.T]

    def values(self, query: Query) -> Lookup:
        def answer(rows: Pending, stop: threading.Event) -> tuple[Any, bool]:
            tree = self.step.columns(rows, [query.name], False, stop)
            return find(tree, query.name), self.step.declares_varying(rows, query.name)

        if not (pieces := self._pieces(answer)):
            return InMemory(np.empty(0, np.int64))
        columns = reconciled([column for (_, column), _ in pieces])
        if any(signature(column) != signature(columns[0]) for column in columns):
            raise query.not_a_column()
        column = concatenate(columns)
        if not query.steps and not any(is_declared for _, is_declared in pieces):
            column = _evened(column)
        return InMemory(query.answer(nested([(pieces[0][0][0], column)])))

    def _pieces(self, work: Callable[[Pending, threading.Event], Any]) -> list[Any]:
        size, stop = len(self.child), threading.Event()

        def one(start: int, end: int) -> Any:
            keys = Keys.of(np.arange(start, end))
            return work(Pending(build(self.child, keys), self.step, keys), stop)

        if not size:
            return []
        fitting = int(_BYTES_AT_ONCE / max(1, self.child.cost().sample_bytes))
        at_once = max(1, min(_SAMPLES_AT_ONCE, fitting))
        edges = [*range(min(_FIRST_SAMPLES, at_once, size), size, at_once), size]
        before = self.step.global_states()
        first = one(0, edges[0])
        # On several threads, draws from a global generator would come in another order each time.
        if self.in_order or self.step.global_states() != before:
            return [first, *map(one, edges, edges[1:])]
        with ThreadPoolExecutor(usable_cores(), "torchrecords-column") as pool:
            try:
                return [first, *pool.map(one, edges, edges[1:])]
            finally:
                stop.set()  # After an error or Ctrl-C, leaving the pool waits for its threads.


def _evened(column: Any) -> Any:
    """A function declares no shapes, so its values have a fixed one if they happen to."""
    if not isinstance(column, Varying) or not is_numeric(column.values):
        return column
    lengths, values = np.diff(column.offsets), np.asarray(column.values)
    if (lengths != lengths[0]).any():
        return column
    return values.reshape(len(lengths), lengths[0], *values.shape[1:])
