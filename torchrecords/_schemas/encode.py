"""Python values, arrays and tensors to Examples and SequenceExamples."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import RowError
from .._kernels.arrays import Array
from .._kernels.examples import BYTES_LIST, CONTEXT, FEATURE_LISTS, FLOAT_LIST, INT64_LIST
from .._kernels.wire import DELIMITED
from .dtypes import cast

_SHIFTS = np.arange(0, 64, 7, dtype=np.uint64)


def encode_example(features: Mapping[str, Any], lists: Mapping[str, Any] | None = None) -> bytes:
    """A SequenceExample if there are `lists`. A value of None leaves its key out."""
    message = _field(CONTEXT, _entries(features, sequence=False))
    return message if lists is None else message + _field(FEATURE_LISTS, _entries(lists, True))


def _entries(values: Mapping[str, Any], sequence: bool) -> bytes:
    entries = []
    for key, value in values.items():
        if not isinstance(key, str):
            raise TypeError(f"A feature's name must be a str, got {key!r}.")
        if value is None:
            continue
        try:
            body = _feature_list(value) if sequence else _feature(value)
        except TypeError as error:
            raise TypeError(f"Feature {key!r} cannot be written: {error}.") from None
        except (RowError, ValueError) as error:
            raise ValueError(f"Feature {key!r} cannot be written: {error}.") from None
        entries.append(_field(1, _field(1, key.encode()) + _field(2, body)))
    return b"".join(entries)


def _feature_list(steps: Any) -> bytes:
    if isinstance(steps, bytes | bytearray | memoryview | str | Mapping):
        raise TypeError(f"a feature list is a sequence of steps, not {type(steps).__name__}")
    return b"".join(_field(1, _feature(step)) for step in steps)


def _feature(value: Any) -> bytes:
    if hasattr(value, "detach"):  # A tensor, perhaps on a GPU or of a type that NumPy lacks.
        value = value.detach().cpu()
        value = value.float() if value.dtype.is_floating_point and value.itemsize < 4 else value
        value = value.numpy()
    if isinstance(value, np.ndarray | np.number | np.bool_) and value.dtype.kind not in "OSU":
        return _numbers(np.ravel(value))
    items = np.array(_with_bytes(value), object).ravel().tolist()
    if not items:  # No kind, which any dtype reads as empty.
        return b""
    if all(isinstance(item, bytes | str) for item in items):
        encoded = (item.encode() if isinstance(item, str) else item for item in items)
        return _field(BYTES_LIST, b"".join(_field(1, item) for item in encoded))
    if all(isinstance(item, int | np.integer) for item in items):
        if not -(2**63) <= min(items) <= max(items) < 2**63:
            raise ValueError(f"{max(items, key=abs)} does not fit in int64")
        return _numbers(np.array(items, np.int64))
    return _numbers(np.array(items))


def _with_bytes(value: Any) -> Any:
    """NumPy would take a bytearray or a memoryview for a row of integers."""
    if isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float}:
        return list(map(_with_bytes, value))
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


def _numbers(values: Array) -> bytes:
    if values.dtype.kind == "f":
        kind, packed = FLOAT_LIST, cast(values, np.dtype("<f4")).tobytes()
    elif values.dtype.kind in "biu" and values.ndim == 1:
        kind, packed = INT64_LIST, _varints(cast(values, np.dtype(np.int64)).view(np.uint64))
    else:
        raise TypeError("it must hold integers, floats, or bytes and str, in an even shape")
    return _field(kind, _field(1, packed) if packed else b"")


def _varints(values: Array) -> bytes:
    if len(values) < 16:
        return b"".join(map(_varint, values.tolist()))
    rest = values[:, None] >> _SHIFTS[: max(1, -(-int(values.max()).bit_length() // 7))]
    septets, used = rest.astype(np.uint8) & 0x7F, rest > 0
    septets[:, :-1] |= used[:, 1:].view(np.uint8) << 7
    used[:, 0] = True
    return bytes(septets[used])


def _varint(value: int) -> bytes:
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def _field(number: int, body: bytes) -> bytes:
    return bytes([number << 3 | DELIMITED]) + _varint(len(body)) + body
