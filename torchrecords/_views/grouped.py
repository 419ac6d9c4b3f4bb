"""What packs and buckets share: many records to one sample, within groups of neighbours."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._errors import RowError
from .._kernels.arrays import Array, Ints
from .._kernels.packing import SPLIT
from .._order.geometry import BOOKKEEPING
from .._order.groups import Groups, plan_stretch
from .._schemas.columns import Varying, is_numeric
from .._schemas.decoder import Path
from .._schemas.dtypes import cast
from .._schemas.lookup import Lookup, Query
from .._schemas.paths import is_under, name_of
from .measured import Measured
from .protocol import Cost, Keys, Renumbering, Route, Settings, View


class Lengths(NamedTuple):
    """What a view's lengths come to."""

    tokens: int
    squares: float
    example: Ints  # Samples that are not empty: one, if there is any.


class Grouped(Renumbering):
    varies = True
    is_one_to_one = False

    def __init__(
        self, child: View, key: str | Sequence[str], capacity: int, method: int, pad: Any
    ) -> None:
        self.children, self._capacity, self._method = (child,), capacity, method
        self._measured = Measured(child, key, self.name)
        stretches, self._digest = self._measured.scan(self._plan, stored_order=True)
        self._groups = Groups([groups for groups, _ in stretches], capacity, method)
        self._tokens = sum(lengths.tokens for _, lengths in stretches)
        self._squares = sum(lengths.squares for _, lengths in stretches)
        examples = np.concatenate([np.arange(0), *(lengths.example for _, lengths in stretches)])
        features, self._growth = self._measured.probe(child.in_stored_order(examples[:1]), False)
        self._pads = _pads(features, pad, self._measured.names)

    def __len__(self) -> int:
        return len(self._groups)

    def identity(self, epoch: int) -> str:
        settings = f"{self._capacity} {self._method} {self._digest}"
        return f"{self.name}/1 {settings} [{self.children[0].identity(0)}]"

    def cost(self) -> Cost:
        child = self.children[0]
        cost = child.cost()
        total = (cost.sample_bytes + BOOKKEEPING) * len(child)
        grain = max(cost.grain, total / max(1, self._groups.count))
        return cost._replace(sample_bytes=total / max(1, len(self)), grain=grain)

    def route(self, keys: Keys) -> Route:
        pieces = self._groups.pieces(keys.numbers, keys.epochs, self._lengths_at)
        numbers = self.children[0].in_stored_order(pieces.records)
        return Route(keys, [(0, Keys.of(numbers))], pieces)

    def column(self, query: Query) -> Lookup:
        raise TypeError("Samples that vary with the epoch have no column.")

    def settings(self, epoch: int) -> Settings:
        return {"view": self.name, "lengths": self._digest}

    def obstacle_to_cutting(self) -> str:
        return self.name

    @abstractmethod
    def too_long(self) -> str:
        """The remedy for a record that fits no sample."""

    def _lengths_at(self, positions: Ints) -> Ints:
        return self._measured.take(self.children[0].in_stored_order(positions))

    def _plan(self, first: int, lengths: Ints) -> tuple[tuple[Ints, Ints], Lengths]:
        longest = int(lengths.argmax())
        if self._method != SPLIT and lengths[longest] > self._capacity:
            number = self.children[0].in_stored_order(np.array([first + longest]))[0]
            problem = (
                f"feature {self._measured.names[0]!r} has length {lengths[longest]:,}, and at most "
                f"{self._capacity:,} fit. {self.too_long()}"
            )
            raise RowError(0, problem, ValueError).placed(self._measured.locate(int(number)))
        example = first + np.flatnonzero(lengths[: longest + 1] != 0)[:1]
        squares = float(np.square(lengths, dtype=float).sum()) if self._method == SPLIT else 0
        summary = Lengths(int(lengths.sum()), squares, example)
        return plan_stretch(lengths, self._capacity, self._method), summary


def _pads(features: dict[Path, Varying], pad: Any, names: list[str]) -> dict[Path, Array]:
    """Each feature's padding, as one value of its own type."""
    by_name = dict(pad) if isinstance(pad, Mapping) else dict.fromkeys(names, pad)
    known = [*names, *map(name_of, features)]
    if unknown := [name for name in by_name if name not in known]:
        raise ValueError(f"pad names {unknown}, which are not among the keys {names}.")
    pads = {}
    for path, feature in features.items():
        name = name_of(path)
        if not is_numeric(feature.values):
            raise ValueError(f"Feature {name!r} is not numbers in rows of one shape. Leave it out.")
        value = by_name.get(name, next((v for n, v in by_name.items() if is_under(name, n)), 0))
        given = np.asarray(value).ravel()
        if len(given) != 1 or given.dtype.kind not in "biuf":
            raise TypeError(f"pad must be one number, or a dict of them by key, got {value!r}.")
        try:
            pads[path] = cast(given, np.asarray(feature.values).dtype)
        except RowError as error:
            raise ValueError(f"pad for {name!r}: {error.problem}.") from None
    return pads
