"""Columns to what the user sees: a batch of tensors, or one sample."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from .._kernels.arrays import Array
from .._schemas.columns import Varying, take
from .._schemas.decoder import Path
from .._schemas.dtypes import BFLOAT16
from .._schemas.paths import leaves, name_of
from .._schemas.shapes import Uneven
from .padding import padded
from .ragged import Ragged


class Batching(NamedTuple):
    """How to batch a value that torch's default would fail on or transpose."""

    varies: bool  # In length.
    pad: Any = None
    as_list: bool = False  # Tensors that differ in any axis, such as images.


Layout = dict[str, Batching]  # By names such as "steps/action".


class Sample(dict[str, Any]):
    """A dict that remembers how its variable-length and list values are batched."""

    batching: Layout = {}  # noqa: RUF012 (never changed in place)
    fallback: Layout | None = None  # After a transform: for the values that torch cannot batch.
    is_mixed = False  # Its companions in a batch may come from a dataset with other keys.

    @classmethod
    def of(cls, values: dict[str, Any], batching: Layout) -> dict[str, Any]:
        if not batching:
            return values
        sample = cls(values)
        sample.batching = batching
        return sample

    def copy(self) -> "Sample":
        twin = Sample(self)
        vars(twin).update(vars(self))
        return twin


def to_batch(column: Any, path: Path = ()) -> Any:
    """Shares the column's memory."""
    if isinstance(column, dict):
        return {key: to_batch(inner, (*path, key)) for key, inner in column.items()}
    if isinstance(column, np.ndarray) and not column.dtype.hasobject:
        return _converted(column)
    batching = _batching(column)
    return padded(_unpadded(column), batching.pad if batching else None, path)


def to_sample(column: Any, row: int) -> Any:
    """A copy, so that keeping one sample does not keep its batch."""
    if isinstance(column, dict):
        values = {key: to_sample(inner, row) for key, inner in column.items()}
        special = {key: how for key, inner in column.items() if (how := _batching(inner))}
        return Sample.of(values, special)
    if not isinstance(column, Varying):
        return _converted(column[row, ...].copy())
    start, stop = column.offsets[row : row + 2].tolist()
    if isinstance(column.values, Varying):
        return _unpadded(take(column.values, np.arange(start, stop)))
    return _converted(np.asarray(column.values)[start:stop].copy())


def is_plain(column: Any) -> bool:
    """Whether `torch.from_numpy` is all that it takes to make a batch of the column."""
    return type(column) is np.ndarray and column.dtype.kind in "biufc"


def layout_of(column: Any) -> Layout:
    return {name_of(path): how for path, inner in leaves(column) if (how := _batching(inner))}


def _batching(column: Any) -> Batching | None:
    """None if torch's default suits the column."""
    if isinstance(column, Varying):
        return Batching(True, column.pad)
    if not isinstance(column, np.ndarray) or not column.dtype.hasobject:
        return None
    first = column.flat[0] if column.size else b""
    if column.ndim == 1 and isinstance(first, bytes | str):
        return None
    return Batching(False, first.pad if isinstance(first, Uneven) else None, column.ndim == 1)


def _unpadded(column: Any) -> Any:
    if not isinstance(column, Varying):
        return _converted(column)
    values = _unpadded(column.values)
    if isinstance(values, list):
        return [values[a:b] for a, b in pairwise(column.offsets.tolist())]
    return Ragged(values, torch.from_numpy(column.offsets))


def _converted(array: Array) -> Any:
    if array.dtype.hasobject:
        if array.size and isinstance(array.flat[0], Uneven):
            return _each_converted(array.tolist())
        return array.tolist()
    if array.dtype.names == BFLOAT16.names:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _each_converted(items: Any) -> Any:
    """Copies, as several spans may hold one item."""
    if isinstance(items, list):
        return list(map(_each_converted, items))
    return _converted(items.array.copy())


def to_array(tensor: torch.Tensor) -> Array:
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(BFLOAT16)
    return tensor.numpy(force=True)
