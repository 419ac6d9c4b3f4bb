"""Fixed-length records as arrays of any NumPy dtype."""

from typing import Any

import numpy as np

from .._containers.records import Records
from .._kernels.arrays import Array
from .columns import Column, objects
from .decoder import Decoder, Path
from .dtypes import BFLOAT16, DType, element_type, has_tensor_type
from .schema import Description, Schema


class RawSchema(Schema):
    def describe(self, most: int | None) -> Description:
        note = "Fixed-length records have no features. Describe one with dtype=."
        return Description("fixed-length", note=note)


class RawDecoder(Decoder):
    """A record is one item of `dtype`, or a row of them if `record_bytes` has room for more."""

    def __init__(self, dtype: Any, record_bytes: int | None) -> None:
        item: DType = element_type(dtype) if type(dtype).__module__ == "torch" else np.dtype(dtype)
        if not item.itemsize or item.hasobject:
            raise TypeError(f"dtype must have a fixed size in bytes, got {dtype!r}.")
        self.record_bytes = item.itemsize if record_bytes is None else record_bytes
        count, odd = divmod(self.record_bytes, item.itemsize)
        if odd or count < 1:
            raise ValueError(
                f"record_bytes is {record_bytes}, which is no multiple of the {item.itemsize} "
                f"bytes of dtype {item}."
            )
        self.item = item
        self._record = np.dtype([("record", item, () if count == 1 else (count,))])
        self(Records.of([]))  # Refuses a field with no tensor type now, not in a worker.

    def __repr__(self) -> str:
        return f"dtype={self.item}"

    def recipe(self, path: Path) -> str:
        return f"raw {self._record.descr} {path}"

    def __call__(self, records: Records) -> Column:
        return _split(records.joined().view(self._record)["record"])


def _split(values: Array) -> Column:
    dtype = values.dtype
    if dtype.names and dtype != BFLOAT16:
        return {name: _split(values[name]) for name in dtype.names}
    if dtype.kind in "SVU" and dtype != BFLOAT16:
        # As "S", bytes would lose their trailing NULs.
        exact = values if dtype.kind == "U" else values.view(f"V{dtype.itemsize}")
        return objects(exact.ravel().tolist()).reshape(values.shape)
    if dtype.kind in "mM":
        return _split(values.view(f"{dtype.str[0]}i8"))
    if dtype.kind == "b":
        return np.asarray(values.view(np.uint8) != 0)
    if dtype != BFLOAT16 and not has_tensor_type(dtype):
        raise TypeError(f"torch has no type for {dtype}. Read that field as 'V{dtype.itemsize}'.")
    # A field of a single record counts as contiguous, yet keeps a stride that torch refuses.
    is_field = any(stride % dtype.itemsize for stride in values.strides) or not values.flags.aligned
    return values.astype(dtype.newbyteorder("="), order="C", copy=is_field)
