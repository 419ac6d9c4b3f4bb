"""How each key of a sample is batched. It follows from declarations, never from the values."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._errors import RowError
from .._schemas.columns import Varying, is_numeric
from .._schemas.paths import name_of
from .._schemas.shapes import Uneven


class Batching(NamedTuple):
    """How to batch a value that torch's default would fail on or transpose."""

    varies: bool  # In length.
    pad: Any = None
    as_list: bool = False  # Tensors that differ in any axis, such as images.
    is_python: bool = False  # Values that no tensor holds, such as None, dates and dicts.
    stacks_if_even: bool = False  # It was declared for a value that has since been replaced.
    # For a batch in which every list is empty: a value of the declared kind, and a row's shape.
    item: Any = None
    row_shape: tuple[int, ...] = ()


Layout = dict[str, Batching]  # By names such as "steps/action".

# In the layout of samples that declare nothing, such as JSON: what makes no tensor stays a list.
ANY_KEY = "\0"


def layout_of(column: Any) -> Layout:
    if not isinstance(column, dict):
        return {"": how} if (how := batching_of(column)) else {}
    layout: Layout = {}
    for key, inner in column.items():
        if isinstance(inner, dict):
            layout |= {f"{key}/{name}": how for name, how in layout_of(inner).items()}
        elif how := batching_of(inner):
            layout[str(key)] = how
    return layout


def batching_of(column: Any) -> Batching | None:
    """None if torch's default suits the column."""
    if isinstance(column, Varying):
        if not is_numeric(column.values):
            return Batching(True, column.pad, item=b"")
        values = np.asarray(column.values)
        item = {"b": False, "i": 0, "u": 0}.get(values.dtype.kind, 0.0)
        return Batching(True, column.pad, item=item, row_shape=values.shape[1:])
    if not isinstance(column, np.ndarray) or not column.dtype.hasobject:
        return None
    if column.size and isinstance(column.flat[0], Uneven):
        return Batching(False, column.flat[0].pad, as_list=column.ndim == 1)
    if column.ndim > 1:
        return Batching(False)
    return None if is_text(column) else Batching(False, is_python=True)


def is_text(values: Iterable[Any]) -> bool:
    return set(map(type, values)) <= {bytes, str}


def batching_at(layout: Layout, path: tuple[Any, ...]) -> Batching | None:
    """A position in a tuple is a key too, though a dict in one keeps its names."""
    if not layout:
        return None
    names = tuple(key for key in path if isinstance(key, str))
    return layout.get(name_of(path)) or (layout.get(name_of(names)) if names else None)


def merged(layouts: Iterable[tuple[int, Layout]]) -> Layout:
    """One layout for the samples of several datasets, from a row and the layout of each."""
    all_keys: Layout = {}
    for row, layout in layouts:
        for name, how in layout.items():
            pad = all_keys.setdefault(name, how).pad
            if pad != how.pad and not (pad != pad and how.pad != how.pad):  # NaN equals nothing.
                raise RowError(
                    row,
                    f"feature {name!r} has pad={how.pad!r}, and pad={pad!r} in a dataset that this "
                    "one is joined with. Declare the same in all, or choose one for the whole with "
                    f"map(dict, pad={{{name!r}: ...}}).",
                    ValueError,
                )
    return all_keys
