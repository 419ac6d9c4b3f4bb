"""What a map returned, as columns again, for the views that pack or cut it."""

from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
import torch

from .._kernels.arrays import offsets_of
from .._schemas.columns import Column, Varying, objects
from .._schemas.decoder import Path
from .._schemas.paths import is_under, name_of
from .by_keys import as_tensors, first_item, require_alike, require_same_keys
from .ragged import Ragged, ragged_of
from .tensors import Layout, to_array


def columns_of(
    values: Sequence[Any], layout: Layout, names: Sequence[str], path: Path = ()
) -> Column:
    """What lies under `names`, or was declared so, may vary in length."""
    if not values:
        return {}
    first, name = values[0], name_of(path)
    if isinstance(first, dict):
        require_same_keys(values, path, nested=False)
        return {
            key: columns_of([v[key] for v in values], layout, names, (*path, key)) for key in first
        }
    how = layout.get(name)
    pad = how.pad if how else None
    is_named = any(is_under(name, prefix) for prefix in names)
    varies = is_named or pad is not None or bool(how and how.varies)
    item = first_item(values)
    is_number = isinstance(item, Number | np.bool_) or (item is None and is_named)
    if not is_number and not isinstance(first, torch.Tensor | np.ndarray | Ragged):
        if not varies or not isinstance(first, list):
            return objects(values)
        lengths = np.array(list(map(len, values)), np.int64)
        return Varying(
            objects(item for value in values for item in value), offsets_of(lengths), pad
        )
    tensors = as_tensors(values, path)
    if isinstance(first, Ragged):
        return _varying(ragged_of(tensors), pad)
    if varies and tensors[0].ndim:
        require_alike(tensors, path, lambda shape: (len(shape), shape[1:]))
        return _varying(ragged_of(tensors), pad)
    require_alike(tensors, path, lambda shape: shape)
    return to_array(torch.stack(tensors))


def _varying(ragged: Ragged, pad: Any) -> Varying:
    values = ragged.values
    inner = _varying(values, None) if isinstance(values, Ragged) else to_array(values)
    return Varying(inner, ragged.offsets.numpy(), pad)
