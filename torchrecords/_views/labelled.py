"""A mixture's `source_key`."""

from collections.abc import Mapping

import numpy as np

from .._errors import RowError
from .._kernels.arrays import Ints
from .._schemas.lookup import Lookup, Query
from .protocol import Route, View
from .rows import Columns, Pending, Rows, Step


class Labelled(View):
    """Adds one number, the same for all, to a view's samples."""

    name = "source_key"

    def __init__(self, child: View, key: str, number: int, step: Step) -> None:
        """`step` does the same to one sample, for rows that are not columns."""
        self.children, self._key, self._number, self._step = (child,), key, number, step

    def assemble(self, route: Route, parts: list[Rows]) -> Rows:
        (rows,) = parts
        if not isinstance(rows, Columns) or not len(rows):
            return Pending(rows, self._step, route.keys)
        if problem := unfit_for_label(rows.column, self._key):
            raise rows.located(RowError(0, problem))
        labels = np.full(len(rows), self._number)
        return Columns({**rows.column, self._key: labels}, rows.view, rows.keys)

    def value_arguments(self) -> object:
        return self._key

    def column(self, query: Query) -> Lookup:
        if query.name != self._key:
            return self.children[0].column(query)
        return _Constant(1 if query.lengths else self._number)


def unfit_for_label(sample: object, key: str) -> str | None:
    if not isinstance(sample, Mapping):
        return f"source_key={key!r} needs samples that are dicts. Map this source's to dicts."
    return (
        f"the sample has a key {key!r} already. Choose another source_key."
        if key in sample
        else None
    )


class _Constant(Lookup):
    def __init__(self, value: int) -> None:
        self._value = value

    def take(self, numbers: Ints) -> Ints:
        return np.full(len(numbers), self._value)
