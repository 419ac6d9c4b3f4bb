"""Samples to a batch, key by key, as their layout says."""

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from .._errors import RowError
from .layout import ANY_KEY, Batching, Layout, batching_at, merged
from .padding import padded
from .ragged import Ragged, ragged_of
from .samples import Carrier
from .values import (
    Path,
    are_even,
    as_tensors,
    called,
    first_item,
    is_number,
    past_the_first,
    require_even,
    require_same_keys,
    stacked_numbers,
)

_ARRAYS = (torch.Tensor, np.ndarray, Ragged)


def carried_layout(samples: Sequence[Any]) -> Layout:
    layouts: dict[int, tuple[int, Layout]] = {}
    for row, sample in enumerate(samples):
        if isinstance(sample, Carrier) and id(sample.layout) not in layouts:
            layouts[id(sample.layout)] = row, sample.layout
    return merged(layouts.values())


def collate_by_keys(values: Sequence[Any], layout: Layout, path: Path = ()) -> Any:
    """A fault in one sample is a RowError. With no layout, the one that the samples carry holds."""
    first, how = values[0], batching_at(layout, path)
    if isinstance(first, bytes | str) or stays_python(values, how, layout.get(ANY_KEY)):
        return list(values)
    if isinstance(first, np.ndarray) and first.dtype.kind in "OSU":
        return collate_by_keys([value.tolist() for value in values], layout, path)
    if isinstance(first, _ARRAYS):
        return _tensors(values, how, path)
    if is_number(first):
        return stacked_numbers(values, path)
    if isinstance(first, Mapping):
        return _by_key(values, layout or carried_layout(values), path)
    if isinstance(first, tuple):
        parts = _by_position(values, layout or carried_layout(values), path)
        return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)
    if isinstance(first, list):
        return _lists(values, layout or carried_layout(values), path)
    try:
        return default_collate(list(values))  # For the types that the user has taught it.
    except TypeError:
        if ANY_KEY in layout:
            return list(values)
        raise RowError(
            0,
            f"{called(path)} has the type {type(first).__name__}, which cannot be batched. Return "
            "tensors, arrays, numbers, bytes or text, or pass a collate_fn.",
            TypeError,
        ) from None


def stays_python(values: Sequence[Any], how: Batching | None, undeclared: Batching | None) -> bool:
    """Whether the values are of a key that is allowed to make no tensor, and makes none."""
    if how is not None:
        return how.is_python and not all(isinstance(value, _ARRAYS) for value in values)
    if undeclared is None:
        return False
    if all(isinstance(value, list) for value in values):
        item = first_item(values)
        return undeclared.as_list or not (is_number(item) or isinstance(item, _ARRAYS))
    if any(isinstance(value, _ARRAYS) for value in values):  # As when joined with stored features.
        return not all(is_number(value) or isinstance(value, (list, *_ARRAYS)) for value in values)
    if all(map(is_number, values)):
        return np.array(values).dtype.hasobject
    kinds = (Mapping, tuple)
    return not any(all(isinstance(value, kind) for value in values) for kind in kinds)


def values_by_key(samples: Sequence[Any], layout: Layout, path: Path) -> dict[Any, list[Any]]:
    """Where nothing is declared, a key that a sample lacks is None."""
    if ANY_KEY in layout and all(isinstance(sample, Mapping) for sample in samples):
        keys = dict.fromkeys(key for sample in samples for key in sample)
        return {key: [sample.get(key) for sample in samples] for key in keys}
    require_same_keys(samples, path)
    return {key: [sample[key] for sample in samples] for key in samples[0]}


def _by_key(samples: Sequence[Any], layout: Layout, path: Path) -> Any:
    columns = values_by_key(samples, layout, path).items()
    batch = {key: collate_by_keys(own, layout, (*path, key)) for key, own in columns}
    first = samples[0]
    if path or type(first) is dict or isinstance(first, Carrier):
        return batch
    if isinstance(first, MutableMapping):  # Such as a tokeniser's, whose methods the user expects.
        first = copy.copy(first)
        first.update(batch)
        return first
    return batch


def _lists(values: Sequence[Any], layout: Layout, path: Path) -> Any:
    how, item = batching_at(layout, path), first_item(values)
    if any(isinstance(value, _ARRAYS) for value in values):
        return _tensors(values, how, path)
    if is_number(item) or (item is None and how and (is_number(how.pad) or is_number(how.item))):
        return _tensors(values, how, path)
    if how or item is None or isinstance(item, bytes | str):
        return padded(list(values), how and how.pad, path)
    return _by_position(values, layout, path)


def _tensors(values: Sequence[Any], how: Batching | None, path: Path) -> Any:
    tensors, pad = as_tensors(values, how, path), how and how.pad
    if isinstance(tensors[0], Ragged):
        return padded(ragged_of(tensors), pad, path)
    if how is None or not tensors[0].ndim or (how.stacks_if_even and are_even(tensors)):
        require_even(tensors, path)
        return torch.stack(tensors)
    if pad is not None and not are_even(tensors, past_the_first):
        require_even(tensors, path, len)
        return padded(tensors, pad, path)
    if pad is not None or how.varies:
        require_even(tensors, path, past_the_first)
        return padded(ragged_of(tensors), pad, path)
    if how.as_list:
        return tensors
    require_even(tensors, path)
    return torch.stack(tensors)


def _by_position(values: Sequence[Any], layout: Layout, path: Path) -> list[Any]:
    for row, value in enumerate(values):
        if len(value) != len(values[0]):
            problem = f"has {len(value)} parts, and in another sample of the batch {len(values[0])}"
            raise RowError(row, f"{called(path)} {problem}. Make them alike.", ValueError)
    parts = zip(*values, strict=True)
    return [collate_by_keys(part, layout, (*path, n)) for n, part in enumerate(parts)]
