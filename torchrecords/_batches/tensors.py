"""Columns to what the user sees: a batch of tensors, or one sample."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from .._features.columns import Column, Varying, take
from .._features.dtypes import BFLOAT16
from .._kernels.arrays import Array
from .ragged import Ragged


class Batching(NamedTuple):
    """How to batch a value that torch's default would fail on or transpose."""

    varies: bool  # In length.
    pad: Any = None
    as_list: bool = False  # Tensors that differ in any axis, such as images.


class Sample(dict[str, Any]):
    """A dict that remembers how its variable-length and list values are batched."""

    batching: dict[str, Batching]

    @classmethod
    def of(cls, values: dict[str, Any], batching: dict[str, Batching]) -> dict[str, Any]:
        if not batching:
            return values
        sample = cls(values)
        sample.batching = batching
        return sample

    def copy(self) -> dict[str, Any]:
        return self.of(self, self.batching)


def to_batch(column: Any) -> Any:
    """Shares the column's memory."""
    if isinstance(column, dict):
        return {key: to_batch(inner) for key, inner in column.items()}
    if isinstance(column, Varying):
        return padded(_unpadded(column), _batching(column))
    return _converted(column)


def to_sample(column: Any, row: int) -> Any:
    """A copy, so that keeping one sample does not keep its batch."""
    if isinstance(column, dict):
        values = {key: to_sample(inner, row) for key, inner in column.items()}
        special = {key: _batching(inner) for key, inner in column.items() if _is_special(inner)}
        return Sample.of(values, special)
    if not isinstance(column, Varying):
        return _converted(column[row, ...].copy())
    start, stop = column.offsets[row : row + 2].tolist()
    if isinstance(column.values, Varying):
        return _unpadded(take(column.values, np.arange(start, stop)))
    return _converted(column.values[start:stop].copy())


def padded(rows: Any, batching: Batching) -> Any:
    """A Ragged or nested lists, made even if the feature asks for that."""
    if batching.pad is None:
        return rows
    if isinstance(rows, Ragged):
        return rows.padded(batching.pad)
    level, shape = [rows], [len(rows)]
    while level := [item for inner in level for item in inner if isinstance(item, list)]:
        shape.append(max(map(len, level)))
    return _filled(rows, shape, batching.pad)


def _filled(rows: Any, shape: list[int], pad: Any) -> Any:
    if len(shape) == 1:
        return rows + [pad] * (shape[0] - len(rows))
    return [_filled(row, shape[1:], pad) for row in rows + [[]] * (shape[0] - len(rows))]


def _is_special(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.hasobject and (
            column.ndim > 1 or not isinstance(column[0], bytes | str)
        )
    return isinstance(column, Varying)


def _batching(column: Any) -> Batching:
    if isinstance(column, Varying):
        return Batching(True, column.pad)
    return Batching(False, as_list=column.ndim == 1)


def _unpadded(column: Any) -> Any:
    if not isinstance(column, Varying):
        return _converted(column)
    values = _unpadded(column.values)
    if isinstance(values, list):
        return [values[a:b] for a, b in pairwise(column.offsets.tolist())]
    return Ragged(values, torch.from_numpy(column.offsets))


def _converted(array: Array) -> Any:
    if array.dtype.hasobject:
        return array.tolist()
    if array.dtype.names == BFLOAT16.names:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
