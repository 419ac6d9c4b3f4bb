"""One record to many samples: the steps around each step of a sequence."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._arguments import integer
from .._kernels.arrays import Array, Ints, distinct, offsets_of, spread
from .._order.groups import Totals
from .._schemas.columns import Deferred, Varying, objects, stretches, take
from .._schemas.decoder import Path
from .._schemas.lookup import Lookup, Query
from .._schemas.paths import is_under, leaves, name_of, nested
from .._schemas.shapes import Uneven
from .keys import Keys
from .measured import UnevenRows, a_few, as_planned, probe
from .obstacles import require_cuttable
from .offsets import Offsets, as_array, bounds, by_name, distance, name_for_each
from .protocol import Cost, Renumbering, Route, Settings, View
from .reused import Parsed, Reused
from .rows import Columns, Rows
from .sizes import Sizes
from .walk import build

_GROUP = 64  # Records under one total. A divisor of the stretches that lengths are scanned in.
_LARGE_RECORD, _MOST_UNITS = 16 << 10, 1 << 22
_LONG_RUN = 16  # From this many offsets in a row, one copy is faster than a gather.


class Whereabouts(NamedTuple):
    """Where some samples are."""

    records: Ints  # Each once, with the first sample's first.  [records]
    lengths: Ints  # [records]
    which: Ints  # Of those records.  [samples]
    steps: Ints  # [samples]


class _Counted(NamedTuple):
    """A stretch of records."""

    totals: Ints  # The samples of each group.
    examples: Ints  # A few records that have samples.
    too_short: int


class Spans(Renumbering):
    name = "spans"
    is_one_to_one = False

    def __init__(
        self, child: View, names: Sequence[str], offsets: Any, hop: int, pad: bool
    ) -> None:
        if not isinstance(pad, bool | np.bool_):
            raise TypeError(f"pad must be True or False, got {pad!r}. It repeats the end steps.")
        self._hop, self._pad = distance("hop", integer("hop", hop, 1)), bool(pad)
        self._offsets, self._are_named = by_name(offsets), isinstance(offsets, Mapping)
        reach = [0]  # The step itself must be in the record, even where its offsets need not.
        if not pad:
            reach += [bound for own in self._offsets.values() for bound in bounds(own)]
        self._first_step, self._after = -(min(reach) // self._hop) * self._hop, max(reach)

        require_cuttable(child, self.name)
        self._keys, self._lengths = names, Sizes(child, names[:1])
        self.children = (Reused(child, names, others=True),)
        counted, self._digest = self._lengths.scan(self._count)
        self._totals = Totals([own.totals for own in counted])
        self.too_short = sum(own.too_short for own in counted)  # Records that give no sample.
        examples = np.concatenate([np.arange(0), *(own.examples for own in counted)])
        features, self._growth = probe(child, a_few(examples), names, True, self.name)
        self._paths = list(features)
        self._uneven = {path for path, own in features.items() if isinstance(own, UnevenRows)}
        declared = {name_of(path): own.pad for path, own in features.items() if own.pad is not None}
        self.pads = child.pads | declared
        self._names = dict.fromkeys(features, "")  # Of the offsets of each feature that has any.
        if self._are_named:
            self._names = name_for_each(self._paths, list(self._offsets), self._keys)
        build(self, Keys.of(np.arange(min(1, len(self)))))  # So that a clash of keys shows now.

    def __len__(self) -> int:
        return int(self._totals.edges[-1])

    def identity(self, epoch: int) -> str:
        steps = f"{self._first_step} {self._after} {self._hop} {self._digest}"
        return f"spans/1 {steps} [{self.children[0].identity(0)}]"

    def settings(self, epoch: int) -> Settings:
        steps = {"first step": self._first_step, "last offset": self._after, "hop": self._hop}
        return {"view": self.name, **steps, "lengths": self._digest}

    def value_arguments(self) -> object:
        return self._keys, self._offsets, self._pad

    def edges(self) -> Ints | None:
        """A large record is a unit too: a block that ends inside it has it read twice."""
        child = self.children[0]
        if (edges := child.edges()) is not None:
            return distinct(self._totals.edges[-(-edges // _GROUP)])
        if child.cost().sample_bytes < _LARGE_RECORD or len(child) > _MOST_UNITS:
            return None
        return distinct(offsets_of(self._samples_in(self._lengths.take(np.arange(len(child))))))

    def obstacle_to_splitting(self, by: str | None) -> str | None:
        ends = [bound for own in self._offsets.values() for bound in bounds(own)]
        if len(self._names) < len(self._paths) or not ends:  # Some feature is at the step itself.
            ends.append(0)
        is_by_record = by and not any(is_under(by, key) for key in [*self._keys, "step", "is_pad"])
        overlap = max(ends) - min(ends) >= self._hop
        return "spans that overlap" if overlap and not is_by_record else None

    def records_cut(self) -> tuple[int, Cost]:
        return len(self.children[0]), self.cost()

    def cost(self) -> Cost:
        child = self.children[0]
        cost = child.cost()
        return cost._replace(
            sample_bytes=cost.sample_bytes * len(child) / max(1, len(self)),
            unit_bytes=max(1, cost.unit_bytes, cost.sample_bytes),
            growth=self._growth,
        )

    def route(self, keys: Keys) -> Route:
        at = self.whereabouts(keys.numbers)
        return Route(keys, [(0, Keys.of(at.records))], at)

    def whereabouts(self, numbers: Ints) -> Whereabouts:
        edges = self._totals.edges
        group_of = np.searchsorted(edges, numbers, "right") - 1
        groups = distinct(group_of)
        sizes = np.minimum(_GROUP, len(self.children[0]) - groups * _GROUP)
        records = spread(groups * _GROUP, sizes)
        lengths = self._lengths.take(records)
        firsts = offsets_of(self._samples_in(lengths))  # As if these groups were all there is.
        group_firsts = firsts[offsets_of(sizes)[np.searchsorted(groups, group_of)]]
        places = numbers - edges[group_of] + group_firsts
        rows = np.searchsorted(firsts, places, "right") - 1
        steps = self._first_step + (places - firsts[rows]) * self._hop

        used = distinct(rows)
        used = np.roll(used, -int(np.searchsorted(used, rows[:1]).sum()))
        which = np.empty_like(records)
        which[used] = np.arange(len(used))
        return Whereabouts(records[used], lengths[used], which[rows], steps)

    def assemble(self, route: Route, parts: list[Rows]) -> Columns:
        (records,), at = parts, route.notes
        assert isinstance(records, Parsed)
        if not len(records) and not records.column:  # A map of nothing has no keys.
            return Columns({}, self, route.keys)
        features = as_planned(records, self._keys, at.lengths, self._lengths, self.name)
        rows, lengths = records.picks[at.which], at.lengths[at.which]

        def cut(path: Path, column: Any) -> Any:
            if path not in features:
                return take(column, rows)
            feature = features[path]
            offsets = self._offsets[self._names[path]] if path in self._names else None
            if isinstance(feature, UnevenRows):
                return _of_uneven(take(feature.values, rows), at.steps, offsets)
            if offsets is None:
                at_step = take(feature.values, feature.offsets[rows] + at.steps)
                return (
                    replace(at_step, pad=feature.pad) if isinstance(at_step, Varying) else at_step
                )
            values = _around(feature.values, feature.offsets[rows], lengths, at.steps, offsets)
            return _with_time_axis(values, len(rows), len(offsets), feature.pad)

        sample = nested((path, cut(path, column)) for path, column in leaves(records.column))
        added = self.added(at)
        if taken := added.keys() & sample.keys():
            raise ValueError(
                f"spans adds the key {taken.pop()!r}. Rename the feature of that name."
            )
        return Columns(sample | added, self, route.keys)

    def added(self, at: Whereabouts) -> dict[str, Any]:
        """What the samples gain."""
        if not self._pad:
            return {"step": at.steps}
        before, after = -at.steps[:, None], (at.lengths[at.which] - at.steps)[:, None]
        arrays = {name: as_array(own) for name, own in self._offsets.items()}
        masks = {name: (own < before) | (own >= after) for name, own in arrays.items()}
        return {"step": at.steps, "is_pad": masks if self._are_named else masks[""]}

    def column(self, query: Query) -> Lookup:
        if query.name == "step" or (self._pad and is_under(query.name, "is_pad")):
            return _Added(self, query)
        if not any(is_under(query.name, name) for name in self._keys):
            return _Repeated(self, self.children[0].column(query))
        if query.steps:
            raise ValueError(f"{query.name!r} is cut into spans already. Give all offsets at once.")
        path = next((p for p in self._paths if is_under(name_of(p), query.name)), ())
        if path in self._uneven and not query.to_cut:
            raise query.not_a_column()
        if query.to_cut and path in self._names:
            return _Width(len(self._offsets[self._names[path]]))
        if query.lengths and not query.to_cut and path and name_of(path) != query.name:
            return _Repeated(self, self.children[0].column(query))  # A dict's number of steps.
        return _AtTheStep(self, self.children[0].column(replace(query, steps=True)))

    def _samples_in(self, lengths: Ints) -> Ints:
        return np.maximum(0, -(-(lengths - self._after - self._first_step) // self._hop))

    def _count(self, first: int, lengths: Ints) -> _Counted:
        counts = self._samples_in(lengths)
        used = np.flatnonzero(counts) if counts.any() else np.flatnonzero(lengths)
        examples = distinct(used[[0, len(used) // 2, -1]]) if len(used) else used
        totals = np.add.reduceat(counts, np.arange(0, len(counts), _GROUP))
        return _Counted(totals, first + examples, len(counts) - int(np.count_nonzero(counts)))


def _around(values: Any, starts: Ints, lengths: Ints, steps: Ints, offsets: Offsets) -> Any:
    """Each sample's steps, end to end. Its record has `lengths` of `values`, from `starts` on."""
    if isinstance(offsets, range) and offsets.step == 1 and len(offsets) >= _LONG_RUN:
        firsts = steps + offsets.start
        if (firsts >= 0).all() and (firsts + len(offsets) <= lengths).all():
            return stretches(values, starts + firsts, np.full_like(steps, len(offsets)))
    inside = (steps[:, None] + as_array(offsets)).clip(0, lengths[:, None] - 1)
    return take(values, (starts[:, None] + inside).ravel())


def _of_uneven(records: Array, steps: Ints, offsets: Offsets | None) -> Array:
    """From records whose steps differ in shape, such as meshes with different numbers of nodes."""
    around = 0 if offsets is None else as_array(offsets)
    pairs = zip(records, steps, strict=True)
    return objects(
        Uneven(own.array.take(at + around, 0, mode="clip"), own.pad) for own, at in pairs
    )


def _with_time_axis(values: Any, samples: int, width: int, pad: Any) -> Any:
    if isinstance(values, Deferred):
        return Deferred(_with_time_axis(values.encoded, samples, width, pad), values.decode)
    if isinstance(values, Varying):
        return Varying(values, np.arange(samples + 1) * width, pad)
    return values.reshape(samples, width, *values.shape[1:])


class _Added(Lookup):
    def __init__(self, spans: Spans, query: Query) -> None:
        self._spans, self._query = spans, query

    def take(self, numbers: Ints) -> Any:
        return self._query.answer(self._spans.added(self._spans.whereabouts(numbers)))


class _Width(Lookup):
    def __init__(self, width: int) -> None:
        self._width = width

    def take(self, numbers: Ints) -> Ints:
        return np.full(len(numbers), self._width)


class _Repeated(Lookup):
    """A column of the records."""

    def __init__(self, spans: Spans, inner: Lookup) -> None:
        self._spans, self._inner = spans, inner

    def take(self, numbers: Ints) -> Any:
        at = self._spans.whereabouts(numbers)
        return take(self._inner.take(at.records), at.which)


class _AtTheStep(_Repeated):
    """A column of the records that has a row for each step."""

    def take(self, numbers: Ints) -> Any:
        at = self._spans.whereabouts(numbers)
        column = self._inner.take(at.records)
        if (np.diff(column.offsets) != at.lengths).any():
            raise ValueError(
                "The feature's lengths are not those that spans measured. Read the samples to see "
                "which record differs, or make the dataset again if its files were edited."
            )
        return take(column.values, column.offsets[at.which] + at.steps)
