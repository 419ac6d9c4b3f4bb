"""Batching what a map returns. The layout follows from the keys, never from the values."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from .._errors import RowError
from .._schemas.paths import name_of
from .padding import padded
from .ragged import Ragged, ragged_of
from .tensors import Batching, Layout

_STACKED = Batching(varies=False)


def collate_by_keys(values: Sequence[Any], layout: Layout, path: tuple[Any, ...] = ()) -> Any:
    """A position in a tuple is a key too, though a dict in one keeps its names."""
    first = values[0]
    if isinstance(first, Mapping):
        require_same_keys(values, path, nested=False)
        return {
            key: collate_by_keys([v[key] for v in values], layout, (*path, key)) for key in first
        }
    if isinstance(first, tuple):
        parts = _by_position(values, layout, path)
        return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)
    if isinstance(first, bytes | str):
        return list(values)
    how = batching_at(layout, path)
    if isinstance(first, list):
        item = first_item(values)
        if isinstance(item, Number | np.bool_) or (item is None and how and _pads_numbers(how)):
            return _tensors(as_tensors(values, path), how or _STACKED, path)
        if how or item is None or isinstance(item, bytes | str):
            return padded(list(values), how and how.pad, path)
        return _by_position(values, layout, path)
    if isinstance(first, np.ndarray) and first.dtype.kind in "OSU":
        return collate_by_keys([value.tolist() for value in values], layout, path)
    if isinstance(first, torch.Tensor | np.ndarray | Ragged):
        return _tensors(as_tensors(values, path), how or _STACKED, path)
    try:
        return default_collate(list(values))
    except TypeError:
        raise TypeError(
            f"{_called(path)} is a {type(first).__name__}, which cannot be batched. Return "
            "tensors, arrays, numbers, bytes or text, or pass a collate_fn."
        ) from None


def batching_at(layout: Layout, path: tuple[Any, ...]) -> Batching | None:
    names = tuple(key for key in path if isinstance(key, str))
    return layout.get(name_of(path)) or (layout.get(name_of(names)) if names else None)


def require_same_keys(samples: Sequence[Any], path: tuple[Any, ...], nested: bool) -> None:
    first = samples[0]
    for row, sample in enumerate(samples):
        keys = sample.keys() if isinstance(sample, Mapping) else set()
        if keys != first.keys():
            key = next(key for key in [*first, *keys] if (key in first) != (key in keys))
            raise RowError(
                row,
                f"only some samples of the batch have the key {name_of((*path, key))!r}. Give all "
                "the same keys: with default= on a Feature, or with map.",
                ValueError,
            )
    for key in first if nested else ():
        if isinstance(first[key], Mapping):
            require_same_keys([sample[key] for sample in samples], (*path, key), nested)


def first_item(values: Sequence[Any]) -> Any:
    """The first thing in nested lists that is not a list, or None."""
    for value in values:
        item = first_item(value) if isinstance(value, list) else value
        if item is not None:
            return item
    return None


def as_tensors(values: Sequence[Any], path: tuple[Any, ...]) -> list[Any]:
    """An empty list has neither a type nor a shape, and takes those of the others."""
    tensors = [_checked(_as_tensor, value, row, path) for row, value in enumerate(values)]
    empty = [isinstance(value, list) and not value for value in values]
    if not any(empty):
        return tensors
    like = torch.zeros(0, dtype=torch.int64) if all(empty) else tensors[empty.index(False)][:0]
    return [like if is_empty else tensor for is_empty, tensor in zip(empty, tensors, strict=True)]


def _as_tensor(value: Any) -> Any:
    if isinstance(value, torch.Tensor | Ragged):
        return value
    if isinstance(value, np.ndarray):
        return torch.from_numpy(np.require(value, value.dtype.newbyteorder("="), ["C", "W"]))
    return torch.tensor(value)


def _checked(convert: Callable[[Any], Any], value: Any, row: int, path: tuple[Any, ...]) -> Any:
    try:
        return convert(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise RowError(row, f"{_called(path)} makes no tensor ({error}).", ValueError) from None


def _pads_numbers(how: Batching) -> bool:
    return how.pad is not None and not isinstance(how.pad, bytes | str)


def _tensors(values: list[Any], how: Batching, path: tuple[Any, ...]) -> Any:
    if isinstance(values[0], Ragged):
        return padded(ragged_of(values), how.pad, path)
    has_rows = values[0].ndim > 0
    if how.pad is not None and has_rows:
        if all(value.shape[1:] == values[0].shape[1:] for value in values):
            return padded(ragged_of(values), how.pad, path)
        require_alike(values, path, lambda shape: len(shape))
        return padded(values, how.pad, path)
    if how.varies and has_rows:
        require_alike(values, path, lambda shape: (len(shape), shape[1:]))
        return ragged_of(values)
    require_alike(values, path, lambda shape: shape)
    return torch.stack(values)


def require_alike(values: list[Any], path: tuple[Any, ...], aspect: Callable[[Any], Any]) -> None:
    expected = aspect(values[0].shape)
    for row, value in enumerate(values):
        if aspect(value.shape) != expected:
            key = path[0] if len(path) == 1 else name_of(path)
            remedy = f"pass pad={{{key!r}: 0}}" if path else "return a dict, and pass pad= its key"
            raise RowError(
                row,
                f"{_called(path)} has shape {tuple(value.shape)}, and in another sample of the "
                f"batch {tuple(values[0].shape)}. Make them alike, or {remedy} to map.",
                ValueError,
            )


def _by_position(values: Sequence[Any], layout: Layout, path: tuple[Any, ...]) -> list[Any]:
    for row, value in enumerate(values):
        if len(value) != len(values[0]):
            problem = f"has {len(value)} parts, and in another sample of the batch {len(values[0])}"
            raise RowError(row, f"{_called(path)} {problem}. Make them alike.", ValueError)
    parts = zip(*values, strict=True)
    return [collate_by_keys(part, layout, (*path, n)) for n, part in enumerate(parts)]


def _called(path: tuple[Any, ...]) -> str:
    return f"key {name_of(path)!r}" if path else "the sample"
