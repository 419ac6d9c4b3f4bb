"""Finding out which features some records hold, with no spec."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .._catalog.source import RecordSource
from .._containers.records import Records
from .._errors import RowError
from .._kernels import KERNELS, find_keys, parse_examples, split_bytes
from .._kernels.arrays import Ints
from .._kernels.examples import ABSENT, BYTES_LIST, CONTEXT, NO_KIND, Wanted
from .dtypes import KIND_NAMES
from .shapes import Shape
from .tensor_proto import serialized_layout

Key = tuple[int, str]  # A section and a name.

# How much to look at follows from estimates, not from a clock: every rank must find the same.
_NANOSECONDS = 1.5e9
_NS_PER_RECORD, _NS_PER_KEY = 300, 120
_NS_PER_BYTE, _NS_PER_COMPRESSED_BYTE, _NS_PER_REMOTE_BYTE = 2, 8, 20
_PYTHON_KERNELS_SLOWDOWN = 30
_STRETCHES = 20  # Records are sampled in runs, which compressed and remote files read cheaply.
_READ_BYTES, _READ_RECORDS, _COUNTS_AT_ONCE = 8 << 20, 16_384, 1 << 22


def key_bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def kinds_in(records: Records, row: int) -> dict[Key, set[int]] | None:
    """The kinds of list under each key of one record, or None if it is not an Example."""
    found = find_keys(records.buffer, records.starts[row : row + 1], records.sizes[row : row + 1])
    if isinstance(found, int):
        return None
    kinds: dict[Key, set[int]] = defaultdict(set)
    for section, key, kind in found:
        kinds[section, key.decode(errors="surrogateescape")] |= {kind} - {NO_KIND}
    return dict(kinds)


@dataclass
class Sightings:
    """What the records that were looked at hold under one key."""

    kinds: set[int] = field(default_factory=set)
    # The fewest and most values in a record or step.
    lengths: set[int] = field(default_factory=set)
    steps: set[int] = field(default_factory=set)  # Likewise.
    present: int = 0  # Records in which it has a kind, or is a feature list.
    gaps: bool = False  # Whether a step had no kind.
    # The type and shape of its values while all are serialized tensors; else None.
    tensors: set[tuple[str, Shape]] | None = field(default_factory=set)

    @property
    def kind(self) -> int:
        """A key that never has a kind reads as empty whatever its type is said to be."""
        return max(self.kinds, default=BYTES_LIST)

    @property
    def type_names(self) -> list[str]:
        return sorted(KIND_NAMES[kind] for kind in self.kinds)

    def note_tensors(self, records: Records, values: Ints) -> None:
        """`values` has a start and a size in the records' buffer for each value."""
        if self.tensors is None or not len(values):
            return
        starts, sizes = values.reshape(-1, 2).T.copy()
        layout = None
        if sizes.min() >= 4 and (records.buffer[starts + 2] == 0x12).all():
            # A dtype, then a shape whose size is the fourth byte. One value speaks for each such.
            headers = split_bytes(
                records.buffer, starts, np.minimum(sizes, records.buffer[starts + 3] + np.int64(4))
            )
            rows = np.array([*dict(zip(headers, range(len(headers)), strict=True)).values()])
            layout = serialized_layout(split_bytes(records.buffer, starts[rows], sizes[rows]))
        self.tensors = self.tensors | {layout} if layout else None


@dataclass
class Survey:
    total: int = 0  # Records, whether looked at or not.
    looked_at: int = 0
    foreign: int | None = None  # The number of a record that is not an Example.
    conflict: tuple[int, Key] | None = None  # The first record that gives a key a second kind.
    keys: dict[Key, Sightings] = field(default_factory=lambda: defaultdict(Sightings))

    def section(self, section: int) -> dict[str, Sightings]:
        return {name: seen for (place, name), seen in sorted(self.keys.items()) if place == section}

    def look_at(self, records: Records, numbers: Ints) -> None:
        """A record that is no Example raises RowError."""
        keys = self._find_keys(records, numbers)
        self.looked_at += len(records)
        at_once = max(1, _COUNTS_AT_ONCE // len(records))
        for first in range(0, len(keys), at_once):
            self._measure(records, keys[first : first + at_once])

    def _find_keys(self, records: Records, numbers: Ints) -> list[Key]:
        found = find_keys(records.buffer, records.starts, records.sizes)
        if isinstance(found, int):
            raise RowError(found, "")
        keys = {}
        for (section, name, kind), row in sorted(found.items(), key=lambda item: item[1]):
            key = section, name.decode(errors="surrogateescape")
            keys[key] = seen = self.keys[key]
            seen.kinds |= {kind} - {NO_KIND}
            if len(seen.kinds) > 1 and not self.conflict:
                self.conflict = int(numbers[row]), key
        return list(keys)

    def _measure(self, records: Records, keys: list[Key]) -> None:
        wanted = tuple(Wanted(key[0], key_bytes(key[1]), self.keys[key].kind) for key in keys)
        parsed = parse_examples(records.buffer, records.starts, records.sizes, wanted)
        if isinstance(parsed, int):
            raise RowError(parsed, "")
        for key, (values, per_row, per_record) in zip(keys, parsed, strict=True):
            seen = self.keys[key]
            counts, steps = np.frombuffer(per_row, "<i8"), np.frombuffer(per_record, "<i8")
            seen.lengths, seen.steps = _widened(seen.lengths, counts), _widened(seen.steps, steps)
            seen.present += int(((counts if key[0] == CONTEXT else steps) != ABSENT).sum())
            seen.gaps |= bool((counts < 0).any())
            if seen.kind == BYTES_LIST:
                seen.note_tensors(records, np.frombuffer(values, "<i8"))


def _widened(extremes: set[int], counts: Ints) -> set[int]:
    counts = np.append(counts[counts >= 0], list(extremes))
    return {int(counts.min()), int(counts.max())} if len(counts) else set()


def survey(source: RecordSource, most: int | None = None) -> Survey:
    """Look at up to `most` records, spread from the first to the last, in one pass.

    By default that is all of them, or as many as take about a second.
    """
    result = Survey(len(source))
    for numbers in sample_numbers(source, most or _affordable(source)):
        try:
            result.look_at(source.read(numbers), numbers)
        except RowError as error:
            return Survey(len(source), foreign=int(numbers[error.row]))
    return result


def _affordable(source: RecordSource) -> int:
    cost = source.cost
    first = source.read(np.arange(min(len(source), _at_once(source), 100)))
    keys = find_keys(first.buffer, first.starts, first.sizes)
    per_byte = _NS_PER_COMPRESSED_BYTE if cost.compressed else _NS_PER_BYTE
    if cost.remote:
        per_byte = _NS_PER_REMOTE_BYTE
    each = _NS_PER_RECORD + per_byte * cost.record_bytes
    each += _NS_PER_KEY * (0 if isinstance(keys, int) else len(keys))
    if KERNELS == "python":
        each *= _PYTHON_KERNELS_SLOWDOWN
    return max(_STRETCHES, int(_NANOSECONDS / each))


def _at_once(source: RecordSource) -> int:
    return max(1, min(_READ_RECORDS, int(_READ_BYTES / max(1, source.cost.record_bytes))))


def sample_numbers(source: RecordSource, most: int) -> Iterator[Ints]:
    """Up to `most` numbers in runs from the first record to the last, a read's worth at a time."""
    count, at_once = min(most, len(source)), _at_once(source)
    stretches = 1 if count == len(source) else min(_STRETCHES, count)
    for number in range(stretches):
        skipped = (len(source) - count) * number // max(1, stretches - 1)
        first, stop = (skipped + count * edge // stretches for edge in (number, number + 1))
        for at in range(first, stop, at_once):
            yield np.arange(at, min(at + at_once, stop))
