"""Work that is done on each sample: the user's map or transform, or adding a mixture's source."""

import sys
import threading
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
from .._schemas.paths import find, leaves, length_of, name_of
from .._timing import stage
from .._views.keys import Keys
from .._views.labelled import unfit_for_label
from .._views.mapped import PythonValues
from .._views.protocol import View
from .._views.rows import Pending, under
from .columns import columns_of
from .generators import global_states
from .layout import ANY_KEY, Batching, Layout
from .rows import LEFT_OUT, declared_layout, decoded, each_sample
from .samples import Sample, carrying, layout_in
from .values import Path, is_number

Apply = Callable[[Any, int], Any]  # From a sample and its row to the result.


@dataclass(frozen=True)
class SampleStep(ABC):
    """What `_views.rows.Step` asks for, given what to do with one sample."""

    pads: dict[str, Any] = field(default_factory=dict, kw_only=True)

    @abstractmethod
    def prepared(self, rows: Pending) -> Apply:
        """Decoding a picture empties the caches, which makes our own work between two calls many
        times dearer. So as much of it as can be is done here, for all the rows.
        """

    def layout_after(self, layout: Layout) -> Layout:
        return layout

    def global_states(self) -> object:
        return global_states()

    def run(self, rows: Pending) -> Iterator[Any]:
        apply = self.prepared(rows)
        for row, sample in enumerate(each_sample(rows.inner)):
            try:
                result = sample if sample is LEFT_OUT else apply(sample, row)
            except RowError as error:
                raise rows.located(error) from None
            except Exception as error:
                _add_place(error, rows.locate(row))
                raise
            yield result

    def columns(
        self, rows: Pending, names: Sequence[str], others: bool, stop: threading.Event | None = None
    ) -> Column:
        rows, samples = decoded(rows), []
        try:
            for row, sample in self._until(stop, rows):
                if sample is LEFT_OUT:
                    problem = "map returned None, which has no values. Drop the record with select."
                    raise RowError(row, problem, ValueError)
                for name in names:
                    _value(sample, name, row)
                samples.append(sample if others else under(sample, names))
            return columns_of(samples, declared_layout(rows), names)
        except RowError as error:
            raise rows.located(error) from None

    def lengths(self, rows: Pending, names: Sequence[str], stop: threading.Event) -> Ints:
        """A sample that is left out has nothing to pack or to cut."""
        lengths = np.zeros((len(rows), len(names)), np.int64)
        try:
            for row, sample in self._until(stop, decoded(rows)):
                if sample is not LEFT_OUT:
                    lengths[row] = [length_of(_value(sample, name, row)) for name in names]
        except RowError as error:
            raise rows.located(error) from None
        return lengths

    def declares_varying(self, rows: Pending, name: str) -> bool:
        how = declared_layout(decoded(rows)).get(name)
        return how is not None and how.varies and not how.stacks_if_even

    def _until(self, stop: threading.Event | None, rows: Pending) -> Iterator[tuple[int, Any]]:
        for row, sample in enumerate(self.run(rows)):
            if stop and stop.is_set():
                raise InterruptedError
            yield row, _as_dicts(sample)


@dataclass(frozen=True)
class Map(SampleStep):
    function: Callable[..., Any]
    seed: int | None = None

    def layout_after(self, layout: Layout) -> Layout:
        layout = {name: how for name, how in layout.items() if name}  # Not of the whole sample.
        if ANY_KEY in layout:  # The user's own lists of numbers make tensors.
            layout[ANY_KEY] = layout[ANY_KEY]._replace(as_list=False)
        for name, pad in self.pads.items():
            declared = layout.get(name) or Batching(True)
            layout[name] = Batching(True, pad, item=declared.item, row_shape=declared.row_shape)
        return layout

    def prepared(self, rows: Pending) -> Apply:
        layout, unseen, timed = declared_layout(rows), set(self.pads), self._timed()
        generators = None if self.seed is None else _generators(self.seed, rows.keys)

        def apply(sample: Any, row: int) -> Any:
            arguments = (sample, generators[row]) if generators else (sample,)
            with timed:
                result = self.function(*arguments)
            if result is None:
                return LEFT_OUT
            if unseen:
                _require_keys(result, unseen, row)
                unseen.clear()
            return carrying(result, layout, rows.locator(row))

        return apply

    def _timed(self) -> stage:
        function = getattr(self.function, "func", self.function)  # That of a partial.
        return stage(getattr(function, "__name__", type(function).__name__))


def _generators(seed: int, keys: Keys) -> list[np.random.Generator]:
    seeds = (np.random.SeedSequence(seed, spawn_key=own) for own in keys.seeding())
    return [np.random.Generator(np.random.PCG64(own)) for own in seeds]


def _require_keys(result: Any, padded: set[str], row: int) -> None:
    paths = [path for path, _ in _parts(result) if path]
    names = [*map(name_of, paths), *(name_of(_dict_keys(path)) for path in paths)]
    if unknown := sorted(padded.difference(names)):
        known = [name for name in dict.fromkeys(names) if name]
        found = f"Its keys are {known!r:.200}." if known else "Return a dict or a tuple."
        raise RowError(row, f"pad names {unknown}, which map did not return. {found}", ValueError)


@dataclass(frozen=True)
class Transform(Map):
    """A map that declares no padding. So a value that it replaces is stacked, if it can be."""

    def prepared(self, rows: Pending) -> Apply:
        declared, timed = declared_layout(rows), self._timed()
        replaced = {name: how._replace(stacks_if_even=True) for name, how in declared.items()}
        layouts: dict[tuple[tuple[str, str], ...], Layout] = {}

        def apply(sample: Any, row: int) -> Any:
            # The values are kept, so that no new one can take the id of one.
            given = {id(v): (v, name) for name in declared if (v := _at(sample, name)) is not None}
            with timed:
                result = self.function(sample)
            if result is None:
                return LEFT_OUT
            if type(result) not in (dict, Sample) and isinstance(result, Mapping):
                return result
            if type(result) is Sample and result.layout is layout_in(sample):
                return carrying(result, declared, rows.locator(row))
            moves = tuple(_moves(result, given)) if given else ()
            if moves not in layouts:
                layouts[moves] = replaced | {
                    new: (replaced if new.isdigit() else declared)[old] for new, old in moves
                }
            return carrying(result, layouts[moves], rows.locator(row))

        return apply


def _at(sample: Any, name: str) -> Any:
    """The value with that name in nested dicts, or None."""
    if not isinstance(sample, dict):
        return None
    if name in sample:
        return sample[name]
    return next((value for path, value in leaves(sample) if name_of(path) == name), None)


def _moves(
    result: Any, given: dict[int, tuple[Any, str]], prefix: str = ""
) -> Iterator[tuple[str, str]]:
    """The new and the old name of each declared value that the result holds unchanged."""
    if isinstance(result, dict | tuple):
        for key, value in result.items() if isinstance(result, dict) else enumerate(result):
            if id(value) in given:
                yield f"{prefix}{key}", given[id(value)][1]
            elif isinstance(value, dict | tuple):
                yield from _moves(value, given, f"{prefix}{key}/")


@dataclass(frozen=True)
class Label(SampleStep):
    key: str
    number: int

    def prepared(self, rows: Pending) -> Apply:
        return self._apply

    def _apply(self, sample: Any, row: int) -> Any:
        if problem := unfit_for_label(sample, self.key):
            raise RowError(row, problem)
        labelled = sample.copy()
        labelled[self.key] = torch.tensor(self.number)
        return labelled


@dataclass(frozen=True)
class _Undeclared(SampleStep):
    def layout_after(self, layout: Layout) -> Layout:
        return {ANY_KEY: Batching(False, as_list=True)}

    def prepared(self, rows: Pending) -> Apply:
        layout = self.layout_after({})
        return lambda sample, row: carrying(sample, layout, rows.locator(row))


def python_values(view: View) -> View:
    """For samples that declare nothing, such as JSON's. Numbers make tensors, and lists stay."""
    return PythonValues(view, _Undeclared())


def _parts(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The values that are batched as one, in nested dicts, tuples and lists of arrays."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _parts(inner, (*path, key))
        return
    if not isinstance(value, tuple):
        yield path, value
    if isinstance(value, tuple) or (isinstance(value, list) and value and not is_number(value[0])):
        for position, inner in enumerate(value):
            yield from _parts(inner, (*path, position))


def _dict_keys(path: Path) -> Path:
    return tuple(key for key in path if isinstance(key, str))


def _value(sample: Any, name: str, row: int) -> Any:
    if isinstance(sample, dict) and not isinstance(value := sample.get(name), dict | None):
        return value
    try:
        value = find(sample, name)[1]
    except ValueError as error:
        raise RowError(row, str(error), ValueError) from None
    if value is None:
        raise RowError(row, f"key {name!r} is None. Give it a value with map.", ValueError)
    return value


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
