"""Samples as Examples, and the features that read them back as they were.

What an Example's lists hold exactly is stored in them. Other tensors, of 64-bit floats or of
several axes, are stored as `tf.io.serialize_tensor` would.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from .._batching.tensors import to_array
from .._errors import RowError
from .._kernels.arrays import Array
from .._kernels.wire import DELIMITED
from .._schemas.decoder import Path
from .._schemas.dtypes import BFLOAT16, element_type, has_tensor_type
from .._schemas.encode import encode_example
from .._schemas.lookup import as_numbers
from .._schemas.spec import Feature

_INTEGERS = "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"
_FLOATS = "float16", "bfloat16", "float32"
_TEXT = {"bytes": bytes, "str": str}
_EMPTY = "an empty list"  # Which says nothing of its type.
_TENSORFLOW_TYPES = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "complex64": 8,
    "int64": 9,
    "bool": 10,
    "bfloat16": 14,
    "uint16": 17,
    "complex128": 18,
    "float16": 19,
    "uint32": 22,
    "uint64": 23,
}


class Field(NamedTuple):
    """What some samples have in common under one key. A size that differs among them is None."""

    type_name: str
    shape: tuple[int | None, ...]

    @property
    def list_kind(self) -> str | None:
        """Which of an Example's lists of numbers holds it, if one does."""
        if len(self.shape) > 1:
            return None
        return {**dict.fromkeys(_INTEGERS, "int64"), **dict.fromkeys(_FLOATS, "float32")}.get(
            self.type_name
        )

    def feature(self, may_vary: bool, pad: Any) -> Feature:
        """`may_vary` and `pad` are what the dataset declares."""
        if self.type_name == _EMPTY:
            return Feature(torch.int64, (None,), pad=pad)
        shape = (None, *self.shape[1:]) if may_vary and self.shape else self.shape
        is_serialized = self.type_name not in _TEXT and not self.list_kind
        dtype = _TEXT.get(self.type_name) or getattr(torch, self.type_name)
        return Feature(dtype, shape, pad=pad if None in shape else None, serialized=is_serialized)

    def __str__(self) -> str:
        return _EMPTY if self.type_name == _EMPTY else f"{self.type_name} of shape {self.shape}"


Fields = dict[Path, Field]  # A sample that is only bytes has one field, whose path is empty.


def encoded(sample: Any) -> tuple[bytes, Fields]:
    """A sample's record. One that cannot be saved raises RowError, for the caller to place."""
    if isinstance(sample, bytes):
        return sample, {(): Field("bytes", ())}
    if not isinstance(sample, Mapping):
        kind = "tuple" if isinstance(sample, tuple) else type(sample).__name__
        raise _refusal(f"a sample is a {kind}, and no dict or bytes")
    stored, fields = {}, {}
    for path, value in _leaves(sample, ()):
        if (name := "/".join(path)) in stored:
            raise _refusal(f"two keys of a sample are both stored as {name!r}")
        stored[name], fields[path] = _as_stored(name, value)
    try:
        return encode_example(stored), fields
    except ValueError as error:
        raise _refusal(str(error).rstrip(".")) from None


def merged(earlier: Fields | None, later: Fields) -> Fields:
    """The fields of both lots of samples. It raises RowError if they cannot be read as one."""
    if earlier is None or earlier == later:
        return later
    if odd := earlier.keys() ^ later.keys():
        raise _refusal(f"only some samples have the key {'/'.join(max(odd))!r}")
    return {path: _common("/".join(path), field, later[path]) for path, field in earlier.items()}


def _common(name: str, one: Field, other: Field) -> Field:
    if one == other:
        return one
    first, second = sorted((one, other), key=lambda field: field.type_name == _EMPTY)
    if second.type_name == _EMPTY and first.shape:
        return Field(first.type_name, (None, *first.shape[1:]))
    if len(one.shape) == len(other.shape):
        shape = tuple(a if a == b else None for a, b in zip(one.shape, other.shape, strict=True))
        if one.type_name == other.type_name and not (one.type_name in _TEXT and None in shape[1:]):
            return Field(one.type_name, shape)
        if one.list_kind and one.list_kind == other.list_kind:
            return Field(one.list_kind, shape)
    raise _refusal(f"{name!r} is {one} in one sample and {other} in another")


def _leaves(sample: Mapping[Any, Any], above: Path) -> Iterator[tuple[Path, Any]]:
    for key, value in sample.items():
        if not isinstance(key, str):
            raise _refusal(f"the key {key!r} is no str")
        if isinstance(value, Mapping):
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key), value


def _as_stored(name: str, value: Any) -> tuple[Any, Field]:
    """The value as `encode_example` takes it, and its field."""
    if isinstance(value, bytes | str):
        return value, Field("str" if isinstance(value, str) else "bytes", ())
    if isinstance(value, list | tuple) and not value:
        return None, Field(_EMPTY, (0,))
    array = _as_array(name, value)
    if array.dtype.hasobject:
        return array, Field("str" if isinstance(array.flat[0], str) else "bytes", array.shape)
    type_name = "bfloat16" if array.dtype == BFLOAT16 else array.dtype.name
    field = Field(type_name, array.shape)
    return as_numbers(array) if field.list_kind else _serialized(array, type_name), field


def _as_array(name: str, value: Any) -> Array:
    """Numbers, or objects that are all bytes or all str."""
    if isinstance(value, torch.Tensor):
        return to_array(value)
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    is_text = isinstance(first, bytes | str) or (
        isinstance(first, np.ndarray) and first.dtype.kind in "OSU"
    )
    try:
        array = np.asarray(value, object if is_text else None)
    except (ValueError, TypeError, RuntimeError):
        raise _refusal(f"{name!r} holds values of unlike shapes or types") from None
    for kind in (bytes, str) if is_text and array.size else ():
        if all(isinstance(item, kind) for item in array.flat):
            return array
    if not has_tensor_type(array.dtype):
        what = "None" if value is None else f"a {type(value).__name__}"
        raise _refusal(f"{name!r} is {what}, which is not all numbers, all bytes or all str")
    return array


def _serialized(array: Array, type_name: str) -> bytes:
    """A TensorProto: the type, the size of each axis, and the memory."""
    little_endian = array.astype(element_type(type_name).newbyteorder("<"), copy=False)
    sizes = b"".join(_delimited(2, b"\x08" + _varint(size)) for size in array.shape)
    head = bytes([0x08, _TENSORFLOW_TYPES[type_name]]) + _delimited(2, sizes)
    return head + _delimited(4, little_endian.tobytes())


def _delimited(number: int, body: bytes) -> bytes:
    return bytes([number << 3 | DELIMITED]) + _varint(len(body)) + body


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _refusal(problem: str) -> RowError:
    return RowError(0, f"{problem}, so it cannot be saved. Mend that in a map.", ValueError)
