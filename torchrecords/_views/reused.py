"""Records that many samples are cut from. A window holds them parsed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._containers.records import Place
from .._kernels.arrays import Ints
from .._schemas.columns import Column, size_of, take
from .keys import Keys
from .protocol import Route, View
from .rows import Rows


@dataclass(slots=True, eq=False)
class Parsed(Rows):
    """Row i is row `picks[i]` of the column. Records may be large, so nothing is copied."""

    column: Any
    picks: Ints
    view: View
    keys: Keys

    @classmethod
    def of(cls, rows: Rows, view: View, keys: Keys, names: Sequence[str], others: bool) -> "Parsed":
        if isinstance(rows, Parsed):
            return rows
        return cls(rows.columns(names, others), np.arange(len(rows)), view, keys)

    def __len__(self) -> int:
        return len(self.picks)

    def between(self, start: int, stop: int) -> "Parsed":
        return Parsed(self.column, self.picks[start:stop], self.view, self.keys[start:stop])

    def locator(self, row: int) -> Callable[[], Place]:
        return partial(self.view.place, self.keys, row)

    def size(self) -> int:
        return size_of(self.column)

    def columns(self, names: Sequence[str], others: bool) -> Column:
        return take(self.column, self.picks)  # type: ignore[no-any-return]


class Reused(View):
    """Its child is the same in all epochs. `Rows.columns` takes `names` and `others`."""

    name = "reuse"
    is_reused = True

    def __init__(self, child: View, names: Sequence[str], others: bool) -> None:
        self.children, self.names, self._others = (child,), names, others

    def assemble(self, route: Route, parts: list[Rows]) -> Parsed:
        return Parsed.of(parts[0], self, route.keys, self.names, self._others)
