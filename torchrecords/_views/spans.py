"""One record to many samples: the steps around each step of a sequence."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._arguments import integer
from .._features.columns import Deferred, Varying, take
from .._features.decoder import Path
from .._features.lookup import Lookup, Query
from .._features.paths import is_under, leaves, name_of, nested
from .._kernels.arrays import Ints, distinct, offsets_of, spread
from .._order.groups import Totals
from .measured import Measured
from .protocol import Cost, Keys, Renumbering, Route, View
from .reused import Parsed, Reused
from .rows import Columns, Rows

_GROUP = 64  # Records under one total. A divisor of the stretches that lengths are scanned in.
_MOST_OFFSETS = 1 << 24

Offsets = range | tuple[int, ...]


class Spans(Renumbering):
    def __init__(
        self, child: View, key: str | Sequence[str], offsets: Any, hop: int, pad: bool
    ) -> None:
        self._hop, self._pad = integer("hop", hop, 1), bool(pad)
        self._by_name = isinstance(offsets, Mapping)
        given = offsets if self._by_name else {"": offsets}
        self._offsets = {name: _checked(own) for name, own in given.items()}
        ends = [end for own in self._offsets.values() for end in _ends(own)]
        # The step itself must be in the record too.
        self._before, self._after = (0, 0) if pad else (-min([0, *ends]), max([0, *ends]))
        self._first_step = -(-self._before // self._hop) * self._hop

        self._measured = Measured(child, key, "spans")
        self.children = (Reused(child, self._measured.names, others=True),)
        stretches, self._digest = self._measured.scan(self._count, stored_order=False)
        self._totals = Totals([totals for totals, _ in stretches])
        examples = np.concatenate([np.arange(0), *(numbers for _, numbers in stretches)])
        features, self._growth = self._measured.probe(examples, others=True)
        self._names = self._name_for_each(list(features))

    def __len__(self) -> int:
        return int(self._totals.edges[-1])

    def identity(self, epoch: int) -> str:
        steps = f"{self._first_step} {self._after} {self._hop} {self._digest}"
        return f"spans/1 {steps} [{self.children[0].identity(0)}]"

    def cost(self) -> Cost:
        child = self.children[0]
        cost = child.cost()
        return cost._replace(
            sample_bytes=cost.sample_bytes * len(child) / max(1, len(self)),
            grain=max(1, cost.grain, cost.sample_bytes),
            growth=self._growth,
        )

    def route(self, keys: Keys) -> Route:
        records, lengths, which, steps = self.steps_of(keys.numbers)
        if len(which) and which[0]:  # The first sample's record comes first.
            order = np.roll(np.arange(len(records)), -which[0])
            records, lengths, which = (
                records[order],
                lengths[order],
                (which - which[0]) % len(order),
            )
        return Route(keys, [(0, Keys.of(records))], (lengths, which, steps))

    def steps_of(self, numbers: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """The records that these samples are in, and their lengths; each sample's row in those
        two, and its step.
        """
        edges = self._totals.edges
        group_of = np.searchsorted(edges, numbers, "right") - 1
        groups = distinct(group_of)
        sizes = np.minimum(_GROUP, len(self.children[0]) - groups * _GROUP)
        records = spread(groups * _GROUP, sizes)
        lengths = self._measured.take(records)
        firsts = offsets_of(self._samples_in(lengths))  # As if these groups were all there is.
        group_firsts = firsts[offsets_of(sizes)[np.searchsorted(groups, group_of)]]
        places = numbers - edges[group_of] + group_firsts
        rows = np.searchsorted(firsts, places, "right") - 1
        steps = self._first_step + (places - firsts[rows]) * self._hop
        used = distinct(rows)
        return records[used], lengths[used], np.searchsorted(used, rows), steps

    def assemble(self, route: Route, parts: list[Rows]) -> Columns:
        (records,), (lengths, which, steps) = parts, route.notes
        assert isinstance(records, Parsed)
        features, rows = self._measured.features(records, lengths), records.picks[which]
        inside, is_pad = {}, {}
        for name, offsets in self._offsets.items():
            wanted = steps[:, None] + _as_array(offsets)  # [samples, offsets]
            inside[name] = wanted.clip(0, lengths[which, None] - 1) if self._pad else wanted
            if self._pad:
                is_pad[name] = inside[name] != wanted

        def cut(path: Path, column: Any) -> Any:
            if path not in features:
                return take(column, rows)
            feature, name = features[path], self._names.get(path)
            if name is None:
                return take(feature.values, feature.offsets[rows] + steps)
            return _steps(feature, feature.offsets[rows, None] + inside[name])

        sample = nested((path, cut(path, column)) for path, column in leaves(records.column))
        added: dict[str, Any] = {"step": steps}
        if self._pad:
            added["is_pad"] = is_pad if self._by_name else is_pad[""]
        if taken := added.keys() & sample.keys():
            raise ValueError(
                f"spans adds the key {taken.pop()!r}. Rename the feature of that name."
            )
        return Columns(sample | added, self, route.keys)

    def column(self, query: Query) -> Lookup:
        if query.name == "step" and not query.lengths:
            return _AtTheStep(self, None, by_step=False)
        by_step = any(is_under(query.name, name) for name in self._measured.names)
        if by_step and query.steps:
            raise ValueError(f"{query.name!r} is cut into spans already. Give all offsets at once.")
        inner = self.children[0].column(replace(query, steps=query.steps or by_step))
        return _AtTheStep(self, inner, by_step)

    def _samples_in(self, lengths: Ints) -> Ints:
        return np.maximum(0, -(-(lengths - self._after - self._first_step) // self._hop))

    def _count(self, first: int, lengths: Ints) -> tuple[Ints, Ints]:
        """The samples in each group, and a few records that have some."""
        counts = self._samples_in(lengths)
        used = np.flatnonzero(counts) if counts.any() else np.flatnonzero(lengths)
        examples = used[[0, len(used) // 2, -1]] if len(used) else used
        return np.add.reduceat(counts, np.arange(0, len(counts), _GROUP)), first + examples

    def _name_for_each(self, paths: list[Path]) -> dict[Path, str]:
        """Which of the offsets each feature has: those with the longest name that covers it."""
        if not self._by_name:
            return dict.fromkeys(paths, "")
        names: dict[Path, str] = {}
        for name in sorted(self._offsets, key=lambda name: len(str(name))):
            roots = [root for root in self._measured.names if is_under(str(name), root)]
            prefixes = [f"{root}/{name}" for root in self._measured.names] + [name] * len(roots)
            covered = [p for p in paths if any(is_under(name_of(p), prefix) for prefix in prefixes)]
            if paths and not covered:
                raise ValueError(
                    f"offsets names {name!r}, which is none of {list(map(name_of, paths))}."
                )
            names |= dict.fromkeys(covered, name)
        return names


def _checked(offsets: Any) -> Offsets:
    if not isinstance(offsets, range):
        try:
            if np.ndim(offsets):
                offsets = tuple(map(operator.index, offsets))
            else:
                offsets = range(integer("offsets", offsets, 1))
        except TypeError:
            raise TypeError(
                f"offsets must be a count, integers, or a dict of those, got {offsets!r:.80}."
            ) from None
    if not 0 < len(offsets) <= _MOST_OFFSETS:
        raise ValueError(f"offsets takes 1 to {_MOST_OFFSETS:,} integers, got {len(offsets):,}.")
    return offsets  # type: ignore[no-any-return]


def _ends(offsets: Offsets) -> Sequence[int]:
    return (offsets[0], offsets[-1]) if isinstance(offsets, range) else offsets


def _as_array(offsets: Offsets) -> Ints:
    if isinstance(offsets, range):
        return np.arange(offsets.start, offsets.stop, offsets.step)
    return np.array(offsets)


def _steps(feature: Varying, rows: Ints) -> Any:
    """The feature's steps at `rows`, whose second axis is time."""
    values = take(feature.values, rows.ravel())
    if isinstance(values, Deferred):
        return Deferred(
            values.encoded.reshape(rows.shape + values.encoded.shape[1:]), values.decode
        )
    if isinstance(values, Varying):
        return Varying(values, np.arange(len(rows) + 1) * rows.shape[1], feature.pad)
    return values.reshape(rows.shape + values.shape[1:])


class _AtTheStep(Lookup):
    """A column of the records, by step or repeated for each; or with none, the step's number."""

    def __init__(self, spans: Spans, inner: Lookup | None, by_step: bool) -> None:
        self._spans, self._inner, self._by_step = spans, inner, by_step

    def take(self, numbers: Ints) -> Any:
        records, lengths, which, steps = self._spans.steps_of(numbers)
        if self._inner is None:
            return steps
        column = self._inner.take(records)
        if not self._by_step:
            return take(column, which)
        if (np.diff(column.offsets) != lengths).any():
            raise ValueError(
                "The feature's lengths are not those that spans measured. Read the samples to see "
                "which record differs, or make the dataset again if its files were edited."
            )
        return take(column.values, column.offsets[which] + steps)
