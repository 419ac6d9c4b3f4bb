"""Rows to samples or to a batch: the one way to collate. This is where the user's code runs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import Any

import numpy as np
import torch

from .._errors import RowError
from .._schemas.columns import has_deferred, interleave, resolved
from .._timing import COLLATING, DECODING, stage
from .._views.rows import Batches, Bucket, Columns, Joined, Pending, Rows, are_alike
from .buckets import padded_columns, padded_samples
from .by_keys import carried_layout, collate_by_keys
from .layout import Batching, Layout, layout_of
from .samples import Sample, to_samples
from .tensors import is_plain, to_batch

Collate = Callable[[list[Any]], Any]


class _Mark(Enum):
    LEFT_OUT = auto()


LEFT_OUT = _Mark.LEFT_OUT  # In place of a sample for which a map returned None.


class EmptyBatchError(ValueError):
    """A map left every sample of a batch out."""


def decoded(rows: Any) -> Any:
    """The rows with nothing left deferred. This runs none of the user's code."""
    if type(rows) is Columns and not rows.view.defers:
        return rows
    if isinstance(rows, Pending):
        return Pending(decoded(rows.inner), rows.step, rows.keys)
    if isinstance(rows, Joined):
        return Joined(list(map(decoded, rows.parts)), rows.places)
    if isinstance(rows, Batches):
        return Batches([replace(own, records=decoded(own.records)) for own in rows.buckets])
    try:
        with stage(DECODING if has_deferred(rows.column) else COLLATING):
            return Columns(resolved(rows.column), rows.view, rows.keys)
    except RowError as error:
        raise rows.located(error) from None


def declared_layout(rows: Rows) -> Layout:
    """For rows that are decoded."""
    if isinstance(rows, Columns):
        pads = rows.view.pads.items()
        cut = {name: Batching(True, pad, stacks_if_even=True) for name, pad in pads}
        return cut | layout_of(rows.column)
    if isinstance(rows, Pending):
        layout: Layout = rows.step.layout_after(declared_layout(rows.inner))
        return layout
    parts = rows.parts if isinstance(rows, Joined) else ()
    return {name: how for part in parts for name, how in declared_layout(part).items()}


def each_sample(rows: Rows) -> Iterable[Any]:
    """One for each of some decoded rows, LEFT_OUT included. Maps run as they are taken."""
    if isinstance(rows, Columns):
        return to_samples(rows.column, len(rows), declared_layout(rows) if rows.view.pads else None)
    if isinstance(rows, Pending):
        return rows.step.run(rows)
    if isinstance(rows, Batches):
        return map(_padded, rows.buckets)
    assert isinstance(rows, Joined)
    return _interleaved(rows)


def samples_of(rows: Rows) -> list[Any]:
    """The samples of one batch."""
    rows = decoded(rows)
    return list(each_sample(rows)) if type(rows) is Columns else _kept(rows)[1]


def batch_of(rows: Rows, collate_fn: Collate | None = None) -> Any:
    if collate_fn is not None:
        return collate_fn(samples_of(rows))
    if type(rows) is not Columns and has_buckets(rows):  # They make no larger batch.
        return samples_of(rows)
    rows = decoded(rows)
    if (column := one_column(rows)) is not None:
        try:
            return to_batch(column)
        except RowError as error:
            raise rows.located(error) from None
    numbers, samples = _kept(rows)
    try:
        # A named tuple carries no layout.
        is_named = bool(samples) and hasattr(samples[0], "_fields")
        layout = declared_layout(rows) if is_named else carried_layout(samples)
        return collate_by_keys(samples, layout) if samples else []
    except RowError as error:
        raise rows.located(error.at(numbers[error.row])) from None


def bucket_of(rows: Rows, collate_fn: Collate) -> Any:
    """What `collate_fn` makes of the records of the one bucket in the rows."""
    if not has_buckets(rows):  # A worker has sent them as one sample.
        return collate_fn(samples_of(rows)[0])
    return collate_fn(samples_of(_records_of_bucket(rows)))


def batches_of(rows: Rows, size: int) -> Iterator[Any]:
    """The rows as batches of `size`. Plain numbers take a short way, as they are the fastest."""
    column, count = rows.column if type(rows) is Columns else None, len(rows)
    done = 0
    if type(column) is dict and column and all(map(is_plain, column.values())):
        done = count - count % size
        stacks = (own[:done].reshape(done // size, size, *own.shape[1:]) for own in column.values())
        for arrays in zip(*stacks, strict=True):
            yield dict(zip(column, map(torch.from_numpy, arrays), strict=True))
    for at in range(done, count, size):
        yield batch_of(rows.between(at, min(at + size, count)))


def one_column(rows: Rows) -> Any:
    """The rows as one column, or None if they can only be had as samples."""
    if isinstance(rows, Columns):
        return rows.column
    if not isinstance(rows, Joined):
        return None
    columns = list(map(one_column, rows.parts))
    if not columns or any(column is None for column in columns) or not are_alike(columns):
        return None
    return interleave(columns, rows.places)


def _interleaved(rows: Joined) -> Iterator[Any]:
    """Plain dicts become Samples, for which `default_collate` checks that all have every key."""
    owners = np.empty(len(rows), np.int64)
    for number, places in enumerate(rows.places):
        owners[places] = number
    parts = [iter(each_sample(part)) for part in rows.parts]
    for owner in owners.tolist():
        sample = next(parts[owner])
        yield Sample(sample) if type(sample) is dict else sample


def _kept(rows: Rows) -> tuple[list[int], list[Any]]:
    """The samples of decoded rows that no map left out, and the row of each."""
    samples = list(each_sample(rows))
    numbers = [row for row, sample in enumerate(samples) if sample is not LEFT_OUT]
    if samples and not numbers:
        what = "this sample" if len(rows) == 1 else f"all {len(rows)} samples of this batch"
        problem = (
            f"map returned None for {what}, so this step would be missing on one rank. Leave such "
            "records out beforehand, with select."
        )
        raise rows.located(RowError(0, problem, EmptyBatchError))
    return numbers, [samples[row] for row in numbers]


def _padded(bucket: Bucket) -> Any:
    rows = bucket.records
    numbers = list(range(len(rows)))
    try:
        if (column := one_column(rows)) is not None:
            return padded_columns(column, bucket)
        numbers, samples = _kept(rows)
        return padded_samples(samples, np.array(numbers), bucket)
    except RowError as error:
        raise rows.located(error.at(numbers[error.row])) from None


def has_buckets(rows: Rows) -> bool:
    if isinstance(rows, Pending):
        return has_buckets(rows.inner)
    return isinstance(rows, Batches) or (
        isinstance(rows, Joined) and any(map(has_buckets, rows.parts))
    )


def _records_of_bucket(rows: Rows) -> Rows:
    """A step above a bucket can only be a mixture's label, which each record then gets."""
    if isinstance(rows, Pending):
        records = _records_of_bucket(rows.inner)
        return Pending(records, rows.step, rows.keys[np.zeros(len(records), np.int64)])
    if isinstance(rows, Joined):
        (part,) = filter(len, rows.parts)
        return _records_of_bucket(part)
    return rows.buckets[0].records if isinstance(rows, Batches) else rows
