"""What a map returned, as columns again, for the views that pack, cut or list it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .._kernels.arrays import offsets_of
from .._schemas.columns import Column, Varying, objects
from .._schemas.paths import is_under, name_of
from .._schemas.shapes import Uneven
from .by_keys import stays_python, values_by_key
from .layout import ANY_KEY, Batching, Layout
from .ragged import Ragged, ragged_of
from .tensors import to_array
from .values import (
    Path,
    are_even,
    as_tensors,
    first_item,
    is_number,
    past_the_first,
    require_even,
    stacked_numbers,
)


def columns_of(
    values: Sequence[Any], layout: Layout, names: Sequence[str], path: Path = ()
) -> Column:
    """What lies under `names`, or was declared so, may vary in length."""
    if not values:
        return {}
    first, name = values[0], name_of(path)
    how, is_named = layout.get(name), any(is_under(name, prefix) for prefix in names)
    if is_named and isinstance(first, list | torch.Tensor | np.ndarray | Ragged):
        return _arrays(values, (how or Batching(True))._replace(varies=True), path)
    if stays_python(values, how, layout.get(ANY_KEY)) and not (is_named and is_number(first)):
        return objects(values)
    if isinstance(first, Mapping):
        is_wanted = is_named or not path or any(is_under(own, name) for own in names)
        if not is_wanted and layout.get(ANY_KEY, Batching(False)).as_list:
            return objects(values)  # In other rows it may have other keys, or be None.
        columns = values_by_key(values, layout, path).items()
        return {key: columns_of(own, layout, names, (*path, key)) for key, own in columns}
    if is_number(first):
        return to_array(stacked_numbers(values, path))
    if isinstance(first, list | torch.Tensor | np.ndarray | Ragged):
        return _arrays(values, how, path)
    return objects(values)


def _arrays(values: Sequence[Any], how: Batching | None, path: Path) -> Column:
    pad, varies = how and how.pad, bool(how and (how.varies or how.pad is not None))
    if isinstance(values[0], np.ndarray) and values[0].dtype.kind in "OSU":
        return _arrays([value.tolist() for value in values], how, path)
    if not isinstance(values[0], torch.Tensor | np.ndarray | Ragged):
        item = first_item(values)
        is_declared_text = how is not None and isinstance(how.item, bytes)
        if not is_number(item) and (item is not None or not varies or is_declared_text):
            if not varies or not all(isinstance(value, list) for value in values):
                return objects(values)
            lengths = np.array(list(map(len, values)), np.int64)
            items = objects(item for value in values for item in value)
            return Varying(items, offsets_of(lengths), pad)
    tensors = as_tensors(values, how, path)
    if isinstance(tensors[0], Ragged):
        return _varying(ragged_of(tensors), pad)
    if how and tensors[0].ndim:
        may_be_uneven = how.as_list or pad is not None
        if varies and (not may_be_uneven or are_even(tensors, past_the_first)):
            require_even(tensors, path, past_the_first)
            return _varying(ragged_of(tensors), pad)
        if may_be_uneven:
            require_even(tensors, path, len)
            return objects(Uneven(to_array(tensor), pad) for tensor in tensors)
    require_even(tensors, path)
    return to_array(torch.stack(tensors))


def _varying(ragged: Ragged, pad: Any) -> Varying:
    values = ragged.values
    inner = _varying(values, None) if isinstance(values, Ragged) else to_array(values)
    return Varying(inner, ragged.offsets.numpy(), pad)
