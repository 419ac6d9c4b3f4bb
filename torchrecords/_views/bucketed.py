"""Whole batches of records of like length."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from .._kernels.packing import BUCKETS
from .._order.groups import Pieces
from .._schemas.columns import Varying
from .._schemas.lookup import as_numbers
from .._schemas.paths import leaves, nested
from .grouped import Grouped
from .protocol import Route, Settings, View
from .reused import Parsed
from .rows import Batches, Columns, Rows


class Bucketed(Grouped):
    name = "bucket"
    yields_batches = True

    def __init__(self, child: View, key: str | Sequence[str], tokens: int, pad: Any) -> None:
        super().__init__(child, key, tokens, BUCKETS, pad)

    def settings(self, epoch: int) -> Settings:
        return {**super().settings(epoch), "tokens": self._capacity}

    def too_long(self) -> str:
        return "Raise tokens, or leave such records out with select."

    def assemble(self, route: Route, parts: list[Rows]) -> Batches:
        if not len(route.keys):
            return Batches([])
        pieces: Pieces = route.notes
        child, keys = self.children[0], route.requests[0][1]
        records = Parsed.of(parts[0], child, keys, self._measured.names, others=True)
        columns = dict(leaves(records.column))
        for path, feature in self._measured.features(records, pieces.lengths).items():
            pad = as_numbers(self._pads[path]).item()
            columns[path] = Varying(feature.values, feature.offsets, pad)
        rows = Columns(nested(columns.items()), child, keys)
        return Batches([rows.between(*pair) for pair in pairwise(pieces.firsts.tolist())])
