"""What packs and buckets share: many records to one sample, within groups of neighbours."""

import copy
from abc import abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._errors import RowError
from .._kernels.arrays import Ints, distinct
from .._order.geometry import BOOKKEEPING
from .._order.groups import Groups, Planner
from .._schemas.lookup import Lookup, Query
from .keys import Keys
from .measured import a_few
from .padding import Pads
from .protocol import Cost, Renumbering, Route, Settings, View
from .sizes import Sizes


class Summary(NamedTuple):
    """What the records' sizes come to."""

    total: int
    squares: float
    examples: Ints  # A few records that are not empty, under each limit.


class Grouped(Renumbering):
    """`limits` has the most that each of a record's sizes may be, or is None if records are cut."""

    varies = True
    is_one_to_one = False

    def __init__(
        self, child: View, sizes: Sizes, planner: Planner, limits: list[int] | None, pads: Pads
    ) -> None:
        self.children, self._sizes, self._planner = (child,), sizes, planner
        self._limits, self._pads = limits, pads
        self._sorts_records = False  # Order 1 packed a selection in stored order.
        self._summary = self._plan()

    def __len__(self) -> int:
        return len(self._groups)

    def identity(self, epoch: int) -> str:
        settings = f"{self._planner.identity()} {self._digest}{'' if self.varies else ' fixed'}"
        return f"{self.name}/1 {settings} [{self.children[0].identity(0)}]"

    def settings(self, epoch: int) -> Settings:
        return {"view": self.name, "lengths": self._digest}

    def cost(self) -> Cost:
        child = self.children[0]
        cost = child.cost()
        total = (cost.sample_bytes + BOOKKEEPING) * len(child)
        unit_bytes = max(cost.unit_bytes, total / max(1, self._groups.count))
        return cost._replace(sample_bytes=total / max(1, len(self)), unit_bytes=unit_bytes)

    def edges(self) -> Ints | None:
        edges = self.children[0].edges()
        return None if edges is None else distinct(self._groups.samples_before(edges))

    def route(self, keys: Keys) -> Route:
        epochs = keys.epochs if self.varies else np.zeros_like(keys.epochs)
        pieces = self._groups.pieces(keys.numbers, epochs, self._sizes_at)
        return Route(keys, [(0, Keys.of(self._records_at(pieces.records)))], pieces)

    def column(self, query: Query) -> Lookup:
        raise ValueError(
            f"A sample of {self.name} has many records, and so no column. Take the column of the "
            f"dataset before {self.name}."
        )

    def obstacle_to_cutting(self) -> str:
        return self.name

    def own_fixed_packing(self) -> View:
        if not self.varies:
            return self
        twin = copy.copy(self)
        twin.varies = False
        return twin

    def in_order_1(self) -> View:
        twin = copy.copy(self)
        twin.revert_to_order_1()
        return twin

    def revert_to_order_1(self) -> None:
        self.children, self.varies = (self.children[0].in_order_1(),), True
        self._pads = replace(self._pads, heeds_declared=False)
        if self.children[0].is_scattered():
            self._sorts_records = True
            self._plan()

    @abstractmethod
    def too_large(self, sizes: dict[str, float]) -> str:
        """The problem and the remedy, for a record with these sizes that fits no sample."""

    def _records_at(self, positions: Ints) -> Ints:
        return self.children[0].in_stored_order(positions) if self._sorts_records else positions

    def _sizes_at(self, positions: Ints) -> Ints:
        return self._sizes.take(self._records_at(positions))

    def _plan(self) -> Summary:
        order = self._records_at if self._sorts_records else None
        stretches, self._digest = self._sizes.scan(self._plan_stretch, order)
        self._groups = Groups([plan for plan, _ in stretches], self._planner)
        summaries = [summary for _, summary in stretches]
        examples = summaries[0].examples if summaries else np.arange(0)
        examples = next((own.examples for own in summaries if own.total), examples)
        total = sum(own.total for own in summaries)
        return Summary(total, sum(own.squares for own in summaries), examples)

    def _plan_stretch(self, first: int, sizes: Ints) -> tuple[tuple[Ints, Ints], Summary]:
        sides = sizes.reshape(len(sizes), -1)
        if self._limits and (sides.max(axis=0) > self._limits).any():
            positions = first + (sides / self._limits).max(axis=1).argmax(keepdims=True)
            keys = Keys.of(self._records_at(positions))
            problem = self.too_large(self._sizes.stored(int(keys.numbers[0])))
            raise RowError(0, problem, ValueError).placed(self.children[0].place(keys))
        examples = distinct(np.concatenate([a_few(np.flatnonzero(side)) for side in sides.T]))
        squares = 0 if self._limits else float(np.square(sizes, dtype=float).sum())
        summary = Summary(
            int(sizes.sum()), squares, first + (examples if len(examples) else np.arange(1))
        )
        return self._planner.plan(sizes), summary
