"""Columns: a batch's values, with the records along the first axis.

`bytes` and `str` are held in object arrays, so that every kind of value is shaped the same way.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import RowError
from .._kernels import copy_ranges
from .._kernels.arrays import Array, Ints, offsets_of, spread


@dataclass(frozen=True)
class Varying:
    """Row i is `values[offsets[i] : offsets[i + 1]]`. A batch is padded with `pad`, if set."""

    values: "Array | Varying | Deferred"
    offsets: Ints
    pad: Any = None

    def __len__(self) -> int:
        return len(self.offsets) - 1


@dataclass(frozen=True)
class Deferred:
    """Values that are dear to decode, such as images. They stay encoded until a batch needs them.

    `decode` maps a flat array of them to a column, or raises RowError with a position in it.
    """

    encoded: Array
    decode: Callable[[Array], "Array | Varying"]

    def __len__(self) -> int:
        return len(self.encoded)


Column = Array | Varying | Deferred | dict[str, Any]  # A dict holds more columns.


def objects(items: Iterable[object]) -> Array:
    return np.fromiter(items, object)


def take(column: Any, rows: Ints) -> Any:
    """A copy of some rows of a column."""
    if isinstance(column, dict):
        return {key: take(inner, rows) for key, inner in column.items()}
    if isinstance(column, Varying):
        starts = column.offsets[rows]
        lengths = column.offsets[rows + 1] - starts
        return Varying(stretches(column.values, starts, lengths), offsets_of(lengths), column.pad)
    if isinstance(column, Deferred):
        return Deferred(take(column.encoded, rows), column.decode)
    return column.take(rows, axis=0)


def stretches(column: Any, starts: Ints, lengths: Ints) -> Any:
    """A copy of the rows from each of `starts` on, end to end."""
    if not is_numeric(column):
        return take(column, spread(starts, lengths))
    offsets = offsets_of(lengths)
    out = np.empty((offsets[-1], *column.shape[1:]), column.dtype)
    copy_rows(column, starts, lengths, offsets[:-1], out)
    return out


def is_numeric(column: Any) -> bool:
    return isinstance(column, np.ndarray) and not column.dtype.hasobject


def copy_rows(values: Array, starts: Ints, lengths: Ints, targets: Ints, out: Array) -> None:
    """Put `lengths[i]` rows of numbers from `starts[i]` on into `out`, from `targets[i]` on."""
    row = values.itemsize * math.prod(values.shape[1:])
    source, memory = (
        array.reshape(-1).view(np.uint8) for array in (np.ascontiguousarray(values), out)
    )
    copy_ranges([source], np.zeros_like(starts), starts * row, lengths * row, targets * row, memory)


def between(column: Any, start: int, stop: int) -> Any:
    """A view of some neighbouring rows."""
    if isinstance(column, dict):
        return {key: between(inner, start, stop) for key, inner in column.items()}
    if isinstance(column, Varying):
        offsets = column.offsets[start : stop + 1]
        values = between(column.values, offsets[0], offsets[-1])
        return Varying(values, offsets - offsets[0], column.pad)
    if isinstance(column, Deferred):
        return Deferred(column.encoded[start:stop], column.decode)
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
    if isinstance(first, Deferred):
        return Deferred(concatenate([column.encoded for column in columns]), first.decode)
    return np.concatenate(columns)


def interleave(columns: Sequence[Any], places: Sequence[Ints]) -> Any:
    """Columns with one `signature` as one, in which each has the rows that `places` gives it."""
    first, count = columns[0], sum(map(len, places))
    if isinstance(first, dict):
        return {key: interleave([column[key] for column in columns], places) for key in first}
    if isinstance(first, np.ndarray):
        dtype = np.result_type(*{column.dtype for column in columns})
        out = np.empty((count, *first.shape[1:]), dtype)
        for column, rows in zip(columns, places, strict=True):
            out[rows] = column
        return out
    order = np.empty(count, np.int64)
    order[np.concatenate(places)] = np.arange(count)
    return take(concatenate(columns), order)


def size_of(column: Any) -> int:
    """About how many bytes a column takes, less those of bytes and text values."""
    if isinstance(column, dict):
        return sum(map(size_of, column.values()))
    if isinstance(column, Varying):
        return size_of(column.values) + column.offsets.nbytes
    if isinstance(column, Deferred):
        return column.encoded.nbytes
    if column.dtype.hasobject and column.size and hasattr(column.flat[0], "array"):
        return sum(item.array.nbytes for item in column.flat)
    return int(column.nbytes)


def signature(column: Column) -> object:
    if isinstance(column, dict):
        return {key: signature(inner) for key, inner in column.items()}
    if isinstance(column, Varying):
        return [signature(column.values), column.pad]
    if isinstance(column, Deferred):
        return column.decode, column.encoded.shape[1:]
    return column.dtype, column.shape[1:]


def has_deferred(column: Column) -> bool:
    if isinstance(column, dict):
        return any(map(has_deferred, column.values()))
    return (
        has_deferred(column.values) if isinstance(column, Varying) else isinstance(column, Deferred)
    )


def resolved(column: Any) -> Any:
    """The column with everything deferred decoded."""
    if isinstance(column, dict):
        return {key: resolved(inner) for key, inner in column.items()}
    if isinstance(column, Varying):
        try:
            return Varying(resolved(column.values), column.offsets, column.pad)
        except RowError as error:
            raise error.at(row_holding(column.offsets, error.row)) from None
    if not isinstance(column, Deferred):
        return column
    shape = column.encoded.shape
    try:
        values = column.decode(column.encoded.ravel())
    except RowError as error:
        raise error.at(error.row // math.prod(shape[1:])) from None
    if isinstance(values, np.ndarray):
        return values.reshape(*shape, *values.shape[1:])
    for axis in range(len(shape) - 1, 0, -1):
        values = Varying(values, np.arange(math.prod(shape[:axis]) + 1) * shape[axis])
    return values


def row_holding(offsets: Ints, position: int) -> int:
    return int(np.searchsorted(offsets, position, "right")) - 1
