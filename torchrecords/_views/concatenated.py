"""Views end to end."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._kernels.arrays import Ints, offsets_of, rows_by_value
from .._schemas.lookup import Lookup, Query
from .protocol import Cost, Keys, Renumbering, Route, View
from .routed import Routed
from .rows import Rows, joined


class Joining(Renumbering):
    """A view whose every sample is a sample of one of its children."""

    def routed(self, keys: Keys, shares: Iterator[tuple[int, Ints | slice, Keys]]) -> Route:
        """`shares` has for each child that is needed: its number, its rows, and their keys."""
        requests, places, rows = [], [], np.arange(len(keys))
        for child, own, inner in shares:
            requests.append((child, inner))
            places.append(rows[own])
        # With no keys, the first child still says what the columns are.
        return Route(keys, requests or [(0, keys)], places or [rows])

    def assemble(self, route: Route, parts: list[Rows]) -> Rows:
        return joined(parts, route.notes, self, route.keys)

    def column(self, query: Query) -> Lookup:
        return Routed(self, query)


class Concatenated(Joining):
    def __init__(self, children: Sequence[View]) -> None:
        self.children = tuple(children)
        self._firsts = offsets_of(np.array([len(child) for child in children], np.int64))

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def identity(self, epoch: int) -> str:
        return f"concat/1 {[child.identity(epoch) for child in self.children]}"

    def cost(self) -> Cost:
        shares = np.diff(self._firsts) / max(1, len(self))
        return Cost.of_all([child.cost() for child in self.children], shares.tolist())

    def route(self, keys: Keys) -> Route:
        shares = self._shares(keys.numbers)
        return self.routed(
            keys, ((n, rows, Keys(own, keys.epochs[rows])) for n, rows, own in shares)
        )

    def is_scattered(self) -> bool:
        return any(child.is_scattered() for child in self.children)

    def in_stored_order(self, positions: Ints) -> Ints:
        if not self.is_scattered():
            return positions
        numbers = np.empty_like(positions)
        for child, rows, own in self._shares(positions):
            numbers[rows] = self.children[child].in_stored_order(own) + self._firsts[child]
        return numbers

    def _shares(self, numbers: Ints) -> Iterator[tuple[int, Ints | slice, Ints]]:
        for child, rows in rows_by_value(np.searchsorted(self._firsts, numbers, "right") - 1):
            yield child, rows, numbers[rows] - self._firsts[child]
