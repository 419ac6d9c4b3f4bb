"""One value for each sample, such as its label or its length, without reading the sample."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels.arrays import Array, Ints
from .columns import Column, Varying, between, is_numeric, resolved, take
from .dtypes import BFLOAT16
from .paths import as_varying, find, lengths_of, name_of


@dataclass(frozen=True)
class Query:
    name: str
    lengths: bool = False
    steps: bool = False  # For each row of the value, so that the answer is a Varying.
    to_cut: bool = False  # Of the value in a sample, where spans would answer for the step itself.

    def answer(self, tree: Column) -> Array | Varying:
        path, column = find(tree, self.name)
        if name_of(path) != self.name and not (self.lengths and as_varying(column) is not None):
            raise ValueError(f"{self.name!r} is a dict. Name a value in it, as {name_of(path)!r}.")
        if not self.steps:
            return self._of_each(column)
        varying = as_varying(column)
        assert varying is not None  # Spans ask only for what they can cut.
        return Varying(self._of_each(varying.values), varying.offsets)

    def _of_each(self, column: Column) -> Array | Varying:
        return lengths_of(column) if self.lengths else self._values(resolved(column))

    def _values(self, column: Any) -> Array | Varying:
        if isinstance(column, Varying):
            return Varying(self._values(column.values), column.offsets)
        if not isinstance(column, np.ndarray):
            raise self.not_a_column()
        if is_numeric(column):
            return as_numbers(column)
        if set(map(type, column.flat)) not in ({str}, {bytes}, set()):
            raise self.not_a_column()
        return column

    def not_a_column(self) -> ValueError:
        return ValueError(
            f"Feature {self.name!r} makes no column, which holds numbers, text or bytes, or lists "
            "of those. Give missing values a default=, pass lengths=True for its lengths, or map "
            "it to a number first."
        )


def as_numbers(values: Array) -> Array:
    """With bfloat16, which NumPy lacks, as float32."""
    if values.dtype == BFLOAT16:
        return (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return values


class Lookup(ABC):
    """The answers to a query. Lengths may come in any type of integer."""

    @abstractmethod
    def take(self, numbers: Ints) -> Any: ...

    def between(self, start: int, stop: int) -> Any:
        return self.take(np.arange(start, stop))

    def renew(self, numbers: Ints) -> None:  # noqa: B027 (most lookups keep nothing)
        """These samples turned out to differ. Make sure that the next lookup of them is right."""


@dataclass(frozen=True)
class InMemory(Lookup):
    column: Array | Varying

    def take(self, numbers: Ints) -> Any:
        return take(self.column, numbers)

    def between(self, start: int, stop: int) -> Any:
        return between(self.column, start, stop)
