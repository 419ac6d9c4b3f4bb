"""Light rows: samples that cost next to nothing until somebody looks into them."""

import operator
import weakref
from collections.abc import Iterator, MutableMapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from .._containers.records import Place
from .._schemas.columns import interleave, take
from .._views.protocol import View
from .._views.rows import Columns, are_alike
from .._views.stored import Stored
from .._views.walk import build
from .tensors import Sample, to_sample

# Views whose samples were looked into after they had been collated, as some collate_fn do.
_wanted_again: "weakref.WeakSet[View]" = weakref.WeakSet()


class _Parsed:
    """What the Rows of one batch share."""

    __slots__ = ("_column", "keys", "samples", "view")

    def __init__(self, rows: Columns) -> None:
        self._column, self.view, self.keys = rows.column, rows.view, rows.keys
        self.samples: dict[int, dict[str, Any]] = {}  # Those that somebody has looked into.

    def column(self) -> Any:
        """If it was given away, its new owner may have changed it, so it is read again."""
        if (column := self._column) is None:
            _wanted_again.add(self.view)
            column = self._column = build(self.view, self.keys).columns((), others=True)
        return column

    def all_rows(self) -> Any:
        """For the caller to keep. Saving the copy pays as long as nobody asks for a row later."""
        column, view = self.column(), self.view
        is_cheap_to_read = isinstance(view, Stored) and not view.defers
        if is_cheap_to_read and view not in _wanted_again and not view.cost().wants_windows:
            self._column = None
            return column
        return take(column, np.arange(len(self.keys)))


def light_rows(rows: Columns) -> list["Row"]:
    return list(map(Row, repeat(_Parsed(rows)), range(len(rows))))


class Row(MutableMapping[str, Any]):
    """One record of a parsed batch. It becomes a sample of its own when anyone looks into it."""

    __slots__ = ("_number", "_parsed")

    def __init__(self, parsed: _Parsed, number: int) -> None:
        self._parsed = parsed
        self._number = number

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Hugging Face's Trainer removes unused keys only from what passes for a dict."""
        return dict

    def _opened(self) -> dict[str, Any]:
        parsed, number = self._parsed, self._number
        if number not in parsed.samples:
            parsed.samples[number] = to_sample(parsed.column(), number)
        return parsed.samples[number]

    def __getitem__(self, key: str) -> Any:
        return self._opened()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._opened()[key] = value

    def __delitem__(self, key: str) -> None:
        del self._opened()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._opened())

    def __len__(self) -> int:
        return len(self._opened())

    def __or__(self, other: dict[str, Any]) -> dict[str, Any]:
        merged = self.copy()
        merged.update(other)
        return merged

    def __repr__(self) -> str:
        return repr(self._opened())

    def __reduce__(self) -> tuple[Any, ...]:
        return Sample.of, (dict(self), getattr(self._opened(), "batching", {}))

    def copy(self) -> dict[str, Any]:
        return self._opened().copy()


_parsed_of, _number_of = map(operator.attrgetter, ("_parsed", "_number"))
_open = operator.methodcaller("_opened")


def opened(sample: Any) -> Any:
    return _open(sample) if type(sample) is Row else sample


def place_of(row: Row) -> Place:
    parsed = _parsed_of(row)
    return parsed.view.place(parsed.keys, _number_of(row))


def unopened_columns(samples: Sequence[Any]) -> Any:
    """The batch straight from its columns, if every sample is a Row that nobody has opened."""
    if type(samples[0]) is not Row:
        return None
    try:
        parents, numbers = list(map(_parsed_of, samples)), list(map(_number_of, samples))
    except AttributeError:
        return None
    first = parents[0]
    if parents.count(first) == len(parents) and not first.samples:
        if numbers == list(range(len(first.keys))):
            return first.all_rows()
        return take(first.column(), np.array(numbers))
    if any(number in parent.samples for parent, number in zip(parents, numbers, strict=True)):
        return None
    by_id = {id(parent): parent.column() for parent in dict.fromkeys(parents)}
    if not are_alike(list(by_id.values())):
        return None
    owners, rows = np.array(list(map(id, parents))), np.array(numbers)
    places = [np.flatnonzero(owners == owner) for owner in by_id]
    parts = [take(column, rows[at]) for column, at in zip(by_id.values(), places, strict=True)]
    return interleave(parts, places)
