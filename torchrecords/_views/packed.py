"""Records laid end to end in samples of one length, or of one length for each key."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernels.arrays import Array, Ints, offsets_of, spread
from .._kernels.packing import SPLIT, WHOLE
from .._order.fitting import SeveralLimits
from .._order.groups import Pieces, Planner
from .._order.planners import OneLimit
from .._schemas.columns import Varying, copy_rows
from .._schemas.decoder import Path
from .._schemas.paths import is_under, name_of, nested
from .grouped import Grouped
from .keys import Keys
from .measured import as_planned, probe
from .obstacles import require_cuttable
from .padding import Pads
from .protocol import Cost, Route, Settings, View
from .reused import Parsed, Reused
from .rows import Columns, Rows
from .sizes import EachLength, Sizes
from .walk import build


class Side(NamedTuple):
    """Features that are equally long in each record, and so share their segments."""

    names: Sequence[str]
    length: int
    prefix: str = ""  # Of the keys that describe its segments.


class Packed(Grouped):
    name = "pack"
    defers = False
    holds_packs = True

    def __init__(
        self,
        child: View,
        sides: Sequence[Side],
        split: bool | str,
        max_records: int | None,
        pad: Any,
    ) -> None:
        require_cuttable(child, self.name)
        self._sides, self._split, self._max_records = sides, split, max_records
        self._names = [name for side in sides for name in side.names]
        lengths, pads = [side.length for side in sides], Pads.of(pad, self._names, child.pads)
        planner: Planner = OneLimit(lengths[0], SPLIT if split else WHOLE)
        if len(sides) > 1 or max_records or split == "long":
            planner = SeveralLimits(tuple(lengths), max_records, bool(split))
        sizes = (EachLength if len(sides) > 1 else Sizes)(child, [side.names[0] for side in sides])
        super().__init__(child, sizes, planner, None if split else lengths, pads)

        probe(child, np.arange(0), self._names, False, self.name)  # An error lists all the keys.
        child = child.only(self._names)
        features, self._growth = probe(child, self._summary.examples, self._names, False, self.name)
        self._require_packable(features)
        self._empty = {path: _without_rows(feature) for path, feature in features.items()}
        declared = {name_of(path): own.pad for path, own in features.items() if own.pad is not None}
        self.pads = {name: pads.of_feature(name, own) for name, own in declared.items()}
        # If a token's record usually spans several packs, each would parse all of it.
        self._reuses = self._summary.squares > 2 * lengths[0] * self._summary.total
        self.children = (Reused(child, self._names, others=False) if self._reuses else child,)
        if len(features) > len(sides):  # If they are seldom equally long, that shows now.
            build(self, Keys.of(np.arange(min(1, len(self)))))

    def settings(self, epoch: int) -> Settings:
        lengths = [side.length for side in self._sides]
        own = {"length": lengths if len(lengths) > 1 else lengths[0], "split": self._split}
        return {**super().settings(epoch), **own, "max_records": self._max_records}

    def value_arguments(self) -> object:
        return self._sides, self._pads

    def cost(self) -> Cost:
        cost = super().cost()
        return cost._replace(growth=self._growth) if self._reuses else cost

    def too_large(self, sizes: dict[str, float]) -> str:
        name, length = next(
            (s.names[0], s.length) for s in self._sides if sizes[s.names[0]] > s.length
        )
        cut = 'Pass split="long" or split=True to cut such records'
        if len(self._sides) > 1:
            cut = "Shorten such records in a map"
        return (
            f"feature {name!r} has length {sizes[name]:,}, and at most {length:,} fit. {cut}, or "
            "leave them out with select."
        )

    def assemble(self, route: Route, parts: list[Rows]) -> Columns:
        pieces: Pieces = route.notes
        count, inner = len(route.keys), route.requests[0][1]
        records = Parsed.of(parts[0], self.children[0], inner, self._names, others=False)
        shape = len(inner), len(self._sides)
        lengths, sizes = pieces.lengths.reshape(shape).T, pieces.sizes.reshape(shape).T
        columns, added = {}, {}
        for side, whole, own in zip(self._sides, lengths, sizes, strict=True):
            slots = _Slots(pieces.firsts, np.ascontiguousarray(own), side.length)
            features = self._empty_features(side)
            if count:
                features = as_planned(records, side.names, whole, self._sizes, self.name)
            for path, feature in features.items():
                # Lists that a map left empty have no type of their own.
                source = feature if len(feature.values) else self._empty.get(path, feature)
                values = np.asarray(source.values)
                pad = self._pads.as_array(name_of(path), feature.pad, values.dtype)
                starts = feature.offsets[records.picks] + pieces.starts
                columns[path] = slots.filled(values, starts, pad)
            added[f"{side.prefix}segment_ids"] = slots.segment_ids()
            added[f"{side.prefix}positions"] = slots.positions()
        pack = nested(columns.items()) | added
        if "positions" in added and "position_ids" not in pack:  # As transformers names them.
            pack["position_ids"] = added["positions"].copy()
        return Columns(pack, self, route.keys)

    def _empty_features(self, side: Side) -> dict[Path, Varying]:
        pairs = self._empty.items()
        return {p: own for p, own in pairs if any(is_under(name_of(p), n) for n in side.names)}

    def _require_packable(self, features: dict[Path, Varying]) -> None:
        names = list(map(name_of, features))
        known = [*self._names, *names]
        if unknown := [name for name in self._pads.passed if name not in known]:
            raise ValueError(f"pad names {unknown}, which are not among the keys {self._names}.")
        added = [
            f"{side.prefix}{key}" for side in self._sides for key in ("segment_ids", "positions")
        ]
        if taken := [name for name in names if name in added]:
            raise ValueError(f"A pack has a key {taken[0]!r} of its own. Rename the feature.")
        for name, feature in zip(names, features.values(), strict=True):
            self._pads.require_fit(name, feature, self.name)


def _without_rows(feature: Varying) -> Varying:
    return Varying(np.asarray(feature.values)[:0].copy(), np.zeros(1, np.int64), feature.pad)


class _Slots:
    """Where pieces of these sizes lie in some packs. A pack is its pieces and then padding."""

    def __init__(self, firsts: Ints, sizes: Ints, length: int) -> None:
        count = len(firsts) - 1
        self._shape, self._piece_sizes = (count, length), sizes
        packs = np.repeat(np.arange(count), np.diff(firsts))  # [pieces]
        slots, tails = np.arange(len(packs)) + packs, firsts[1:] + np.arange(count)
        self._sizes = np.empty(len(packs) + count, np.int64)  # [pieces + packs]
        self._sizes[slots] = sizes
        self._sizes[tails] = length - np.diff(offsets_of(sizes)[firsts])
        places = offsets_of(self._sizes)
        self._targets, self._padding = places[slots], spread(places[tails], self._sizes[tails])
        self._segments = np.zeros_like(self._sizes)
        self._segments[slots] = np.arange(len(packs)) - firsts[packs] + 1

    def filled(self, values: Array, starts: Ints, pad: Any) -> Array:
        """With the pieces that begin at `starts` in `values`."""
        count, length = self._shape
        out = np.empty((count * length, *values.shape[1:]), values.dtype)
        out[self._padding] = pad
        copy_rows(values, starts, self._piece_sizes, self._targets, out)
        return out.reshape(count, length, *values.shape[1:])

    def segment_ids(self) -> Array:
        return np.repeat(self._segments, self._sizes).reshape(self._shape)

    def positions(self) -> Array:
        longest = self._piece_sizes.max(initial=0)
        return self.filled(np.arange(longest), np.zeros_like(self._targets), 0)
