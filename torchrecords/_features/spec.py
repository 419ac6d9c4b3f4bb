"""Feature: what to read from a record, and as what."""

import math
from typing import Any

import numpy as np

from .._arguments import integer
from .._errors import RowError
from .._kernels.arrays import Array
from .._kernels.examples import BYTES_LIST
from .columns import objects
from .dtypes import cast, element_type, stored_kind


class _Required:
    def __repr__(self) -> str:
        return "<required>"

    def __reduce__(self) -> str:
        return "_REQUIRED"


_REQUIRED: Any = _Required()


class Feature:
    """One feature of an Example, or one step of a SequenceExample's feature list.

    dtype:   a torch or NumPy dtype, `bytes` or `str`.
    shape:   a leading None means variable length: a batch is then a Ragged, or padded with `pad`.
    default: for records that lack the feature. It is reshaped to `shape`, never broadcast.
    raw:     read stored bytes as the memory of an array of `dtype`.
    key:     the stored name, where it differs from the name in the `features` dict.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        dtype: Any,
        shape: int | tuple[int | None, ...] | list[int | None] = (),
        *,
        default: Any = _REQUIRED,
        pad: Any = None,
        raw: bool = False,
        key: str | None = None,
    ) -> None:
        self.dtype, self.default, self.pad, self.raw, self.key = dtype, default, pad, raw, key
        self.shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        self._varies = self.shape[:1] == (None,)
        rest = self.shape[self._varies :]
        if None in rest or -1 in rest:
            raise ValueError(f"Only the first axis of a shape may vary, as None; got {shape!r}.")
        # One row: the whole value if its shape is fixed, else one item along the first axis.
        self._row_shape = tuple(integer("A size in shape", n, int(self._varies)) for n in rest)
        self._row_size = math.prod(self._row_shape)
        self._is_text = dtype is bytes or dtype is str
        self._element = np.dtype(object) if self._is_text else element_type(dtype)
        self._kind = BYTES_LIST if raw or self._is_text else stored_kind(self._element)
        if raw and self._is_text:
            raise ValueError("raw=True reads bytes as numbers, so it needs a numeric dtype.")
        if self._element.kind == "c" and not raw:
            raise ValueError(
                "An Example has no complex values. Pass raw=True to read them as bytes."
            )
        if key is not None and not isinstance(key, str):
            raise TypeError(f"key must be a str, got {key!r}.")
        self._fill = None if default is _REQUIRED else self._checked_default()
        if pad is not None and len(self._flatten("pad", pad)) != 1:
            raise ValueError(f"pad must be one value, got {pad!r}.")

    def _checked_default(self) -> Array:
        fill = self._flatten("default", self.default)
        if len(fill) % self._row_size if self._varies else len(fill) != self._row_size:
            raise ValueError(
                f"default has {len(fill)} values, which do not fill shape {self.shape}. Give one "
                "for each element."
            )
        return fill

    def _flatten(self, name: str, value: Any) -> Array:
        value = value.tolist() if hasattr(value, "tolist") else value
        flat = np.array(value, object if self._is_text else None).ravel()
        if self._is_text and all(isinstance(item, self.dtype) for item in flat):
            return objects(flat)
        if self._is_text or flat.dtype.kind not in "biufc":
            raise TypeError(f"{name} must hold values of {_spell(self.dtype)}, got {value!r}.")
        try:
            return cast(flat, self._element)
        except RowError as error:
            raise ValueError(f"{name}: {error.problem}.") from None

    def _essence(self) -> tuple[object, ...]:
        fill = None if self._fill is None else repr(self._fill.tolist())
        dtype = self.dtype if self._is_text else self._element
        return str(dtype), self.shape, fill, repr(self.pad), self.raw, self.key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Feature) and self._essence() == other._essence()

    def __hash__(self) -> int:
        return hash(self._essence())

    def __repr__(self) -> str:
        parts = [_spell(self.dtype), *[repr(self.shape)] * bool(self.shape)]
        for name, unset in (("default", _REQUIRED), ("pad", None), ("raw", False), ("key", None)):
            if getattr(self, name) is not unset:
                parts.append(f"{name}={getattr(self, name)!r}")
        return f"Feature({', '.join(parts)})"


def _spell(dtype: Any) -> str:
    if not isinstance(dtype, type):
        return repr(dtype)
    return f"np.{dtype.__name__}" if issubclass(dtype, np.generic) else dtype.__name__
