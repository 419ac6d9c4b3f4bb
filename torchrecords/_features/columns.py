"""Columns: a batch's values, with the records along the first axis.

`bytes` and `str` are held in object arrays, so that every kind of value is shaped the same way.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._formats.records import Records
from .._kernels.arrays import Array, Ints, offsets_of, spread


@dataclass(frozen=True)
class Varying:
    """Row i is `values[offsets[i] : offsets[i + 1]]`. A batch is padded with `pad`, if set."""

    values: "Array | Varying"
    offsets: Ints
    pad: Any = None

    def __len__(self) -> int:
        return len(self.offsets) - 1


Column = Array | Varying | dict[str, Any]  # A dict holds more columns.
Decoder = Callable[[Records], Column]


def objects(items: Iterable[object]) -> Array:
    return np.fromiter(items, object)


def payloads(records: Records) -> Array:
    """The decoder that leaves each record as its bytes."""
    return objects(records.payloads())


def take(column: Any, rows: Ints) -> Any:
    """A copy of some rows of a column."""
    if isinstance(column, dict):
        return {key: take(inner, rows) for key, inner in column.items()}
    if isinstance(column, Varying):
        starts = column.offsets[rows]
        lengths = column.offsets[rows + 1] - starts
        return Varying(
            take(column.values, spread(starts, lengths)), offsets_of(lengths), column.pad
        )
    return column.take(rows, axis=0)


def between(column: Any, start: int, stop: int) -> Any:
    """A view of some neighbouring rows."""
    if isinstance(column, dict):
        return {key: between(inner, start, stop) for key, inner in column.items()}
    if isinstance(column, Varying):
        offsets = column.offsets[start : stop + 1]
        values = between(column.values, offsets[0], offsets[-1])
        return Varying(values, offsets - offsets[0], column.pad)
    return column[start:stop]


def concatenate(columns: Sequence[Any]) -> Any:
    """Columns with one `signature`, end to end."""
    first = columns[0]
    if isinstance(first, dict):
        return {key: concatenate([column[key] for column in columns]) for key in first}
    if isinstance(first, Varying):
        lengths = np.concatenate([np.diff(column.offsets) for column in columns])
        values = concatenate([column.values for column in columns])
        return Varying(values, offsets_of(lengths), first.pad)
    return np.concatenate(columns)


def signature(column: Column) -> object:
    if isinstance(column, dict):
        return {key: signature(inner) for key, inner in column.items()}
    if isinstance(column, Varying):
        return [signature(column.values)]
    return column.dtype, column.shape[1:]
