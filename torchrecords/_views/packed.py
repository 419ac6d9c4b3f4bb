"""Records laid end to end in samples of one length."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._kernels.arrays import Array, Ints, offsets_of, spread
from .._kernels.packing import SPLIT, WHOLE
from .._order.groups import Pieces
from .._schemas.columns import copy_rows
from .._schemas.paths import name_of, nested
from .grouped import Grouped
from .protocol import Cost, Route, Settings, View
from .reused import Parsed, Reused
from .rows import Columns, Rows


class Packed(Grouped):
    name = "pack"

    def __init__(
        self, child: View, key: str | Sequence[str], length: int, split: bool, pad: Any
    ) -> None:
        super().__init__(child, key, length, SPLIT if split else WHOLE, pad)
        if taken := {"segment_ids", "positions"} & set(map(name_of, self._pads)):
            raise ValueError(f"A pack has a key {taken.pop()!r} of its own. Rename the feature.")
        # If a token's record usually spans several packs, each would parse all of it.
        self._reuses = self._squares > 2 * length * self._tokens
        if self._reuses:
            self.children = (Reused(child, self._measured.names, others=False),)

    def cost(self) -> Cost:
        cost = super().cost()
        return cost._replace(growth=self._growth) if self._reuses else cost

    def settings(self, epoch: int) -> Settings:
        return {**super().settings(epoch), "length": self._capacity, "split": self._method == SPLIT}

    def too_long(self) -> str:
        return "Pass split=True to cut such records, or leave them out with select."

    def assemble(self, route: Route, parts: list[Rows]) -> Columns:
        pieces: Pieces = route.notes
        count, length = len(route.keys), self._capacity
        inner = route.requests[0][1]
        records = Parsed.of(parts[0], self.children[0], inner, self._measured.names, others=False)

        # Each pack is its pieces and then its padding, so row i has one slot more than pieces.
        packs = np.repeat(np.arange(count), np.diff(pieces.firsts))  # [pieces]
        slots = np.arange(len(packs)) + packs
        ends = offsets_of(pieces.sizes)
        sizes = np.empty(len(packs) + count, np.int64)
        sizes[slots] = pieces.sizes
        tails = pieces.firsts[1:] + np.arange(count)
        sizes[tails] = length - np.diff(ends[pieces.firsts])
        places = offsets_of(sizes)
        targets, padding = places[slots], spread(places[tails], sizes[tails])
        segments = np.zeros_like(sizes)
        segments[slots] = np.arange(len(packs)) - pieces.firsts[packs] + 1

        def laid_out(values: Array, starts: Ints, pad: Any) -> Array:
            out = np.empty((count * length, *values.shape[1:]), values.dtype)
            out[padding] = pad
            copy_rows(values, starts, pieces.sizes, targets, out)
            return out.reshape(count, length, *values.shape[1:])

        features = self._measured.features(records, pieces.lengths) if count else {}
        columns = {}
        for path, feature in features.items():
            starts = feature.offsets[records.picks] + pieces.starts
            columns[path] = laid_out(np.asarray(feature.values), starts, self._pads[path])
        pack = nested(columns.items())
        pack["segment_ids"] = np.repeat(segments, sizes).reshape(count, length)
        pack["positions"] = laid_out(np.arange(length), np.zeros_like(targets), 0)
        pack.setdefault("position_ids", pack["positions"].copy())  # As transformers names them.
        return Columns(pack, self, route.keys)
