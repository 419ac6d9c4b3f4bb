"""Columns to a batch of tensors, and back."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch

from .._kernels.arrays import Array
from .._schemas.columns import Varying
from .._schemas.decoder import Path
from .._schemas.dtypes import BFLOAT16
from .._schemas.shapes import Uneven
from .layout import batching_of, is_text
from .padding import padded
from .ragged import Ragged

_UNCHANGING = {bytes, str, int, float, bool, type(None)}


def to_batch(column: Any, path: Path = ()) -> Any:
    """Shares the column's memory."""
    if isinstance(column, dict):
        return {key: to_batch(inner, (*path, key)) for key, inner in column.items()}
    if isinstance(column, np.ndarray) and not column.dtype.hasobject:
        return converted(column)
    how = batching_of(column)
    return padded(unpadded(column), how.pad if how else None, path)


def is_plain(column: Any) -> bool:
    """Whether `torch.from_numpy` is all that it takes to make a batch of the column."""
    return type(column) is np.ndarray and column.dtype.kind in "biufc"


def unpadded(column: Any) -> Any:
    """A tensor, a Ragged, or nested lists."""
    if not isinstance(column, Varying):
        return converted(column)
    values = unpadded(column.values)
    if isinstance(values, list):
        return [values[a:b] for a, b in pairwise(column.offsets.tolist())]
    return Ragged(values, torch.from_numpy(column.offsets))


def converted(array: Array) -> Any:
    """Objects are copied, as several spans may hold one."""
    if array.dtype.hasobject:
        return array.tolist() if is_text(array.flat) else owned(array.tolist())
    if array.dtype.names == BFLOAT16.names:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def owned(value: Any) -> Any:
    """A copy of the containers, arrays and tensors in a value, for its taker to change at will."""
    kind = type(value)
    if kind is list:
        return value.copy() if set(map(type, value)) <= _UNCHANGING else list(map(owned, value))
    if kind is tuple:
        return tuple(map(owned, value))
    if kind is Uneven:
        return converted(value.array.copy())
    if isinstance(value, dict):
        twin = value.copy()
        twin.update({key: owned(inner) for key, inner in value.items()})
        return twin
    if isinstance(value, torch.Tensor):
        return value.clone()
    return value.copy() if isinstance(value, np.ndarray | set | bytearray) else value


def to_array(tensor: torch.Tensor) -> Array:
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(BFLOAT16)
    return tensor.numpy(force=True)
