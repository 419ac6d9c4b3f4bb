"""TensorFlow's TensorProto message, which is what `tf.io.serialize_tensor` writes."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from operator import mul

import numpy as np

from .._kernels.arrays import Array
from .._kernels.wire import (
    DELIMITED,
    VARINT,
    MalformedError,
    Span,
    fields,
    submessages,
    take_varint,
)
from .columns import objects
from .dtypes import DType, element_type, from_bytes
from .shapes import Shape

# A few bytes can stand for any number of equal values, or of empty rows.
MAX_IMPLIED_VALUES = 2**26
_MAX_IMPLIED_OBJECTS = 2**18  # Strings, and the lists that they are nested in.
_MOST_AXES = 254  # TensorFlow's own limit.

_DTYPE, _SHAPE, _CONTENT, _LAST_FIELD = 1, 2, 4, 18
_DIMENSION, _UNKNOWN_RANK, _SIZE = 2, 3, 1
# By TensorFlow's number for it: a type's name, and the field that lists its values one by one.
_TYPES = {
    1: ("float32", 5),
    2: ("float64", 6),
    3: ("int32", 7),
    4: ("uint8", 7),
    5: ("int16", 7),
    6: ("int8", 7),
    7: ("bytes", 8),
    8: ("complex64", 9),
    9: ("int64", 10),
    10: ("bool", 11),
    11: ("int8", 7),  # The quantised types, here and below, are plain integers.
    12: ("uint8", 7),
    13: ("int32", 7),
    14: ("bfloat16", 13),
    15: ("int16", 7),
    16: ("uint16", 7),
    17: ("uint16", 7),
    18: ("complex128", 12),
    19: ("float16", 13),
    22: ("uint32", 16),
    23: ("uint64", 17),
}
_ELEMENTS = {
    name: np.dtype(object) if name == "bytes" else element_type(name) for name, _ in _TYPES.values()
}


@dataclass(frozen=True)
class TensorProto:
    """A message whose type and shape are known. Anything wrong with one is a ValueError."""

    type_name: str  # "bytes", or the name of a torch dtype.
    shape: tuple[int, ...]
    data: memoryview
    content: Span  # The tensor's memory. If it is empty, the values are listed instead.
    listed: list[Span]

    @classmethod
    def parse(cls, payload: bytes | memoryview) -> "TensorProto":
        data = memoryview(payload)
        try:
            return cls._parse(data)
        except MalformedError:
            raise ValueError("it is cut short, or no TensorProto message") from None

    @classmethod
    def _parse(cls, data: memoryview) -> "TensorProto":
        found = list(fields(data, (0, len(data))))
        code, content, shape = 0, (0, 0), list[int]()
        for number, wire_type, span in found:
            if (number, wire_type) == (_DTYPE, VARINT):
                code = take_varint(data, *span)[0]
            elif (number, wire_type) == (_SHAPE, DELIMITED):
                shape += _dimensions(data, span)
            elif (number, wire_type) == (_CONTENT, DELIMITED):
                content = span
            elif number > _LAST_FIELD:
                raise MalformedError
            if len(shape) > _MOST_AXES:
                raise ValueError(f"it has more than {_MOST_AXES} axes")
        if not code:
            raise MalformedError
        if code not in _TYPES:
            raise ValueError(f"its dtype, TensorFlow's number {code}, is not supported")
        name, list_field = _TYPES[code]
        if _is_out_of_proportion(name, shape, len(data)):
            raise ValueError(f"its shape {tuple(shape)} is far larger than its {len(data):,} bytes")
        listed = [span for number, _, span in found if number == list_field]
        return cls(name, tuple(shape), data, content, listed)

    @property
    def element(self) -> DType:
        return _ELEMENTS[self.type_name]

    @property
    def is_whole(self) -> bool:
        """Whether every value is spelled out, as `serialize_tensor` does."""
        count, (start, end) = math.prod(self.shape), self.content
        if self.type_name == "bytes":
            return len(self.listed) == count
        return end - start == count * self.element.itemsize

    def flat_values(self) -> Array:
        """A new array."""
        count, (start, end) = math.prod(self.shape), self.content
        try:
            values = self._from_content(count) if end > start else self._from_list()
        except MalformedError:
            raise ValueError("its values are cut short") from None
        if len(values) == count:
            return values
        if end > start or len(values) > count:
            raise ValueError(f"its {len(values):,} values do not fit its shape {self.shape}")
        # The last value of a list stands for the rest.
        if len(values):
            return np.concatenate([values, values[-1:].repeat(count - len(values))])
        if self.type_name == "bytes":
            return np.full(count, b"", object)
        return np.zeros(count, self.element)

    def _from_content(self, count: int) -> Array:
        at, end = self.content
        if self.type_name != "bytes":
            return self._from_memory(self.data[at:end])
        sizes, strings = [], []  # All the sizes come first.
        for _ in range(count):
            size, at = take_varint(self.data, at, end)
            sizes.append(size)
        if at + sum(sizes) != end:
            raise MalformedError
        for size in sizes:
            strings.append(bytes(self.data[at : at + size]))
            at += size
        return objects(strings)

    def _from_list(self) -> Array:
        pieces = [self.data[start:end] for start, end in self.listed]
        if self.type_name == "bytes":
            return objects(map(bytes, pieces))
        packed = memoryview(b"".join(pieces))
        if self.element.kind in "fc" and self.element.itemsize > 2:
            return self._from_memory(packed)
        numbers, at = [], 0
        while at < len(packed):
            number, at = take_varint(packed, at, len(packed))
            numbers.append(number)
        # Integers and the bits of 16-bit floats are listed in a wider type.
        bits = np.array(numbers, np.uint64).astype(f"<u{self.element.itemsize}")
        return from_bytes(bits.view(np.uint8), self.element)

    def _from_memory(self, memory: memoryview) -> Array:
        if len(memory) % self.element.itemsize:
            raise MalformedError
        return from_bytes(np.frombuffer(memory, np.uint8).copy(), self.element)


def _is_out_of_proportion(type_name: str, shape: list[int], stored_bytes: int) -> bool:
    counts = list(accumulate((max(1, size) for size in shape), mul, initial=1))  # At each depth.
    if type_name == "bytes":
        return sum(counts) > max(4 * stored_bytes, _MAX_IMPLIED_OBJECTS)
    return counts[-1] > max(stored_bytes, MAX_IMPLIED_VALUES)


def _dimensions(data: memoryview, shape: Span) -> list[int]:
    sizes = []
    for dimension in submessages(data, shape, _DIMENSION)[: _MOST_AXES + 1]:
        size = 0
        for number, wire_type, span in fields(data, dimension):
            if (number, wire_type) == (_SIZE, VARINT):
                size = take_varint(data, *span)[0]
        sizes.append(size)
    unknown = any(number == _UNKNOWN_RANK for number, _, _ in fields(data, shape))
    if unknown or max(sizes, default=0) >= 2**63:
        raise ValueError("its shape is not fully known")
    return sizes


def serialized_layout(payloads: Iterable[bytes]) -> tuple[str, Shape] | None:
    """The type's name and the shape that all the payloads share, with None where sizes differ.

    The result is None unless `serialize_tensor` could have written each, with one type and rank.
    """
    layouts = set()
    with suppress(ValueError):
        for payload in payloads:
            # serialize_tensor starts with the dtype and the shape, which rules most else out.
            if payload[:1] != b"\x08" or payload[2:3] != b"\x12":
                return None
            proto = TensorProto.parse(payload)
            if not proto.is_whole:
                return None
            layouts.add((proto.type_name, proto.shape))
        if len({(name, len(shape)) for name, shape in layouts}) == 1:
            names, shapes = zip(*layouts, strict=True)
            axes = zip(*shapes, strict=True)
            return names[0], tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in axes)
    return None
