"""Looking into Arrow arrays of plain types, and their values as NumPy or Python has them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._containers.parquet.footer import said_by
from ..._containers.parquet.tables import offsets_in
from ..._containers.parquet.types import Lists, Position, spelled
from ..._errors import CorruptRecordError, RowError
from ..._kernels.arrays import Array, Ints
from ..columns import objects, row_holding
from ..decoder import Path

TEXT_TYPES = (pa.large_string(), pa.large_binary())


def one_chunk(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def array_at(array: pa.Array, path: Path) -> pa.Array:
    """As `type_at`. What lies in a null is null."""
    if not path:
        return array
    type = array.type
    if isinstance(type, pa.StructType):
        return array_at(array.flatten()[type.get_field_index(path[0])], path[1:])
    if isinstance(type, pa.MapType):
        return pc.map_lookup(array, pa.scalar(path[0], type.key_type), "last")
    if isinstance(type, pa.FixedSizeListType):
        array = array.cast(pa.large_list(type.value_type))
    if isinstance(path[0], Position):
        offsets = offsets_in(array)
        places = offsets[:-1] + int(path[0])
        is_absent = (places >= offsets[1:]) | array.is_null().to_numpy(zero_copy_only=False)
        return array_at(array.values.take(pa.array(places, mask=is_absent)), path[1:])
    nulls = array.is_null() if array.null_count else None
    offsets = pa.array(offsets_in(array))
    return pa.LargeListArray.from_arrays(offsets, array_at(array.values, path), mask=nulls)


def items_of(lists: pa.Array) -> tuple[pa.Array, Ints]:
    """The items of lists that have no nulls, end to end, and where each list starts among them."""
    if isinstance(lists.type, pa.FixedSizeListType):
        return lists.flatten(), np.arange(len(lists) + 1) * lists.type.list_size
    offsets = offsets_in(lists)
    return lists.values[offsets[0] : offsets[-1]], offsets - offsets[0]


def first_null(array: pa.Array) -> int | None:
    """A row that is null, or that has a null in its lists."""
    if array.null_count:
        return int(array.is_null().to_numpy(zero_copy_only=False).argmax())
    if not isinstance(array.type, Lists):
        return None
    items, offsets = items_of(array)
    item = first_null(items)
    return None if item is None else row_holding(offsets, item)


def numbers_in(array: pa.Array) -> Array:
    """For numbers with no nulls. It is the array's own memory where that can be written to."""
    values: Array = array.to_numpy(zero_copy_only=False)
    if values.flags.writeable:
        return values
    if not len(array) or not array.buffers()[1].is_mutable:
        return values.copy()
    return np.frombuffer(
        array.buffers()[1], values.dtype, len(array), array.offset * values.itemsize
    )


def python_values(array: pa.Array) -> Array:
    """What `to_pylist` gives, as a column."""
    try:
        if array.type in TEXT_TYPES:
            texts: Array = array.to_numpy(zero_copy_only=False)
            return texts
        return objects(array.to_pylist())
    except (ArithmeticError, LookupError, ValueError, pa.ArrowException):
        return objects(_python_value(array, row) for row in range(len(array)))


def _python_value(array: pa.Array, row: int) -> object:
    try:
        return array[row].as_py()
    except UnicodeDecodeError:
        problem = "holds text that is not UTF-8. Give its Feature the dtype bytes."
        raise RowError(row, problem, CorruptRecordError) from None
    except (ArithmeticError, LookupError, ValueError, pa.ArrowException) as error:
        raise RowError(
            row,
            f"holds a {spelled(array.type)} that Python cannot represent: {said_by(error)}. Leave "
            "it out with features=, or read a date or time as a Feature(torch.int64).",
        ) from None
