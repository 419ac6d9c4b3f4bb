"""Running the user's code on each sample: a transform, a map, or adding a mixture's source."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from .._containers.records import Place
from .._errors import RowError, printable
from .._kernels.arrays import Ints
from .._schemas.columns import Column
from .._schemas.paths import find, length_of
from .._views.labelled import unfit_for_label
from .._views.protocol import Keys
from .._views.rows import Columns, Pending, under
from .collate import as_result, batching_of
from .columns import columns_of
from .rows import LEFT_OUT, declared_layout, decoded, each_sample
from .tensors import Layout, Sample

_Apply = Callable[[Any, int], Any]  # From a sample and its row to the result.


@dataclass(frozen=True)
class _Step(ABC):
    layout: Layout = field(default_factory=dict, kw_only=True)

    def run(self, rows: Pending) -> Iterator[Any]:
        # Decoding a picture empties the caches, which makes our own work between two calls many
        # times dearer. So as much of it as can be is done for all the rows first.
        apply, samples = self._prepared(rows), each_sample(rows.inner)
        for row, sample in enumerate(list(samples) if type(rows.inner) is Columns else samples):
            if sample is LEFT_OUT:
                yield sample
                continue
            try:
                result = apply(sample, row)
            except RowError as error:
                raise rows.located(error) from None
            except Exception as error:
                _add_place(error, rows.locate(row))
                raise
            yield result

    @abstractmethod
    def _prepared(self, rows: Pending) -> _Apply: ...

    def columns(self, rows: Pending, names: Sequence[str], others: bool) -> Column:
        rows, samples = decoded(rows), []
        try:
            for row, sample in enumerate(self.run(rows)):
                if sample is LEFT_OUT:
                    problem = "map returned None, which has no values. Drop the record with select."
                    raise RowError(row, problem, ValueError)
                sample = _as_dicts(sample)
                samples.append(sample if others else under(sample, names))
            return columns_of(samples, declared_layout(rows), names)
        except RowError as error:
            raise rows.located(error) from None

    def lengths(self, rows: Pending, name: str) -> Ints:
        """A sample that is left out has nothing to pack or to cut."""
        samples = self.run(decoded(rows))
        lengths = (0 if s is LEFT_OUT else length_of(find(_as_dicts(s), name)[1]) for s in samples)
        return np.fromiter(lengths, np.int64, len(rows))


@dataclass(frozen=True)
class Transform(_Step):
    function: Callable[[Any], Any]

    def _prepared(self, rows: Pending) -> _Apply:
        layout = declared_layout(rows)
        return lambda sample, row: self._apply(sample, layout)

    def _apply(self, sample: Any, layout: Layout) -> Any:
        declared = {id(sample[key]): (sample[key], how) for key, how in batching_of(sample).items()}
        result = self.function(sample)
        if type(result) is dict:  # What is moved unchanged into a new dict is batched as declared.
            moved = {key: declared[id(v)][1] for key, v in result.items() if id(v) in declared}
            result = Sample.of(result, moved)
        if type(result) in (tuple, list):
            return type(result)(_with_fallback(part, layout) for part in result)
        return _with_fallback(result, layout)


def _with_fallback(result: Any, layout: Layout) -> Any:
    """A dict stays a plain one where torch's default can only fail as a map would."""
    if type(result) is dict and (layout or any(type(v) is list for v in result.values())):
        result = Sample(result)
    if type(result) is Sample:
        result.fallback = layout
    return result


@dataclass(frozen=True)
class Map(_Step):
    function: Callable[..., Any]
    seed: int | None

    def _prepared(self, rows: Pending) -> _Apply:
        layout = declared_layout(rows)
        generators = None if self.seed is None else _generators(self.seed, rows.keys)

        def apply(sample: Any, row: int) -> Any:
            result = self.function(sample, generators[row]) if generators else self.function(sample)
            return LEFT_OUT if result is None else as_result(result, layout, rows.locator(row))

        return apply


def _generators(seed: int, keys: Keys) -> list[np.random.Generator]:
    seeds = (np.random.SeedSequence(seed, spawn_key=own) for own in keys.seeding())
    return [np.random.Generator(np.random.PCG64(own)) for own in seeds]


@dataclass(frozen=True)
class Label(_Step):
    key: str
    number: int

    def _prepared(self, rows: Pending) -> _Apply:
        return self._apply

    def _apply(self, sample: Any, row: int) -> Any:
        if problem := unfit_for_label(sample, self.key):
            raise RowError(row, problem)
        labelled = sample.copy()
        labelled[self.key] = torch.tensor(self.number)
        return labelled


def _as_dicts(sample: Any) -> Any:
    if not isinstance(sample, Mapping):
        return sample
    return {key: _as_dicts(value) for key, value in sample.items()}


def _add_place(error: Exception, place: Place) -> None:
    note = f"{printable(place.path)}: record {place.record} at byte {place.offset:,}"
    if sys.version_info >= (3, 11):
        error.add_note(f"While mapping {note}.")
    elif len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (f"{error.args[0]} (while mapping {note})",)
