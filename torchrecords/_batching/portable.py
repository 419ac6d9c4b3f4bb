"""Rows whose work is done, in a form that a worker can send to the process that joins them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._schemas.columns import objects
from .._views.keys import Keys
from .._views.protocol import View
from .._views.rows import Columns, Pending, Rows
from .rows import decoded, each_sample, one_column
from .steps import Apply, SampleStep


class Portable(NamedTuple):
    column: Any  # Of whole samples, if `are_samples`.
    are_samples: bool


def portable(rows: Rows) -> Portable:
    """Decodes the images and runs the maps."""
    rows = decoded(rows)
    if (column := one_column(rows)) is not None:
        return Portable(column, False)
    return Portable(objects(each_sample(rows)), True)


def rows_from(done: Portable, view: View, keys: Keys) -> Rows:
    """Rows that make the batch which the original ones would have."""
    rows = Columns(done.column, view, keys)
    return Pending(rows, _Done(), keys) if done.are_samples else rows


@dataclass(frozen=True)
class _Done(SampleStep):
    def run(self, rows: Pending) -> Iterator[Any]:
        assert isinstance(rows.inner, Columns)
        return iter(rows.inner.column.tolist())

    def prepared(self, rows: Pending) -> Apply:
        return lambda sample, row: sample
