"""Feature: what to read from a record, and as what."""

import math
from typing import Any

import numpy as np

from .._arguments import integer
from .._errors import RowError
from .._kernels.arrays import Array
from .._kernels.examples import BYTES_LIST
from .dtypes import cast, element_type, stored_kind
from .shapes import Shape, fits, smallest, wildcards


class _Required:
    def __repr__(self) -> str:
        return "<required>"

    def __reduce__(self) -> str:
        return "_REQUIRED"


_REQUIRED: Any = _Required()


class Feature:
    """One feature of an Example, or one step of a SequenceExample's feature list.

    dtype:      a torch or NumPy dtype, `bytes` or `str`.
    shape:      a leading None means variable length: a batch is then a Ragged, or padded with
                `pad`. A raw feature's None may be on any axis, and a serialized one may have
                several: a batch is then a list of tensors, or padded.
    default:    for records that lack the feature. It is reshaped to `shape`, never broadcast.
    raw:        read stored bytes as the memory of an array of `dtype`.
    serialized: read stored bytes as what `tf.io.serialize_tensor` wrote.
    key:        the stored name, where it differs from the name in the `features` dict.
    """

    __module__ = "torchrecords"
    serialized = False  # For Features that were pickled before there was such an option.

    def __init__(
        self,
        dtype: Any,
        shape: int | tuple[int | None, ...] | list[int | None] = (),
        *,
        default: Any = _REQUIRED,
        pad: Any = None,
        raw: bool = False,
        serialized: bool = False,
        key: str | None = None,
    ) -> None:
        self.dtype, self.default, self.pad, self.key = dtype, default, pad, key
        self.raw, self.serialized = raw, serialized
        self.shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        if key is not None and not isinstance(key, str):
            raise TypeError(f"key must be a str, got {key!r}.")
        Layout(self)  # Refuses what cannot work.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Feature) and _essence(self) == _essence(other)

    def __hash__(self) -> int:
        return hash(_essence(self))

    def __repr__(self) -> str:
        parts = [_spell(self.dtype)]
        if self.shape:
            parts.append(repr(self.shape))
        unset = {"default": _REQUIRED, "pad": None, "raw": False, "serialized": False, "key": None}
        for name, value in unset.items():
            if getattr(self, name) is not value:
                parts.append(f"{name}={getattr(self, name)!r}")
        return f"Feature({', '.join(parts)})"


def require_feature(name: object, feature: object, is_step: bool = False) -> None:
    """Checks one entry of `features`. The step of a feature list may be padded at any shape."""
    if not isinstance(name, str) or not isinstance(feature, Feature):
        raise TypeError(f"Features map names to torchrecords.Feature, got {name!r}: {feature!r}.")
    if feature.pad is not None and not is_step and None not in feature.shape:
        raise ValueError(f"{name!r} has pad= but a fixed shape. Start its shape with None.")


class Layout:
    """What follows from a Feature for decoding it."""

    def __init__(self, feature: Feature) -> None:
        self.feature, self.shape = feature, _checked_shape(feature)
        self.varies = None in self.shape
        # One row: the whole value if its shape is fixed, else one item along the axis that varies.
        self.row_shape = tuple(size for size in self.shape if size is not None)
        self.row_size = math.prod(self.row_shape)
        self.is_text = feature.dtype is bytes or feature.dtype is str
        self.element = np.dtype(object) if self.is_text else element_type(feature.dtype)
        self.is_packed = feature.raw or feature.serialized  # Many values in one stored string.
        self.kind = BYTES_LIST if self.is_packed or self.is_text else stored_kind(self.element)
        if feature.raw and feature.serialized:
            raise ValueError("raw=True and serialized=True are two formats. Pass one of them.")
        if feature.raw and self.is_text:
            raise ValueError("raw=True reads bytes as numbers, so it needs a numeric dtype.")
        if self.element.kind == "c" and not self.is_packed:
            raise ValueError(
                "An Example has no complex values. Pass raw=True to read them as bytes."
            )
        if feature.pad is not None and self._array("pad", feature.pad).size != 1:
            raise ValueError(f"pad must be one value, got {feature.pad!r}.")
        self.fill = self._fill()

    def _fill(self) -> Array | None:
        """The value of a record that lacks the feature, or None if that is an error."""
        if self.feature.default is _REQUIRED:
            return np.empty(smallest(self.shape), self.element) if self.varies else None
        fill = self._array("default", self.feature.default)
        if fits(fill.shape, self.shape):
            return fill
        try:
            return fill.reshape(wildcards(self.shape))
        except ValueError:
            raise ValueError(
                f"default has {fill.size} values, which do not fill shape {self.shape}. Give one "
                "for each element."
            ) from None

    def _array(self, name: str, value: Any) -> Array:
        value = value.tolist() if hasattr(value, "tolist") else value
        array, dtype = np.array(value, object if self.is_text else None), self.feature.dtype
        if self.is_text and all(isinstance(item, dtype) for item in array.ravel()):
            return array
        if self.is_text or array.dtype.kind not in "biufc":
            raise TypeError(f"{name} must hold values of {_spell(dtype)}, got {value!r}.")
        try:
            return cast(array.ravel(), self.element).reshape(array.shape)
        except RowError as error:
            raise ValueError(f"{name}: {error.problem}.") from None


def _checked_shape(feature: Feature) -> Shape:
    shape = feature.shape
    if -1 in shape:
        raise ValueError(f"Write a size that varies as None; got {shape!r}.")
    if feature.raw and shape.count(None) > 1:
        raise ValueError(f"Raw bytes can tell the size of only one axis; got {shape!r}.")
    if None in shape[1:] and not (feature.raw or feature.serialized):
        raise ValueError(
            f"Only the first axis of a shape may vary, as None; got {shape!r}. Other axes may with "
            "raw=True or serialized=True."
        )
    least = 1 if None in shape and not feature.serialized else 0
    return tuple(n if n is None else integer("A size in shape", n, least) for n in shape)


def _essence(feature: Feature) -> tuple[object, ...]:
    layout = Layout(feature)
    fill = None if feature.default is _REQUIRED or layout.fill is None else layout.fill.tolist()
    dtype = feature.dtype if layout.is_text else layout.element
    options = repr(fill), repr(feature.pad), feature.raw, feature.serialized, feature.key
    return str(dtype), feature.shape, *options


def _spell(dtype: Any) -> str:
    if not isinstance(dtype, type):
        return repr(dtype)
    return f"np.{dtype.__name__}" if issubclass(dtype, np.generic) else dtype.__name__
