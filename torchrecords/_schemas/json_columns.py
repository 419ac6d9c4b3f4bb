"""Python values, such as JSON's, to the column that a Feature asks for."""

from itertools import chain
from typing import Any

import numpy as np

from .._errors import RowError
from .._kernels import copy_numbers
from .._kernels.arrays import Array, offsets_of
from .columns import Varying, concatenate, objects, take
from .dtypes import DType, convert
from .explain import MissingError
from .json_paths import shown
from .shapes import column_of
from .spec import Layout

_DTYPE_FOR = {
    bool: "torch.bool",
    int: "torch.int64",
    float: "torch.float32",
    str: "str",
    bytes: "bytes",
}
_EXACT_IN_A_FLOAT = 2**53


def column_from(values: list[Any], layout: Layout) -> Array | Varying:
    """None is a missing value, and raises MissingError where the Feature has no default.

    The problem of any other RowError goes on from the feature's name.
    """
    rows = [row for row, value in enumerate(values) if value is not None]
    present = values if len(rows) == len(values) else [values[row] for row in rows]
    try:
        column = _column(present, layout)
    except RowError:
        for row in rows:  # Cheaper than keeping track of rows while all is well.
            try:
                _column([values[row]], layout)
            except RowError as error:
                raise error.at(row) from None
        raise
    return with_defaults(column, rows, len(values), layout)


def with_defaults(
    column: Array | Varying, rows: list[int], count: int, layout: Layout
) -> Array | Varying:
    """A column of `count` rows, from one that has only `rows`, which ascend."""
    if len(rows) == count:
        return column
    order = np.full(count, len(rows))
    order[rows] = np.arange(len(rows))
    if layout.fill is None:
        raise MissingError(int(order.argmax()), "")
    default = column_of([layout.fill], layout.shape, layout.element, layout.feature.pad)
    filled: Array | Varying = take(concatenate([column, default]), order)
    return filled


def _column(values: list[Any], layout: Layout) -> Array | Varying:
    if layout.shape == (None,):  # As in an Example, a lone value is a list of one.
        values = [value if type(value) is list else [value] for value in values]
    lists = [values]
    for size in layout.shape:
        lists = list(chain.from_iterable(lists))
        for item in lists:
            if type(item) is not list or size not in (None, len(item)):
                raise _misshapen(item, layout)
    flat = _texts(lists, layout) if layout.is_text else _numbers(lists, layout)
    if not layout.varies:
        return flat.reshape(len(values), *layout.row_shape)
    offsets = offsets_of(np.fromiter(map(len, values), np.int64, len(values)))
    return Varying(flat.reshape(offsets[-1], *layout.row_shape), offsets, layout.feature.pad)


def _texts(lists: list[list[Any]], layout: Layout) -> Array:
    items, wanted = list(chain.from_iterable(lists)), layout.feature.dtype
    if wanted is bytes:
        items = [t.encode(errors="surrogatepass") if type(t) is str else t for t in items]
    for item in items:
        if type(item) is not wanted:
            raise _mistyped(item, layout, "text")
    return objects(items)


def _numbers(lists: list[list[Any]], layout: Layout) -> Array:
    element = layout.element
    as_floats = element.kind not in "biu"
    flat: Array = np.empty(sum(map(len, lists)), np.float64 if as_floats else np.int64)
    if not copy_numbers(lists, flat, as_floats):
        items = chain.from_iterable(lists)
        if as_floats:
            flat = np.array([_float(item, layout) for item in items], np.float64)
        else:
            flat = np.array([_integer(item, layout) for item in items], element)
    return convert(flat, element)


def _float(item: Any, layout: Layout) -> float:
    if type(item) not in (int, float):
        raise _mistyped(item, layout, "a number")
    try:
        return float(item)
    except OverflowError:
        raise _too_large(item, layout.element) from None


def _integer(item: Any, layout: Layout) -> int:
    element = layout.element
    if element.kind == "b":
        if type(item) in (bool, int) and item in (0, 1):
            return int(item)
        raise _mistyped(item, layout, "true or false")
    # pandas writes the integers of a column that has nulls as 1.0, 2.0 and so on.
    is_whole = type(item) is float and item.is_integer() and abs(item) < _EXACT_IN_A_FLOAT
    if type(item) is not int and not is_whole:
        raise _mistyped(item, layout, "an integer")
    limits = np.iinfo(element.name)
    if not limits.min <= item <= limits.max:
        raise _too_large(item, element)
    return int(item)


def _too_large(item: Any, element: DType) -> RowError:
    return RowError(0, f"is too large: {shown(item)} does not fit in {element}. Use a wider dtype.")


def _misshapen(item: Any, layout: Layout) -> RowError:
    what = f"a list of {len(item):,}" if type(item) is list else shown(item)
    return RowError(
        0,
        f"holds {what}, which does not fit shape {layout.shape}. Correct the shape, and start it "
        "with None for a length that varies.",
    )


def _mistyped(item: Any, layout: Layout, wanted: str) -> RowError:
    if type(item) is list:
        return _misshapen(item, layout)
    if type(item) in _DTYPE_FOR:
        remedy = f"Correct the record, or give its Feature the dtype {_DTYPE_FOR[type(item)]}"
    elif type(item) is dict:
        remedy = 'Name a value inside it, with a key such as "meta/id"'
    elif item is None:  # Inside a list, where no default applies.
        remedy = "Correct the record, or leave out features= and handle it in a map"
    else:
        remedy = "Leave out features=, and convert the value in a map"
    return RowError(0, f"holds {shown(item)}, not {wanted}. {remedy}.")
