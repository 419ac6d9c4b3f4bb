"""Views end to end."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._kernels.arrays import Ints, distinct, offsets_of, rows_by_value
from .._schemas.decoder import Path
from .._schemas.dtypes import DType
from .._schemas.lookup import Lookup, Query
from .._storage.once import made_once
from .keys import Keys
from .protocol import Cost, Renumbering, Route, Settings, View, branches, digest
from .reconcile import dtypes_of, widest, with_dtypes
from .routed import Routed
from .rows import Columns, Rows, joined
from .walk import build


class Joining(Renumbering):
    """A view whose every sample is a sample of one of its children."""

    name = "MixedDataset"
    only_routes = True

    def routed(self, keys: Keys, shares: Iterator[tuple[int, Ints | slice, Keys]]) -> Route:
        """`shares` has for each child that is needed: its number, its rows, and their keys."""
        requests, places, rows = [], [], np.arange(len(keys))
        for child, own, inner in shares:
            requests.append((child, inner))
            places.append(rows[own])
        # With no keys, the first child still says what the columns are.
        return Route(keys, requests or [(0, keys)], places or [rows])

    def assemble(self, route: Route, parts: list[Rows]) -> Rows:
        if dtypes := self._common_dtypes:
            parts = [_converted(part, dtypes) for part in parts]
        return joined(parts, route.notes, self, route.keys)

    def column(self, query: Query) -> Lookup:
        return Routed(self, query)

    def obstacle_to_cutting(self) -> str | None:
        return self.name

    def obstacle_to_splitting(self, by: str | None) -> str | None:
        return self.name if by is None else None

    def own_fixed_packing(self) -> View | None:
        """The parts of a mixture share records however those are packed."""
        return self

    @made_once
    def _common_dtypes(self) -> dict[Path, DType]:
        """For features that the children store differently: or it would vary by batch."""
        found: dict[Path, set[DType]] = {}
        for child in dict.fromkeys(self.children):
            if isinstance(rows := build(child, Keys.of(np.arange(0))), Columns):
                for path, dtype in dtypes_of(rows.column).items():
                    found.setdefault(path, set()).add(dtype)
        dtypes = {path: widest(own) for path, own in found.items() if len(own) > 1}
        return {path: dtype for path, dtype in dtypes.items() if dtype is not None}


def _converted(rows: Rows, dtypes: dict[Path, DType]) -> Rows:
    return (
        replace(rows, column=with_dtypes(rows.column, dtypes))
        if isinstance(rows, Columns)
        else rows
    )


class Concatenated(Joining):
    name = "concat"

    def __init__(self, children: Sequence[View], nesting: Sequence[int] = ()) -> None:
        """`nesting` has how many of the first children were a concat of their own, inmost first."""
        self.children, self._nesting = tuple(children), tuple(nesting)
        self._firsts = offsets_of(np.array([len(child) for child in children], np.int64))
        self._branches = branches(children)
        self._is_scattered = any(child.is_scattered() for child in children)

    @classmethod
    def of(cls, views: Sequence[View]) -> "Concatenated":
        """Flat, so that adding one dataset at a time in a loop makes no deep tree."""
        first, nesting = views[0].as_pieces()
        return cls([*first, *views[1:]], nesting)

    def as_pieces(self) -> tuple[Sequence[View], Sequence[int]]:
        return self.children, [*self._nesting, len(self.children)]

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def identity(self, epoch: int) -> str:
        return f"concat/2 {[digest(child, epoch) for child in self.children]}"

    def settings(self, epoch: int) -> Settings:
        return {"view": self.name, "datasets": len(self.children)}

    def cost(self) -> Cost:
        return self._cost

    def route(self, keys: Keys) -> Route:
        shares = (
            (child, rows, keys[rows].down(own, branch=self._branches[child]))
            for child, rows, own in self._shares(keys.numbers)
        )
        return self.routed(keys, shares)

    def obstacle_to_cutting(self) -> None:
        return None

    def obstacle_to_splitting(self, by: str | None) -> None:
        return None

    def is_scattered(self) -> bool:
        return self._is_scattered

    def in_stored_order(self, positions: Ints) -> Ints:
        if not self.is_scattered():
            return positions
        numbers = np.empty_like(positions)
        for child, rows, own in self._shares(positions):
            numbers[rows] = self.children[child].in_stored_order(own) + self._firsts[child]
        return numbers

    def edges(self) -> Ints | None:
        """None unless every child has units of storage."""
        edges = {child: child.edges() for child in dict.fromkeys(self.children)}
        shifted = [self._firsts]
        for child, first in zip(self.children, self._firsts.tolist(), strict=False):
            if (own := edges[child]) is not None:
                shifted.append(own + first)
            elif len(child):
                return None
        return distinct(np.concatenate(shifted)) if len(shifted) > 1 else None

    def own_fixed_packing(self) -> None:
        return None

    def in_order_1(self) -> View:
        children, done = [child.in_order_1() for child in self.children], 0
        inner: list[View] = []
        for count in [*self._nesting, len(children)]:
            inner, done = [_InOrder1([*inner, *children[done:count]])], count
        return inner[0]

    def over(self, children: Sequence[View]) -> View:
        is_same = all(new is old for new, old in zip(children, self.children, strict=True))
        return self if is_same else type(self)(children, self._nesting)

    @made_once
    def _cost(self) -> Cost:
        shares = np.diff(self._firsts) / max(1, len(self))
        return Cost.of_all([child.cost() for child in self.children], shares.tolist())

    def _shares(self, numbers: Ints) -> Iterator[tuple[int, Ints | slice, Ints]]:
        for child, rows in rows_by_value(np.searchsorted(self._firsts, numbers, "right") - 1):
            yield child, rows, numbers[rows] - self._firsts[child]


class _InOrder1(Concatenated):
    def identity(self, epoch: int) -> str:
        """Each level quotes the one beneath, so this text doubles with each."""
        return f"concat/1 {[child.identity(epoch) for child in self.children]}"
