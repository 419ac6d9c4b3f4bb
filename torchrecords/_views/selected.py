"""Some of a view's samples."""

import hashlib
from typing import Any

import numpy as np

from .._kernels.arrays import Array, Ints, distinct, narrowed
from .._order.choices import Choice
from .._schemas.lookup import Lookup, Query
from .._storage.once import made_once
from .keys import Keys
from .protocol import Cost, Route, Settings, View
from .routed import Routed
from .rows import Rows


class Selected(View):
    name = "select"
    only_routes = True

    def __init__(self, child: View, choice: Choice) -> None:
        fixed = child.with_one_packing()
        is_part = fixed is not child and choice.count_distinct() < len(child)
        self.children, self._choice = (fixed if is_part else child,), choice

    def __getstate__(self) -> dict[str, Any]:
        return {"children": self.children, "_choice": self._choice}

    def __len__(self) -> int:
        return len(self._choice)

    def identity(self, epoch: int) -> str:
        return self._choice.identity(self.children[0].identity(epoch))

    def settings(self, epoch: int) -> Settings:
        chosen = hashlib.sha256(self._choice.identity("").encode()).hexdigest()[:8]
        return {"view": self.name, "samples": len(self), "chosen": chosen}

    def cost(self) -> Cost:
        cost = self.children[0].cost()
        if not cost.unit_bytes:
            return cost
        # What samples share is read whole, however few of them are left.
        spread = cost.sample_bytes * max(1, len(self.children[0]) / max(1, len(self)))
        return cost._replace(sample_bytes=min(spread, max(cost.unit_bytes, cost.sample_bytes)))

    def route(self, keys: Keys) -> Route:
        repeats = self._choice.repeats(keys.numbers) if self.seeds else None
        return Route(keys, [(0, keys.down(self._choice.at(keys.numbers), branch=repeats))])

    def assemble(self, route: Route, parts: list[Rows]) -> Rows:
        return parts[0]

    def column(self, query: Query) -> Lookup:
        return Routed(self, query)

    def obstacle_to_splitting(self, by: str | None) -> str | None:
        has_repeats = by is None and self._choice.count_distinct() < len(self)
        return "a select that repeats samples" if has_repeats else None

    def is_scattered(self) -> bool:
        return not self._choice.is_sorted or self.children[0].is_scattered()

    def in_stored_order(self, positions: Ints) -> Ints:
        return self._order[positions].astype(np.int64) if self.is_scattered() else positions

    def edges(self) -> Ints | None:
        edges = self.children[0].edges()
        if edges is None or self.is_scattered():
            return None
        return distinct(np.r_[0, self._choice.positions_past(edges), len(self)])

    def draws(self) -> None:
        return None

    def strata(self, numbers: Ints, epoch: int) -> Ints | None:
        if self.is_scattered():
            return None
        return self.children[0].strata(self._choice.at(numbers), epoch)

    @made_once
    def _order(self) -> Array:
        child, ranks = self.children[0], self._choice.at(np.arange(len(self)))
        if child.is_scattered():
            ranks = np.argsort(child.in_stored_order(np.arange(len(child))))[ranks]
        return narrowed(np.argsort(ranks, kind="stable"))
