"""The values of one key in some samples, as tensors."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np
import torch

from .._errors import RowError
from .._schemas.dtypes import has_tensor_type
from .._schemas.paths import name_of
from .layout import Batching
from .ragged import Ragged

Path = tuple[Any, ...]  # Keys of dicts, and positions in tuples.


def is_number(value: Any) -> bool:
    return isinstance(value, Number | np.bool_)


def first_item(values: Sequence[Any]) -> Any:
    """The first thing in nested lists that is not a list, or None."""
    for value in values:
        item = first_item(value) if isinstance(value, list) else value
        if item is not None:
            return item
    return None


def stacked_numbers(values: Sequence[Any], path: Path) -> torch.Tensor:
    """One number of each sample. As in torch's `default_collate`, Python's floats are float64."""
    for row, value in enumerate(values):
        if not is_number(value) and getattr(value, "ndim", None) != 0:
            problem = f"is {value!r:.40}, and in another sample a number. Make them alike."
            raise RowError(row, f"{called(path)} {problem}", ValueError)
    array = np.array(values)
    if not has_tensor_type(array.dtype):
        problem = f"has numbers that no tensor holds, such as {values[0]!r:.40}. Convert them."
        raise RowError(0, f"{called(path)} {problem}", ValueError)
    return torch.from_numpy(array)


def as_tensors(values: Sequence[Any], how: Batching | None, path: Path) -> list[Any]:
    """An empty list has neither a type nor a shape. It takes the others', or the declared ones."""
    tensors = [_as_tensor(value, row, path) for row, value in enumerate(values)]
    blank = [type(tensor) is torch.Tensor and tensor.shape == (0,) for tensor in tensors]
    if not any(blank):
        return tensors
    if not all(blank):
        like = tensors[blank.index(False)]
        if isinstance(like, torch.Tensor) and not like.ndim:
            return tensors
    else:
        typed = (t for t, v in zip(tensors, values, strict=True) if not isinstance(v, list))
        like = next(typed, _no_rows(how))
    return [like[:0] if is_blank else own for is_blank, own in zip(blank, tensors, strict=True)]


def _no_rows(how: Batching | None) -> torch.Tensor:
    """With the type that `torch.tensor` gives a list of the declared kind of numbers."""
    how = how or Batching(True)
    kinds = [own for own in (how.item, how.pad, 0) if is_number(own)]
    item = next((own for own in kinds if isinstance(own, float | np.floating)), kinds[0])
    return torch.zeros((0, *how.row_shape), dtype=torch.tensor(np.asarray(item).item()).dtype)


def _as_tensor(value: Any, row: int, path: Path) -> Any:
    if isinstance(value, torch.Tensor | Ragged):
        return value
    try:
        if isinstance(value, np.ndarray):
            return torch.from_numpy(np.require(value, value.dtype.newbyteorder("="), ["C", "W"]))
        return torch.tensor(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise RowError(row, f"{called(path)} makes no tensor ({error}).", ValueError) from None


def require_same_keys(samples: Sequence[Any], path: Path) -> None:
    first = samples[0].keys()
    for row, sample in enumerate(samples):
        keys = sample.keys() if isinstance(sample, dict | Mapping) else set()
        if keys != first:
            key = next(key for key in [*first, *keys] if (key in first) != (key in keys))
            raise RowError(
                row,
                f"only some samples of the batch have the key {name_of((*path, key))!r}. Give all "
                "the same keys: with default= on a Feature, or with map.",
                ValueError,
            )


def are_even(tensors: Sequence[Any], aspect: Callable[[Any], Any] = tuple) -> bool:
    return len({aspect(tensor.shape) for tensor in tensors}) == 1


def past_the_first(shape: Sequence[int]) -> tuple[int, tuple[int, ...]]:
    """The aspect of a shape in which rows of any length are alike."""
    return len(shape), tuple(shape[1:])


def require_even(tensors: list[Any], path: Path, aspect: Callable[[Any], Any] = tuple) -> None:
    if are_even(tensors, aspect):
        return
    first = tensors[0].shape
    row, shape = next(
        (n, t.shape) for n, t in enumerate(tensors) if aspect(t.shape) != aspect(first)
    )
    key = path[0] if len(path) == 1 else name_of(path)
    if len(shape) != len(first):
        remedy = "Give them as many axes."
    elif path:
        remedy = f"Make them alike, or pass pad={{{key!r}: 0}} to map."
    else:
        remedy = "Make them alike, or return a dict, and pass pad= its key to map."
    raise RowError(
        row,
        f"{called(path)} has shape {tuple(shape)}, and in another sample of the batch "
        f"{tuple(first)}. {remedy}",
        ValueError,
    )


def called(path: Path) -> str:
    return f"key {name_of(path)!r}" if path else "the sample"
