"""Rows to samples or to a batch. This is where the user's code runs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from itertools import repeat
from typing import Any

import numpy as np
import torch

from .._errors import RowError
from .._schemas.columns import interleave, resolved
from .._views.rows import Batches, Columns, Joined, Pending, Rows, are_alike
from .collate import collate_samples
from .light import light_rows
from .tensors import Layout, Sample, is_plain, layout_of, to_batch, to_sample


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
        return replace(rows, inner=decoded(rows.inner))
    if isinstance(rows, Joined):
        return Joined(list(map(decoded, rows.parts)), rows.places)
    if isinstance(rows, Batches):
        return Batches(list(map(decoded, rows.batches)))
    try:
        return Columns(resolved(rows.column), rows.view, rows.keys)
    except RowError as error:
        raise rows.located(error) from None


def declared_layout(rows: Rows) -> Layout:
    """For rows that are decoded."""
    if isinstance(rows, Columns):
        return layout_of(rows.column)
    if isinstance(rows, Pending):
        pads: Layout = rows.step.layout
        return declared_layout(rows.inner) | pads
    parts = rows.parts if isinstance(rows, Joined) else ()
    return {name: how for part in parts for name, how in declared_layout(part).items()}


def each_sample(rows: Rows, light: bool = False) -> Iterable[Any]:
    """One for each of some decoded rows, LEFT_OUT included. Light ones suit `default_collate`."""
    if isinstance(rows, Pending):
        return rows.step.run(rows)
    if isinstance(rows, Batches):
        return map(batch_of, rows.batches)
    if isinstance(rows, Joined):
        samples = [None] * len(rows)
        for part, places in zip(rows.parts, rows.places, strict=True):
            for place, sample in zip(places.tolist(), each_sample(part), strict=True):
                samples[place] = _as_mixed(sample)
        return samples
    assert isinstance(rows, Columns)
    column = rows.column
    if light and isinstance(column, dict):
        return light_rows(rows)
    if isinstance(column, np.ndarray) and column.dtype.hasobject:
        return to_batch(column)  # type: ignore[no-any-return]
    return map(to_sample, repeat(column), range(len(rows)))


def samples_of(rows: Rows, light: bool = False) -> list[Any]:
    """The samples of one batch."""
    if _has_steps(rows):
        return [sample for _, sample in _kept(rows)]
    return list(each_sample(decoded(rows), light))


def batch_of(rows: Rows, collate_fn: Callable[[list[Any]], Any] | None = None) -> Any:
    if collate_fn is not None:
        return collate_fn(samples_of(rows))
    if _are_batches(rows):  # Whole batches differ in shape, and make no larger one.
        return samples_of(rows)
    if not _has_steps(rows):
        rows = decoded(rows)
        if (column := one_column(rows)) is not None:
            try:
                return to_batch(column)
            except RowError as error:
                raise rows.located(error) from None
    if not len(rows):
        return []
    numbers, samples = zip(*_kept(rows), strict=True)
    try:
        return collate_samples(list(samples))
    except RowError as error:
        raise rows.located(error.at(numbers[error.row])) from None


def bucket_of(rows: Rows, collate_fn: Callable[[list[Any]], Any]) -> Any:
    """What `collate_fn` makes of the records of one bucket."""
    (batches,) = (part for part in _parts(rows) if isinstance(part, Batches))
    return collate_fn(samples_of(batches.batches[0]))


def batches_of(rows: Rows, size: int) -> Iterator[Any]:
    """The rows as batches of `size`. Plain numbers take a short way, as they are the fastest."""
    column, count = rows.column if type(rows) is Columns else None, len(rows)
    if type(column) is dict and all(map(is_plain, column.values())):
        for at in range(0, count, size):
            yield {key: torch.from_numpy(array[at : at + size]) for key, array in column.items()}
    else:
        for at in range(0, count, size):
            yield batch_of(rows.between(at, min(at + size, count)))


def _kept(rows: Rows) -> list[tuple[int, Any]]:
    kept = [pair for pair in enumerate(each_sample(decoded(rows))) if pair[1] is not LEFT_OUT]
    if len(rows) and not kept:
        what = "this sample" if len(rows) == 1 else f"all {len(rows)} samples of this batch"
        problem = (
            f"map returned None for {what}, so this step would be missing on one rank. Leave such "
            "records out beforehand, with select."
        )
        raise rows.located(RowError(0, problem, EmptyBatchError))
    return kept


def _parts(rows: Rows) -> Iterator[Rows]:
    yield rows
    if isinstance(rows, Pending):
        yield from _parts(rows.inner)
    elif isinstance(rows, Joined):
        for part in rows.parts:
            yield from _parts(part)


def _has_steps(rows: Rows) -> bool:
    return type(rows) is not Columns and any(isinstance(part, Pending) for part in _parts(rows))


def _are_batches(rows: Rows) -> bool:
    return type(rows) is not Columns and any(isinstance(part, Batches) for part in _parts(rows))


def one_column(rows: Rows) -> Any:
    if isinstance(rows, Columns):
        return rows.column
    if not isinstance(rows, Joined):
        return None
    columns = list(map(one_column, rows.parts))
    if not columns or any(column is None for column in columns) or not are_alike(columns):
        return None
    return interleave(columns, rows.places)


def _as_mixed(sample: Any) -> Any:
    if type(sample) is dict:
        sample = Sample(sample)
    if type(sample) is Sample:
        sample.is_mixed = True
    return sample
