"""A column as the named arrays of numbers that a column file holds, and back.

Numbers are `values`. Text is `utf8` and bytes are `bytes`, both end to end, with each value's start
and size in `ranges`. Lengths that vary are `offsets`, then `offsets1` and so on further in.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels import split_bytes
from .._kernels.arrays import Array, Bytes, Ints, offsets_of
from .columns import Varying, is_numeric, objects

Arrays = dict[str, Array]


def arrays_of(column: Any) -> Arrays:
    levels: Arrays = {}
    while isinstance(column, Varying):
        levels[_offsets_name(len(levels))], column = column.offsets, column.values
    if is_numeric(column):
        return {"values": column, **levels}
    items = column.ravel().tolist()
    is_text = not items or isinstance(items[0], str)
    encoded = [item.encode(errors="surrogatepass") for item in items] if is_text else items
    sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
    ranges = np.stack([offsets_of(sizes)[:-1], sizes], axis=1).reshape(*column.shape, 2)
    data = np.frombuffer(b"".join(encoded), np.uint8)
    return {"utf8" if is_text else "bytes": data, "ranges": ranges, **levels}


def column_in(arrays: Arrays) -> Any:
    """It reads from the arrays as rows are taken. `columns.take` gives an ordinary column."""
    column: Any = arrays.get("values")
    if column is None:
        is_text = "utf8" in arrays
        column = _Strings(arrays["utf8" if is_text else "bytes"], arrays["ranges"], is_text)
    for level in reversed(range(sum(name.startswith("offsets") for name in arrays))):
        column = Varying(column, arrays[_offsets_name(level)])
    return column


def _offsets_name(level: int) -> str:
    return f"offsets{level or ''}"


@dataclass(frozen=True)
class _Strings:
    """Stands for an object array, which would take memory for every value in every process."""

    data: Bytes
    ranges: Ints  # [rows, ..., 2]
    is_text: bool

    def take(self, rows: Ints, axis: int) -> Array:
        ranges = self.ranges.take(rows, axis=axis)
        starts, sizes = ranges.reshape(-1, 2).T.copy()
        items = split_bytes(self.data, starts, sizes)
        texts = (item.decode(errors="surrogatepass") for item in items)
        return objects(texts if self.is_text else items).reshape(ranges.shape[:-1])
