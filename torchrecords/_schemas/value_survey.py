"""Finding the features that fit some Python values, such as JSON's, with no spec."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from .guess import Guess

MOST_KEYS = 4096  # More are a mapping's, such as the counts of words.
WHOLE_VALUE = "value"  # The name of the feature that reads a record which is no dict.

_OBJECT, _NULL = "object", "null"
_TYPE_NAMES = {bool: "bool", int: "int64", float: "float64", str: "str", bytes: "bytes"}
_TYPE_NAMES |= {dict: _OBJECT, list: "list", type(None): _NULL}
_COMMON_TYPES = {
    frozenset({"int64", "float64"}): "float64",
    frozenset({"int64", "uint64"}): "uint64",
}
_NO_FEATURE = {_OBJECT, _NULL, "list", "huge integer"}


@dataclass
class Seen:
    """What the records hold under one key."""

    present: int = 0
    types: set[str] = field(default_factory=set)
    ranks: set[int] = field(default_factory=set)
    sizes: list[tuple[int, int]] = field(default_factory=list)  # The least and most on each axis.
    is_array: bool = False

    def note(self, value: Any) -> None:
        self.present += 1
        if isinstance(value, np.ndarray):
            self.is_array = True
            self.types.add(value.dtype.name)
            self.ranks.add(value.ndim)
            for axis, size in enumerate(value.shape):
                self._widen(axis, size, size)
            return
        items, types, rank = [value], {type(value)}, 0
        while types == {list}:
            self._widen(rank, min(map(len, items)), max(map(len, items)))
            items = list(chain.from_iterable(items))
            types, rank = set(map(type, items)), rank + 1
        if types == {int} and not -(2**63) <= min(items) <= max(items) < 2**63:
            self.types.add("uint64" if min(items) >= 0 and max(items) < 2**64 else "huge integer")
        else:
            self.types.update(_TYPE_NAMES[kind] for kind in types)
        if items:  # An empty list could have any number of axes.
            self.ranks.add(rank)

    def _widen(self, axis: int, least: int, most: int) -> None:
        if axis == len(self.sizes):
            self.sizes.append((least, most))
        self.sizes[axis] = min(least, self.sizes[axis][0]), max(most, self.sizes[axis][1])

    @property
    def length(self) -> tuple[int, int]:
        """The least and the most on the first axis, where a lone value counts as one."""
        lengths = [*chain(*self.sizes[:1]), *([1] if 0 in self.ranks else [])] or [0]
        return min(lengths), max(lengths)

    @property
    def only_leads_on(self) -> bool:
        """Whether it holds dicts or lists of them, whose keys have features of their own."""
        return self.types == {_OBJECT} and len(self.sizes) <= 1

    @property
    def type_names(self) -> str | None:
        return " or ".join(sorted(self.types)) or None

    @property
    def irregularity(self) -> str:
        """Why there is no guess."""
        return "lists of uneven shapes" if self._common_type() else f"{self.type_names} values"

    def _common_type(self) -> str | None:
        types = self.types or {"str"}  # What was always null or empty reads so with any type.
        name = min(types) if len(types) == 1 else _COMMON_TYPES.get(frozenset(types))
        return None if name in _NO_FEATURE else name

    def guess(self, always: bool) -> Guess | None:
        """The shape is fixed where it never varied; else one that also accepts a missing value."""
        if (name := self._common_type()) is None:
            return None
        if self.ranks <= {0} and not self.sizes:
            return Guess(name, () if always and self.ranks else (None,))
        shape = [least if least == most > 0 else None for least, most in self.sizes]
        if not always or 0 in self.ranks:
            shape[0] = None
        if self.ranks - {len(shape)} and len(shape) > 1:
            return None
        if None in shape[1:]:
            return Guess(name, tuple(shape), serialized=True) if self.is_array else None
        return Guess(name, tuple(shape))


@dataclass
class ValueSurvey:
    """The keys are paths such as "meta/id", in the order in which they were first seen."""

    total: int = 0  # Records, whether looked at or not.
    looked_at: int = 0
    keys: dict[str, Seen] = field(default_factory=dict)
    is_crowded: bool = False  # Whether keys past MOST_KEYS were left out.

    def look_at(self, values: list[Any]) -> None:
        self.looked_at += len(values)
        for key, value in chain.from_iterable(map(_keyed, values)):
            if key not in self.keys and len(self.keys) == MOST_KEYS:
                self.is_crowded = True
                continue
            seen = self.keys.get(key) or self.keys.setdefault(key, Seen())
            if value is not None:
                seen.note(value)

    def leaves(self) -> dict[str, Seen]:
        """The keys under which all that was seen lies, each value once."""
        return {
            key: seen
            for key, seen in self.keys.items()
            if not seen.only_leads_on and not self._is_inside_a_leaf(key)
        }

    def _is_inside_a_leaf(self, key: str) -> bool:
        """As where a key holds a dict in some records, and text in others."""
        parents = (self.keys.get(key[:at]) for at, letter in enumerate(key) if letter == "/")
        return any(seen and _OBJECT in seen.types and not seen.only_leads_on for seen in parents)

    def names(self) -> list[str]:
        """For the features of the leaves."""
        return [key if key or WHOLE_VALUE in self.keys else WHOLE_VALUE for key in self.leaves()]

    def guesses(self) -> dict[str, Guess | None]:
        """By name; None for a key that no Feature can read."""
        guesses = {}
        for name, (key, seen) in zip(self.names(), self.leaves().items(), strict=True):
            guess = seen.guess(always=seen.present == self.looked_at)
            guesses[name] = guess._replace(key=key) if guess and key != name else guess
        return guesses

    def unseen_key(self, value: Any) -> str | None:
        """A key under which a record holds something, and the survey found nothing to read."""
        for key, inner in _keyed(value):
            if inner is None or _has_keys(inner) or (type(inner) is list and not inner):
                continue
            is_new = key not in self.keys or self.keys[key].only_leads_on
            if is_new and not self._is_inside_a_leaf(key):
                return key
        return None


def _keyed(value: Any) -> Iterator[tuple[str, Any]]:
    """Each path into a record, with what a Feature of that key would find there."""
    if type(value) is not dict:
        yield "", value
    yield from _inside(value, "")


def _inside(value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if not _has_keys(value):
        return
    if type(value) is list:
        items = [item if type(item) is dict else {} for item in value]
        names = dict.fromkeys(chain.from_iterable(items))
        value = {name: [item.get(name) for item in items] for name in list(names)[: MOST_KEYS + 1]}
    for name, inner in value.items():
        yield prefix + name, inner
        if type(inner) in (dict, list):
            yield from _inside(inner, f"{prefix}{name}/")


def _has_keys(value: Any) -> bool:
    return type(value) is dict or (type(value) is list and bool(value) and type(value[0]) is dict)
