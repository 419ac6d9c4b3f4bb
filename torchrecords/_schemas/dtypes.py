"""Element types, and conversions between them that lose no value silently."""

from typing import Any

import numpy as np

from .._errors import RowError
from .._kernels.arrays import Array, Bytes
from .._kernels.examples import BYTES_LIST, FLOAT_LIST, INT64_LIST

DType = np.dtype[Any]

# NumPy has no bfloat16. This stands in for it until a column becomes a tensor.
BFLOAT16: DType = np.dtype([("bfloat16", "<u2")])
KIND_NAMES = {BYTES_LIST: "bytes", FLOAT_LIST: "float32", INT64_LIST: "int64"}


def element_type(dtype: Any) -> DType:
    """The NumPy type for a numeric torch or NumPy one, without importing torch."""
    name = str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else dtype
    if isinstance(name, str) and name == "bfloat16":
        return BFLOAT16
    try:
        element: DType = np.dtype(name)
    except TypeError:
        element = np.dtype(object)
    if dtype is None or not has_tensor_type(element):
        raise TypeError(
            f"dtype must be a numeric torch or NumPy dtype, bytes or str, got {dtype!r}."
        )
    return element


def has_tensor_type(element: DType) -> bool:
    return element.kind in "biufc" and element.char not in "gG"


def stored_kind(element: DType) -> int:
    """Which of an Example's lists holds values of this type."""
    return INT64_LIST if element.kind in "biu" else FLOAT_LIST


def cast(values: Array, element: DType) -> Array:
    """Flat `values` as `element`. One that does not fit raises RowError with its position."""
    if values.dtype == element:
        return values
    if values.dtype.kind in "iu" and element.kind in "iu":  # The bounds alone are much faster.
        limits = np.iinfo(element)
        if limits.min <= int(values.min(initial=0)) and int(values.max(initial=0)) <= limits.max:
            return values.astype(element.newbyteorder("="))
    if element == BFLOAT16:
        bits = values.astype(np.float32).view(np.uint32)
        rounded = np.where(np.isnan(values), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
        result, lost = rounded.astype("<u2").view(BFLOAT16), rounded & 0x7FFF == 0x7F80
        lost &= np.isfinite(values)
    else:
        with np.errstate(over="ignore", invalid="ignore"):
            result = values.astype(element.newbyteorder("="))
        if element.kind in "fc":
            lost = np.isinf(result) & np.isfinite(values)
        else:
            lost = (result != values) | ((result < 0) != (values < 0))
    if lost.any():
        at = int(lost.argmax())
        name = "bfloat16" if element == BFLOAT16 else element.name
        raise RowError(at, f"{values[at]} does not fit in {name}")
    return result


def convert(values: Array, element: DType) -> Array:
    """`cast` for a feature's stored values, with an error that goes on from its name."""
    try:
        return cast(values, element)
    except RowError as error:
        raise RowError(error.row, f"is too large: {error.problem}. Use a wider dtype.") from None


def from_bytes(data: Bytes, element: DType) -> Array:
    """The array whose memory `data` is, in this machine's byte order."""
    if element.kind == "b":
        return np.asarray(data != 0)
    return data.view(element).astype(element.newbyteorder("="), copy=False)
