"""Finding out which features some records hold, with no spec."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .._errors import RowError
from .._formats.records import Records
from .._kernels import parse_examples
from .._kernels.arrays import Ints, view_of
from .._kernels.examples import (
    ABSENT,
    BYTES_LIST,
    CONTEXT,
    FEATURE_LISTS,
    Wanted,
    entries,
    features_in,
)
from .._kernels.wire import DELIMITED, MalformedError, fields
from .._sources.source import RecordSource
from .dtypes import KIND_NAMES

Key = tuple[int, str]  # A section and a name.

_KEY_RECORDS, _MEASURED_RECORDS, _MEASURED_BYTES = 1000, 100_000, 64 << 20
_STRETCHES = 20  # Records are sampled in runs, which compressed and remote files read cheaply.
_READ_BYTES = 16 << 20


def key_bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def kinds_in(records: Records, row: int) -> dict[Key, set[int]] | None:
    """The kinds of list under each key of one record, or None if it is not an Example.

    Many other messages parse as an Example with no features, so any foreign field rules it out.
    """
    data, start = view_of(records.buffer), int(records.starts[row])
    span = start, start + int(records.sizes[row])
    try:
        found = {
            (section, key.decode(errors="surrogateescape")): {
                lists[-1][0] for lists in features_in(data, section, pieces) if lists
            }
            for (section, key), pieces in entries(data, span, {CONTEXT, FEATURE_LISTS}).items()
        }
        foreign = any(number > 2 or kind != DELIMITED for number, kind, _ in fields(data, span))
    except MalformedError:
        return None
    return None if foreign and not any(found.values()) else found


@dataclass
class Sightings:
    """What the records that were looked at hold under one key."""

    kinds: set[int] = field(default_factory=set)
    lengths: set[int] = field(default_factory=set)  # Values in a record or a step.
    steps: set[int] = field(default_factory=set)
    present: int = 0  # Records in which it has a kind, or is a feature list.
    always: bool = True  # In every record and step.

    @property
    def kind(self) -> int:
        """A key that never has a kind reads as empty whatever its type is said to be."""
        return max(self.kinds, default=BYTES_LIST)

    @property
    def type_name(self) -> str:
        return KIND_NAMES[self.kind]

    @property
    def shape(self) -> tuple[int | None, ...]:
        """Fixed where the length never varied; else one that also accepts an absent feature."""
        if not self.always or len(self.lengths) != 1 or 0 in self.lengths:
            return (None,)
        return () if self.lengths == {1} else tuple(self.lengths)


@dataclass
class Survey:
    looked_at: int = 0
    foreign: int | None = None  # The number of a record that is not an Example.
    conflict: tuple[int, Key] | None = None  # The first record that gives a key a second kind.
    keys: dict[Key, Sightings] = field(default_factory=lambda: defaultdict(Sightings))

    def section(self, section: int) -> dict[str, Sightings]:
        return {name: seen for (place, name), seen in sorted(self.keys.items()) if place == section}

    def _find_keys(self, records: Records, numbers: Ints) -> None:
        for row in range(len(records)):
            found = kinds_in(records, row)
            if found is None:
                raise RowError(row, "")
            for key, kinds in found.items():
                self._note_kinds(key, kinds, numbers[row])

    def _note_kinds(self, key: Key, kinds: set[int], number: int) -> None:
        self.keys[key].kinds |= kinds
        if len(self.keys[key].kinds) > 1 and not self.conflict:
            self.conflict = int(number), key

    def _measure(self, records: Records, numbers: Ints) -> None:
        wanted = tuple(
            Wanted(section, key_bytes(name), seen.kind)
            for (section, name), seen in self.keys.items()
        )
        parsed = parse_examples(records.buffer, records.starts, records.sizes, wanted)
        if isinstance(parsed, int):
            raise RowError(parsed, "")
        self.looked_at += len(numbers)
        for (key, seen), (_, per_row, per_record) in zip(self.keys.items(), parsed, strict=True):
            counts, steps = np.frombuffer(per_row, "<i8"), np.frombuffer(per_record, "<i8")
            seen.lengths |= set(counts[counts >= 0].tolist())
            seen.steps |= set(steps[steps >= 0].tolist())
            seen.present += int(((counts if key[0] == CONTEXT else steps) != ABSENT).sum())
            seen.always &= seen.present == self.looked_at and bool((counts >= 0).all())
            if key[0] == CONTEXT and counts.min() < ABSENT:
                self._note_kinds(key, {ABSENT - int(counts.min())}, numbers[counts.argmin()])


def survey(source: RecordSource, most: int | None = None) -> Survey:
    """Look at up to `most` records, spread from the first to the last.

    By default, keys come from a small sample, as Python has to find them, and their lengths from a
    much larger one.
    """
    fitting = max(_STRETCHES, int(_MEASURED_BYTES / max(1, source.cost.record_bytes)))
    limits = (most, most) if most else (min(_KEY_RECORDS, fitting), min(_MEASURED_RECORDS, fitting))
    result = Survey()
    for look, limit in zip((result._find_keys, result._measure), limits, strict=True):
        for numbers in _sample(source, limit):
            try:
                look(source.read(numbers), numbers)
            except RowError as error:
                return Survey(foreign=int(numbers[error.row]))
    return result


def _sample(source: RecordSource, most: int) -> Iterator[Ints]:
    count = min(most, len(source))
    runs = np.array_split(np.arange(count), max(1, min(_STRETCHES, count)))
    at_once = max(1, int(_READ_BYTES / max(1, source.cost.record_bytes)))
    for number, run in enumerate(runs):
        skipped = (len(source) - count) * number // max(1, len(runs) - 1)
        yield from (run[at : at + at_once] + skipped for at in range(0, len(run), at_once))
