"""Declared shapes, in which None is a size that varies, and the column that each calls for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels.arrays import Array, offsets_of
from .columns import Varying, objects
from .dtypes import DType

Shape = tuple[int | None, ...]


@dataclass(frozen=True, eq=False)
class Uneven:
    """An item of an object column: an array whose shape may vary past its first axis.

    A sample holds it as a tensor. A batch is a list of those, or with `pad` one padded tensor.
    """

    array: Array
    pad: Any = None


def fits(found: tuple[int, ...], shape: Shape) -> bool:
    if len(found) != len(shape):
        return False
    return all(size in (None, real) for size, real in zip(shape, found, strict=True))


def wildcards(shape: Shape) -> list[int]:
    """The shape as `reshape` takes it."""
    return [-1 if size is None else size for size in shape]


def smallest(shape: Shape) -> tuple[int, ...]:
    return tuple(size or 0 for size in shape)


def column_of(
    arrays: Sequence[Array], shape: Shape, element: DType, pad: Any = None
) -> Array | Varying:
    """Stacked if `shape` is fixed, end to end if only its first axis varies, else left apart."""
    if None in shape[1:]:
        return objects(Uneven(array, pad) for array in arrays)
    if None not in shape:
        return np.stack(arrays) if arrays else np.empty((0, *smallest(shape)), element)
    values = np.concatenate(arrays) if arrays else np.empty(smallest(shape), element)
    return Varying(values, offsets_of(np.array([len(array) for array in arrays], np.int64)), pad)
