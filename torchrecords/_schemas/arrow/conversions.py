"""The ways in which an Arrow array becomes a column.

The problem of each RowError goes on from the column's name.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ..._containers.parquet.types import Lists
from ..._errors import RowError
from ..._kernels.arrays import Array
from ..columns import Column, Varying
from ..decoder import Path
from ..explain import MissingError
from ..spec import Layout
from .arrays import first_null, items_of, numbers_in, python_values
from .declared import declared_column


class Conversion(ABC):
    @abstractmethod
    def __call__(self, array: pa.Array) -> Column: ...

    @abstractmethod
    def recipe(self) -> str:
        """The same text where the same stored values give the same column."""

    def lengths_recipe(self) -> str:
        return self.recipe()

    def strictly_at(self, path: Path) -> "Conversion":
        """That of a field in it, which raises where its layout does not hold a value."""
        return self

    def default_bytes(self) -> int:
        return 0


class PythonValues(Conversion):
    def __call__(self, array: pa.Array) -> Column:
        return python_values(array)

    def recipe(self) -> str:
        return "as Python values"


@dataclass(frozen=True)
class Declared(Conversion):
    layout: Layout

    def __call__(self, array: pa.Array) -> Column:
        return declared_column(array, self.layout)

    def recipe(self) -> str:
        layout, feature = self.layout, self.layout.feature
        fill = None if layout.fill is None else layout.fill.tolist()
        dtype = feature.dtype.__name__ if layout.is_text else layout.element
        return f"{dtype} {(layout.shape, feature.raw, feature.serialized, fill)!a}"

    def lengths_recipe(self) -> str:
        layout = self.layout
        has_no_default = layout.fill is None or not layout.fill.size
        if layout.shape == (None,) and has_no_default and not layout.is_packed:
            return "list"
        return self.recipe()

    def default_bytes(self) -> int:
        return 0 if self.layout.fill is None else self.layout.fill.nbytes


@dataclass(frozen=True)
class Tensors(Conversion):
    """Numbers, in lists or not, in which no null was found when the files were opened.

    Not every row was looked at then. Rows with a null among them are given as Python values.
    """

    alike: Declared | None  # What a Feature would do, if one fits.
    reshapes: bool = False  # Whether only `alike` knows the shape.
    is_strict: bool = False

    def __call__(self, array: pa.Array) -> Column:
        if (row := first_null(array)) is not None:
            if self.is_strict:
                raise MissingError(row, "")
            return python_values(array)
        return self.alike(array) if self.alike and self.reshapes else _as_stored(array)

    def recipe(self) -> str:
        return self.alike.recipe() if self.alike else "as stored"

    def lengths_recipe(self) -> str:
        return self.alike.lengths_recipe() if self.alike else "as stored"

    def strictly_at(self, path: Path) -> Conversion:
        return replace(self, is_strict=True)


def _as_stored(array: pa.Array) -> Array | Varying:
    if not isinstance(array.type, Lists):
        return numbers_in(array)
    items, offsets = items_of(array)
    values = _as_stored(items)
    if isinstance(array.type, pa.FixedSizeListType) and isinstance(values, np.ndarray):
        return values.reshape(len(array), array.type.list_size, *values.shape[1:])
    return Varying(values, offsets)


@dataclass(frozen=True)
class Fields(Conversion):
    """A struct as a dict of columns. As with `Tensors`, no null was found in it."""

    fields: dict[str, Conversion]

    def __call__(self, array: pa.Array) -> Column:
        if array.null_count:
            return python_values(array)
        columns = {}
        for name, conversion in self.fields.items():
            try:
                columns[name] = conversion(array.field(name))
            except RowError as error:
                problem = f"has a field {name!r} that {error.problem}"
                raise RowError(error.row, problem, error.kind) from None
        return columns

    def recipe(self) -> str:
        return f"{ {name: conversion.recipe() for name, conversion in self.fields.items()}!a}"

    def strictly_at(self, path: Path) -> Conversion:
        if path:
            return self.fields[path[0]].strictly_at(path[1:])
        return Fields({name: inner.strictly_at(()) for name, inner in self.fields.items()})


@dataclass(frozen=True)
class FolderNumbers(Conversion):
    """The value of a key=value folder, which is text, as a number."""

    type: pa.DataType
    then: Conversion

    def __call__(self, array: pa.Array) -> Column:
        try:
            numbers = array.cast(self.type)
        except pa.ArrowInvalid:
            row = next(row for row in range(len(array)) if not self._parses(array[row]))
            problem = (
                f"is {array[row].as_py()!r} in the folder's name. Give its Feature the dtype str."
            )
            raise RowError(row, problem) from None
        return self.then(numbers)

    def _parses(self, text: pa.Scalar) -> bool:
        try:
            text.cast(self.type)
        except pa.ArrowInvalid:
            return False
        return True

    def recipe(self) -> str:
        return self.then.recipe()
