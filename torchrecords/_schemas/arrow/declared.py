"""An Arrow array as the column that a Feature asks for.

The problem of each RowError goes on from the feature's name.
"""

import numpy as np
import pyarrow as pa

from ..._containers.parquet.tables import offsets_in
from ..._containers.parquet.types import Lists, innermost, is_number, spelled
from ..._containers.records import Records
from ..._errors import RowError
from ..._kernels.arrays import Array, Ints, offsets_of
from ..columns import Varying, concatenate, row_holding, take
from ..dtypes import cast, from_bytes
from ..explain import MissingError
from ..serialized import deserialize
from ..shapes import column_of, wildcards
from ..spec import Layout
from .arrays import TEXT_TYPES, first_null, items_of, numbers_in, python_values


def require_convertible(type: pa.DataType, layout: Layout) -> None:
    """Raises RowError if no value of this type can be read as the Feature."""
    item, axes = innermost(type), axes_of(type)
    is_bytes = item in TEXT_TYPES or pa.types.is_fixed_size_binary(item)
    wants_bytes = layout.is_text or layout.is_packed
    if item != pa.null() and not (is_bytes if wants_bytes else _reads_as_number(item)):
        if isinstance(item, pa.StructType):
            remedy = f"Name one of its fields, with a key that ends in {'/' + item[0].name!r}"
        elif is_bytes:
            remedy = "Give its Feature the dtype str or bytes, or raw=True for an array's memory"
        elif _reads_as_number(item):
            remedy = "Give its Feature a numeric dtype, with neither raw= nor serialized="
        else:
            remedy = "Give features= as a list of names, to get it as Python values"
        raise RowError(0, f"holds {spelled(type)}, not {_wanted(layout)}. {remedy}.")
    if (layout.is_packed and axes) or (axes > 1 and axes != len(layout.shape)):
        raise RowError(
            0,
            f"holds {spelled(type)}, which does not fit {layout.feature!r}. Correct the shape, or "
            "give features= as a list of names, to read it by the file's schema.",
        )


def _wanted(layout: Layout) -> str:
    return "text or bytes" if layout.is_text or layout.is_packed else "numbers"


def _reads_as_number(type: pa.DataType) -> bool:
    is_time = pa.types.is_temporal(type) and not pa.types.is_interval(type)
    return is_number(type) or is_time or bool(pa.types.is_decimal(type))


def axes_of(type: pa.DataType) -> int:
    return 1 + axes_of(type.value_type) if isinstance(type, Lists) else 0


def declared_column(array: pa.Array, layout: Layout) -> Array | Varying:
    """A null is a missing value, and raises MissingError where the Feature has no default."""
    if not array.null_count:
        return _column(array, layout)
    is_present = array.is_valid().to_numpy(zero_copy_only=False)
    if layout.fill is None:
        raise MissingError(int(is_present.argmin()), "")
    rows = np.flatnonzero(is_present)
    try:
        present = _column(array.drop_null(), layout)
    except RowError as error:
        raise error.at(rows[error.row]) from None
    order = np.full(len(array), len(rows))
    order[rows] = np.arange(len(rows))
    default = column_of([layout.fill], layout.shape, layout.element, layout.feature.pad)
    filled: Array | Varying = take(concatenate([present, default]), order)
    return filled


def _column(array: pa.Array, layout: Layout) -> Array | Varying:
    if not len(array):
        return column_of([], layout.shape, layout.element, layout.feature.pad)
    if layout.is_packed:
        return _unpacked(array, layout)
    if not isinstance(array.type, Lists) and not layout.shape:
        return _values(array, layout)
    if (row := first_null(array)) is not None:
        raise RowError(
            row,
            "has a null inside a list, which no tensor holds. Give features= as a list of names, "
            "to get it as Python values.",
        )
    items, offsets = _flattened(array, layout)
    try:
        values = _values(items, layout)
    except RowError as error:
        raise error.at(row_holding(offsets, error.row)) from None
    return _shaped(values, offsets, layout)


def _flattened(array: pa.Array, layout: Layout) -> tuple[pa.Array, Ints]:
    """All the values, and where each row's start. As in an Example, a flat list fits any shape."""
    offsets, is_nested = np.arange(len(array) + 1), axes_of(array.type) > 1
    for axis in range(axes_of(array.type)):
        array, inner = items_of(array)
        size, lengths = layout.shape[axis] if is_nested else None, np.diff(inner)
        if size is not None and (wrong := np.flatnonzero(lengths != size)).size:
            raise _misshapen(
                row_holding(offsets, wrong[0]), f"a list of {lengths[wrong[0]]:,}", layout
            )
        offsets = inner[offsets]
    return array, offsets


def _shaped(values: Array, offsets: Ints, layout: Layout) -> Array | Varying:
    counts = np.diff(offsets)
    is_wrong = counts % layout.row_size != 0 if layout.varies else counts != layout.row_size
    if is_wrong.any():
        row = int(is_wrong.argmax())
        raise _misshapen(row, f"{counts[row]:,} value{'' if counts[row] == 1 else 's'}", layout)
    if not layout.varies:
        return values.reshape(len(counts), *layout.row_shape)
    rows = values.reshape(-1, *layout.row_shape)
    return Varying(rows, offsets // layout.row_size, layout.feature.pad)


def _misshapen(row: int, what: str, layout: Layout) -> RowError:
    return RowError(
        row,
        f"has {what}, which does not fit shape {layout.shape}. Correct the shape, and start it "
        "with None for a length that varies.",
    )


def _values(array: pa.Array, layout: Layout) -> Array:
    type = array.type
    if not len(array):
        return np.empty(0, layout.element)
    if layout.feature.dtype is str:
        return python_values(array.cast(pa.large_binary()).view(pa.large_string()))
    if layout.is_text:
        return python_values(array.cast(pa.large_binary()))
    if pa.types.is_decimal(type):
        values = _decimals(array, layout)
    else:
        values = numbers_in(array if is_number(type) else array.view(f"int{type.bit_width}"))
    try:
        return cast(values, layout.element)
    except RowError as error:
        raise RowError(
            error.row, f"is {spelled(type)}: {error.problem}. Use another dtype."
        ) from None


def _decimals(array: pa.Array, layout: Layout) -> Array:
    """Warehouses store ids as decimals with no fraction, which a float would round."""
    if layout.element.kind not in "biu":
        return numbers_in(array.cast(pa.float64()))
    try:
        return numbers_in(array.cast(pa.int64()))
    except pa.ArrowInvalid:
        values = array.to_pylist()
        row = next(n for n, v in enumerate(values) if v != int(v) or not -(2**63) <= v < 2**63)
        raise RowError(row, f"is {values[row]}, which is no int64. Use a float dtype.") from None


def _unpacked(array: pa.Array, layout: Layout) -> Array | Varying:
    """For `raw=True` and `serialized=True`."""
    array = array.cast(pa.large_binary())
    offsets, memory = offsets_in(array), np.frombuffer(array.buffers()[2] or b"", np.uint8)
    data, offsets = memory[offsets[0] : offsets[-1]].copy(), offsets - offsets[0]
    if layout.feature.serialized:
        stored = Records(data, offsets[:-1], np.diff(offsets))
        values, shapes = deserialize(layout, stored, np.ones(len(array), np.int64))
        flat = np.split(values, offsets_of(shapes.prod(axis=1))[1:-1])
        arrays = [part.reshape(shape) for part, shape in zip(flat, shapes.tolist(), strict=True)]
        return column_of(arrays, layout.shape, layout.element, layout.feature.pad)
    offsets, spare = np.divmod(offsets, layout.element.itemsize)
    if spare.any():
        problem = f"has bytes that are no whole number of {layout.element}. Correct the dtype."
        raise RowError(int(spare.astype(bool).argmax()) - 1, problem)
    values = from_bytes(data, layout.element)
    column = _shaped(values, offsets, layout)
    if None not in layout.shape[1:]:
        return column
    arrays = [part.reshape(wildcards(layout.shape)) for part in np.split(values, offsets[1:-1])]
    return column_of(arrays, layout.shape, layout.element, layout.feature.pad)
