"""What `RecordDataset.column` returns."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._batching.tensors import unpadded
from .._schemas.columns import Varying, concatenate, objects, signature
from .._schemas.lookup import Query
from .._views.obstacles import source_of_variation
from .._views.protocol import View
from .._views.reconcile import reconciled

_AT_ONCE = 1 << 20


def whole_column(view: View, key: str, lengths: bool) -> Any:
    query = Query(key, lengths)
    pieces = list(column_pieces(view, query))
    if lengths:
        column = np.concatenate(pieces, dtype=np.int64)
    else:
        pieces = list(reconciled(pieces))
        if any(signature(piece) != signature(pieces[0]) for piece in pieces):
            raise query.not_a_column()
        column = concatenate(pieces)
    if isinstance(column, Varying):
        if not isinstance(rows := unpadded(column), list):
            return rows
        column = objects(rows)  # Lists of text, which no Ragged holds.
    column.flags.writeable = False
    return column


def column_pieces(view: View, query: Query) -> Iterator[Any]:
    if not isinstance(query.name, str):
        raise TypeError(
            f"key must be a feature's name, such as 'steps/action', got {query.name!r}."
        )
    if cause := source_of_variation(view):
        raise ValueError(
            f"After {cause} the samples depend on the epoch, so they have no column. Take the "
            f"column of the dataset before {cause}."
        )
    lookup, size = view.column(query), len(view)
    for first in range(0, max(1, size), _AT_ONCE):
        yield lookup.between(first, min(first + _AT_ONCE, size))
