"""Making one kind of column of a feature's pieces, which a map or several datasets gave."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from .._schemas.columns import Varying, is_numeric, objects
from .._schemas.decoder import Path
from .._schemas.dtypes import DType, has_tensor_type
from .._schemas.paths import as_varying, leaves, nested
from .._schemas.shapes import Uneven


def is_uneven(column: Any) -> bool:
    is_objects = isinstance(column, np.ndarray) and column.dtype.hasobject and column.size
    return bool(is_objects) and isinstance(column.flat[0], Uneven)


def reconciled(pieces: Sequence[Any]) -> Sequence[Any]:
    """Pieces of one feature, made alike where their values happened to decide their form.

    That is so after a map, where lists may be empty or equally long, or floats whole numbers.
    """
    arrays = [_numbers_in(piece) for piece in pieces]
    if any(map(is_uneven, pieces)) or (_is_padded(pieces) and len(_row_shapes(pieces)) > 1):
        is_possible = all(is_uneven(piece) or _is_flat(piece) for piece in pieces)
        return [_as_uneven(piece) for piece in pieces] if is_possible else pieces
    if any(array is None for array in arrays):  # Where some values are None, all stay Python's.
        are_flat = all(isinstance(piece, np.ndarray) and piece.ndim == 1 for piece in pieces)
        has_none = are_flat and any(item is None for piece in pieces for item in piece)
        return [piece.astype(object) for piece in pieces] if has_none else pieces
    if len({array.shape[1:] for array in arrays}) > 1 or any(map(_is_flat, pieces)):
        pieces = [as_varying(piece) or piece for piece in pieces]
        arrays = [_numbers_in(piece) for piece in pieces]
    filled = [array for array in arrays if len(array)] or arrays[:1]
    dtype = widest({array.dtype for array in filled})
    if dtype is None:
        return pieces
    blank = np.empty((0, *filled[0].shape[1:]), dtype)
    arrays = [array.astype(dtype, copy=False) if len(array) else blank for array in arrays]
    return [_with_numbers(piece, array) for piece, array in zip(pieces, arrays, strict=True)]


def with_declared_pad(pieces: Sequence[Any]) -> Sequence[Any]:
    """Sequences that declare no pad take the others'. Some formats cannot declare one."""
    if not all(isinstance(piece, Varying) for piece in pieces):
        return pieces
    pad = next((piece.pad for piece in pieces if piece.pad is not None), None)
    return [replace(piece, pad=pad) if piece.pad is None else piece for piece in pieces]


def widest(dtypes: set[DType]) -> DType | None:
    """The type that holds the values of all these, if there is one."""
    if len(dtypes) == 1:
        return next(iter(dtypes))
    return np.result_type(*dtypes) if all(map(has_tensor_type, dtypes)) else None


def dtypes_of(column: Any) -> dict[Path, DType]:
    arrays = ((path, _numbers_in(leaf)) for path, leaf in leaves(column))
    return {path: array.dtype for path, array in arrays if array is not None}


def with_dtypes(column: Any, dtypes: dict[Path, DType]) -> Any:
    def converted(path: Path, leaf: Any) -> Any:
        if path not in dtypes or (array := _numbers_in(leaf)) is None:
            return leaf
        return _with_numbers(leaf, array.astype(dtypes[path], copy=False))

    if not isinstance(column, dict):
        return converted((), column)
    return nested((path, converted(path, leaf)) for path, leaf in leaves(column))


def _numbers_in(column: Any) -> Any:
    while isinstance(column, Varying):
        column = column.values
    return column if is_numeric(column) else None


def _with_numbers(column: Any, numbers: Any) -> Any:
    if not isinstance(column, Varying):
        return numbers
    return Varying(_with_numbers(column.values, numbers), column.offsets, column.pad)


def _is_flat(column: Any) -> bool:
    return isinstance(column, Varying) and is_numeric(column.values)


def _is_padded(pieces: Sequence[Any]) -> bool:
    return all(_is_flat(piece) and piece.pad is not None for piece in pieces)


def _row_shapes(pieces: Sequence[Any]) -> set[tuple[int, ...]]:
    return {piece.values.shape[1:] for piece in pieces if len(piece.values)}


def _as_uneven(column: Any) -> Any:
    if not isinstance(column, Varying):
        return column
    values, ranges = np.asarray(column.values), pairwise(column.offsets.tolist())
    return objects(Uneven(values[start:stop], column.pad) for start, stop in ranges)
