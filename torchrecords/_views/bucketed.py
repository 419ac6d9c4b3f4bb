"""Whole batches of records of like length, or with a like stored number."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._errors import RowError
from .._kernels.arrays import Ints
from .._kernels.packing import BUCKETS, MOST_CAPACITY
from .._order.groups import Pieces
from .._order.planners import OneLimit
from .._schemas.columns import is_numeric
from .._schemas.decoder import Path
from .._schemas.lookup import as_numbers
from .._schemas.paths import find, is_under, name_of
from .grouped import Grouped
from .keys import Keys
from .measured import a_few, changed, probe
from .obstacles import require_cuttable
from .padding import Pads
from .protocol import Route, Settings, View
from .rows import Batches, Bucket, Rows
from .sizes import Longest, Numbers
from .walk import build


class Bucketed(Grouped):
    """By the longest of some features."""

    name = "bucket"
    yields_batches = True

    def __init__(self, child: View, names: Sequence[str], tokens: int, pad: Any) -> None:
        self._tokens, pads = tokens, Pads.of(pad, names, child.pads)
        super().__init__(child, Longest(child, names), OneLimit(tokens, BUCKETS), [tokens], pads)
        self._require_paddable()

    def settings(self, epoch: int) -> Settings:
        return {**super().settings(epoch), "tokens": self._tokens}

    def too_large(self, sizes: dict[str, float]) -> str:
        name = max(sizes, key=sizes.__getitem__)
        return (
            f"feature {name!r} has length {sizes[name]:,}, and at most {self._tokens:,} fit. Raise "
            "tokens, or leave such records out with select."
        )

    def assemble(self, route: Route, parts: list[Rows]) -> Batches:
        pieces: Pieces = route.notes
        numbers, buckets = route.requests[0][1].numbers, []
        for start, stop in pairwise(pieces.firsts.tolist()):
            check = partial(self.check, numbers[start:stop], pieces.lengths[start:stop])
            buckets.append(Bucket(parts[0].between(start, stop), self._pads.of_feature, check))
        return Batches(buckets)

    def check(
        self, numbers: Ints, planned: Ints, rows: Ints, lengths: dict[Path, Ints], batch: Any
    ) -> None:
        """That some rows of a bucket have the sizes that they were planned with."""
        keys = self._pads.keys
        own = {p: n for p, n in lengths.items() if any(is_under(name_of(p), key) for key in keys)}
        if not own:
            raise RowError(0, f"the sample has no sequence {keys[0]!r}. Give all one.", ValueError)
        longest = np.maximum.reduce(list(own.values()))
        if len(wrong := np.flatnonzero(longest != planned[rows])):
            row = int(wrong[0])
            name = name_of(max(own, key=lambda path: own[path][row]))
            found = f"feature {name!r} has length {longest[row]:,}"
            if name not in keys and len(own) > len(keys):
                problem = f"{found}, unlike the first in its dict. Name each in a list of keys."
                raise RowError(row, problem)
            self._sizes.renew(numbers[rows[wrong]])
            raise changed(row, found, f"{planned[rows[row]]:,}", self.name)

    def _require_paddable(self) -> None:
        keys, passed = self._pads.keys, list(self._pads.passed)
        read = partial(
            probe, self.children[0], self._summary.examples, others=False, purpose="bucket"
        )
        for path, feature in read(names=keys)[0].items() if keys else ():
            self._pads.require_fit(name_of(path), feature, self.name)
        if others := [name for name in passed if name not in keys]:
            try:
                read(names=others)
            except ValueError as error:
                raise ValueError(f"pad names {others}. {error}") from None


class BucketedByNumber(Bucketed):
    """`measured` is the view that has the number: the child, or the same without its maps."""

    def __init__(self, child: View, measured: View, name: str, budget: float, pad: Any) -> None:
        self._budget, sizes = budget, Numbers(measured, name, budget)
        planner, pads = OneLimit(sizes.capacity, BUCKETS), Pads.of(pad, [], child.pads)
        Grouped.__init__(self, child, sizes, planner, [sizes.capacity], pads)
        self._require_paddable()

    def settings(self, epoch: int) -> Settings:
        return {**Grouped.settings(self, epoch), "tokens": self._budget}

    def too_large(self, sizes: dict[str, float]) -> str:
        ((name, value),) = sizes.items()
        remedy = "Raise tokens, or leave" if value > 0 else "Leave"
        return (
            f"feature {name!r} is {value:,}, and must be from 0 to {self._budget:,}. {remedy} such "
            "records out with select."
        )

    def check(
        self, numbers: Ints, planned: Ints, rows: Ints, lengths: dict[Path, Ints], batch: Any
    ) -> None:
        (name,) = self._sizes.names
        values: Any = next((own for path, own in batch.items() if name_of(path) == name), None)
        if getattr(values, "ndim", None) != 1:  # A map has no more use for it.
            return
        values = as_numbers(values) if isinstance(values, np.ndarray) else np.array(values.tolist())
        if len(wrong := np.flatnonzero(self._sizes.combined([values]) != planned[rows])):
            row = int(wrong[0])
            before = self._sizes.stored(int(numbers[rows[row]]))[name]
            self._sizes.renew(numbers[rows[wrong]])
            problem = (
                f"feature {name!r} is {values[row]:,}, and bucket planned with {before:,}. If a "
                "map changes it, return the new value under another name, and bucket by that. If "
                "the file was edited, make the dataset again."
            )
            raise RowError(row, problem)


def bucketed(child: View, names: Sequence[str], tokens: float, pad: Any) -> Bucketed:
    require_cuttable(child, "bucket")
    if len(names) == 1 and (measured := _view_with_number(child, names[0])) is not None:
        return BucketedByNumber(child, measured, names[0], tokens, pad)
    if tokens != int(tokens):
        raise TypeError(f"tokens must be an integer for sequences, got {tokens!r}.")
    if tokens > MOST_CAPACITY[BUCKETS]:
        raise ValueError(f"tokens is {tokens:,}; the limit is {MOST_CAPACITY[BUCKETS]:,}.")
    return Bucketed(child, names, int(tokens), pad)


def _view_with_number(view: View, name: str) -> View | None:
    """Beneath the maps, if those leave the number as it is: they may decode each record."""
    stored = view.without_maps()
    beneath = _first_values(stored, name)
    above = beneath if stored is view else _first_values(view, name)
    if _are_numbers(beneath) and (above is None or np.array_equal(above, beneath)):
        return stored
    return view if _are_numbers(above) else None


def _first_values(view: View, name: str) -> Any:
    """A few samples' values under the name, or None if that is not a key of theirs."""
    rows = build(view, Keys.of(a_few(np.arange(min(len(view), 1024)))))
    try:
        path, values = find(rows.columns([name], others=False), name)
    except ValueError:
        return None
    return values if name_of(path) == name else None


def _are_numbers(values: Any) -> bool:
    return is_numeric(values) and np.ndim(values) == 1
