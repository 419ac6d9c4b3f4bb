"""Rows whose work is done, in a form that a worker can send to the process that joins them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._schemas.columns import objects
from .._views.keys import Keys
from .._views.protocol import View
from .._views.rows import Columns, Pending, Rows
from .layout import Layout
from .rows import (
    LEFT_OUT,
    EmptyBatchError,
    bucket_of,
    declared_layout,
    decoded,
    each_sample,
    has_buckets,
    one_column,
    samples_of,
)
from .steps import Apply, SampleStep


class Portable(NamedTuple):
    column: Any
    layout: Layout | None  # If the column holds whole samples.


def portable(rows: Rows, for_collate_fn: bool = False) -> Portable:
    """Decodes the images and runs the maps. A collate_fn needs a bucket's records unpadded."""
    rows = decoded(rows)
    if has_buckets(rows):
        buckets = (rows.between(row, row + 1) for row in range(len(rows)))
        return Portable(objects(_bucket(own, for_collate_fn) for own in buckets), {})
    if (column := one_column(rows)) is not None:
        return Portable(column, None)
    return Portable(objects(each_sample(rows)), declared_layout(rows))


def _bucket(rows: Rows, as_records: bool) -> Any:
    try:
        return bucket_of(rows, list) if as_records else samples_of(rows)[0]
    except EmptyBatchError:  # The process that joins the rows knows whether that is an error.
        return LEFT_OUT


def rows_from(done: Portable, view: View, keys: Keys) -> Rows:
    """Rows that make the batch which the original ones would have."""
    rows = Columns(done.column, view, keys)
    return rows if done.layout is None else Pending(rows, _Done(done.layout), keys)


@dataclass(frozen=True)
class _Done(SampleStep):
    layout: Layout

    def layout_after(self, layout: Layout) -> Layout:
        return self.layout

    def run(self, rows: Pending) -> Iterator[Any]:
        assert isinstance(rows.inner, Columns)
        yield from rows.inner.column

    def prepared(self, rows: Pending) -> Apply:
        return lambda sample, row: sample
