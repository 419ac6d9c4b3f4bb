"""Rows that differ in size, filled up to the largest."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from .._errors import RowError
from .._platform import physical_memory
from .._schemas.decoder import Path
from .._schemas.dtypes import cast, element_type
from .._schemas.paths import name_of
from .ragged import Ragged

_MEMORY = physical_memory()
_POINTER = 8


def padded(rows: Any, pad: Any, path: Path) -> Any:
    """A Ragged, a list of tensors or nested lists, made even unless `pad` is None."""
    if pad is None or (isinstance(rows, list) and not rows):
        return rows
    shape, item = _shape_of(rows)
    if isinstance(item, torch.Tensor) and (problem := _misfit(pad, item.dtype)):
        remedy = f"Give it another with map(..., pad={{{name_of(path)!r}: ...}}), or a wider dtype."
        raise RowError(0, f"the pad of {name_of(path)!r}: {problem}. {remedy}", ValueError)
    size = math.prod(shape) * (item.element_size() if isinstance(item, torch.Tensor) else _POINTER)
    # Linux grants memory that it does not have, and kills the process that fills it.
    if size <= _MEMORY:
        try:
            return _filler(rows, item)(rows, shape, pad)
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "alloc" not in str(error):
                raise
    shapes = [_shape_of(rows[row : row + 1])[0] for row in range(len(rows))]
    largest = max(range(len(rows)), key=lambda row: math.prod(shapes[row]))
    raise RowError(
        largest,
        f"feature {name_of(path)!r} has shape {tuple(shapes[largest][1:])}, and padding "
        f"{len(rows):,} samples to it takes {size:,} bytes, which cannot be allocated. Leave out "
        "pad= to get a Ragged, or drop such records with select.",
    )


@lru_cache(maxsize=256)
def _misfit(pad: Any, dtype: torch.dtype) -> str | None:
    if isinstance(pad, bytes | str):
        return f"{pad!r} is not a number"
    try:
        cast(np.array([pad]), element_type(dtype))
    except RowError as error:
        return error.problem
    except TypeError:  # One of torch's types that NumPy lacks. torch checks those itself.
        return None
    return None


def _shape_of(rows: Any) -> tuple[list[int], Any]:
    """The shape that holds all the rows, and one of the tensors in them if there is any."""
    shape = [len(rows)]
    while isinstance(rows, Ragged):
        shape.append(int(rows.lengths.max()) if len(rows) else 0)
        rows = rows.values
    if isinstance(rows, torch.Tensor):
        return [*shape, *rows.shape[1:]], rows
    while rows and all(isinstance(row, list) for row in rows):
        shape.append(max(map(len, rows)))
        rows = [item for row in rows for item in row]
    if not rows or not isinstance(rows[0], torch.Tensor):
        return shape, None
    return [*shape, *map(max, zip(*(row.shape for row in rows), strict=True))], rows[0]


def _filler(rows: Any, item: torch.Tensor | None) -> Callable[[Any, list[int], Any], Any]:
    if isinstance(rows, Ragged):
        return lambda rows, shape, pad: rows.padded(pad)
    if item is None:
        return _filled_lists
    return lambda rows, shape, pad: _put(item.new_full(shape, pad), rows)


def _put(out: torch.Tensor, rows: Sequence[Any]) -> torch.Tensor:
    for place, row in zip(out, rows, strict=False):
        if isinstance(row, list):
            _put(place, row)
        else:
            place[tuple(map(slice, row.shape))] = row
    return out


def _filled_lists(rows: Any, shape: list[int], pad: Any) -> Any:
    if len(shape) == 1:
        return rows + [pad] * (shape[0] - len(rows))
    return [_filled_lists(row, shape[1:], pad) for row in rows + [[]] * (shape[0] - len(rows))]
