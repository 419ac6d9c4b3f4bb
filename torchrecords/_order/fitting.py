"""Packs with several limits: a length for each key, and a number of records.

A group's number of packs is the lower that two ways of filling them give. Each epoch tries both
ways on records whose sizes are jittered, and by less until they fit in that number. Without jitter
they always do.
"""

from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .._kernels import fill_packs
from .._kernels.arrays import Array, Ints, Words, offsets_of, runs_of, spread
from .._kernels.filling import FULL
from .._kernels.permutation import scramble
from .groups import LENGTHS_CHANGED, Pieces, Planner, Request

MOST_LENGTHS = 32
_PACKS_IN_A_GROUP = 192
_PACKS_FOR_A_SPARE = 80
_NEARLY_FULL = 15 / 16  # Below this, a group can afford no spare pack.
_MOST_REMEMBERED = 1 << 24  # Records, at two bytes each.
_JITTERS = (64, 16, 4, 0)  # In 256ths.


@dataclass(frozen=True)
class SeveralLimits(Planner):
    lengths: tuple[int, ...]
    max_records: int | None
    cuts_long: bool  # A long record fills packs of its own, and its end is packed as a record.
    _remembered: dict[tuple[int, int], Array] = field(default_factory=dict, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return SeveralLimits, (self.lengths, self.max_records, self.cuts_long)

    def identity(self) -> str:
        return f"fitted/1 {list(self.lengths)} {self.max_records} {self.cuts_long}"

    def plan(self, lengths: Ints) -> tuple[Ints, Ints]:
        full_packs, sizes = self._items(lengths)
        shares = full_packs * FULL + (sizes * FULL // self._limits()).max(axis=1)
        edges = runs_of(offsets_of(shares)[:-1] // (_PACKS_IN_A_GROUP * FULL))
        counts = _Filler(sizes, self._limits(), edges).counts()
        return np.diff(edges), counts + _sums(full_packs, edges)

    def arrange(self, request: Request) -> Pieces:
        lengths, edges, firsts = request.lengths, request.edges, request.firsts
        full_packs, sizes = self._items(lengths)
        full_counts, records = _sums(full_packs, edges), np.diff(edges)
        places = self._places(sizes, edges, np.diff(firsts) - full_counts, request.salts)

        # A group's full packs come first, in the order of their records.
        shifts = np.repeat(firsts[:-1] + full_counts, records)
        samples = np.where(places < 0, firsts[-1], places + shifts)
        first_full = offsets_of(full_packs)[:-1]
        first_full += np.repeat(firsts[:-1] - offsets_of(full_counts)[:-1], records)
        long = np.flatnonzero(full_packs)
        owners = np.repeat(long, full_packs[long])
        full_samples = spread(first_full[long], full_packs[long])

        starts, rows = request.by_sample(np.concatenate([samples, full_samples]))
        chosen = np.concatenate([np.arange(len(places)), owners])[rows]
        packs_before = np.concatenate([full_packs, full_samples - first_full[owners]])[rows]
        taken = sizes[chosen, : len(self.lengths)]
        taken[rows >= len(places)] = self.lengths
        whole = lengths[chosen]
        begins = packs_before * self.lengths[0]
        return Pieces(starts, request.records[chosen], whole, begins, taken.reshape(whole.shape))

    def _places(self, sizes: Ints, edges: Ints, counts: Ints, salts: Words) -> Ints:
        """Remembered, as a loader that reads packs at random asks for each group many times."""
        labels = list(zip(salts.tolist(), _sums(sizes.sum(axis=1), edges).tolist(), strict=True))
        found = [self._remembered.get(label) for label in labels]
        if len(new := np.flatnonzero([own is None for own in found])):
            records = np.diff(edges)[new]
            filler = _Filler(
                sizes[spread(edges[new], records)], self._limits(), offsets_of(records)
            )
            places = filler.arranged(counts[new], salts[new]).astype(np.int16)
            if len(self._remembered) * records.mean() > _MOST_REMEMBERED:
                self._remembered.clear()
            for group, own in zip(new, np.split(places, records.cumsum()[:-1]), strict=True):
                found[group] = self._remembered[labels[group]] = own
        return np.concatenate([np.arange(0), *found])

    def _limits(self) -> Ints:
        return np.array([*self.lengths, *([self.max_records] if self.max_records else [])])

    def _items(self, lengths: Ints) -> tuple[Ints, Ints]:
        """How many packs each record fills alone, and what is left of it under each limit."""
        sizes = lengths.reshape(len(lengths), len(self.lengths))
        full_packs = np.zeros(len(sizes), np.int64)
        if self.cuts_long:
            full_packs, sizes = sizes[:, 0] // self.lengths[0], sizes % self.lengths[0]
        elif (sizes > self.lengths).any():
            raise ValueError(LENGTHS_CHANGED)
        if self.max_records:
            sizes = np.column_stack([sizes, sizes.any(axis=1)])
        return full_packs, sizes


class _Filled(NamedTuple):
    records: Ints
    places: Ints  # The pack of each of those, in its group.
    counts: Ints  # Each group's packs.


class _Filler:
    """Fills the packs of groups, leaving out empty records."""

    def __init__(self, sizes: Ints, limits: Ints, edges: Ints) -> None:
        self._is_used: Array = np.asarray(sizes.any(axis=1))
        self._sizes, self._limits = sizes[self._is_used], limits
        self._edges = offsets_of(self._is_used)[edges]
        self._records = np.diff(self._edges)
        self._weights = (self._sizes * FULL // limits).sum(axis=1)
        totals = (_sums(column, self._edges) for column in self._sizes.T)
        self._fewest = np.max([-(-own // n) for own, n in zip(totals, limits, strict=True)], axis=0)

    def counts(self) -> Ints:
        """Each group's number of packs. The spare ones make room for the jitter."""
        groups = np.arange(len(self._records))
        found = self._fill(groups, self._fewest, spreads=False).counts
        found = np.minimum(found, self._fill(groups, self._aim(groups), spreads=True).counts)
        is_nearly_full = self._fewest >= _NEARLY_FULL * found
        found += is_nearly_full * (found // _PACKS_FOR_A_SPARE)
        counts: Ints = np.minimum(self._records, found)
        return counts

    def arranged(self, counts: Ints, salts: Words) -> Ints:
        """Each record's pack in its group, or -1 if it is empty."""
        places, groups = np.empty(len(self._sizes), np.int64), np.arange(len(counts))
        if (counts > self._records).any():
            raise ValueError(LENGTHS_CHANGED)
        for jitter, spreads in product(_JITTERS, (True, False)):
            if not len(groups):
                break
            least = counts[groups] if jitter or not spreads else self._aim(groups)
            filled = self._fill(groups, least, spreads, jitter, salts[groups])
            places[filled.records] = filled.places
            for group, found in zip(groups.tolist(), filled.counts.tolist(), strict=True):
                if found < counts[group]:
                    own = places[self._edges[group] : self._edges[group + 1]]
                    _move_out(own, found, int(counts[group]))
            groups = groups[filled.counts > counts[groups]]
        if len(groups):
            raise ValueError(LENGTHS_CHANGED)
        out = np.full(len(self._is_used), -1)
        out[self._is_used] = places
        return out

    def _aim(self, groups: Ints) -> Ints:
        """How many packs to spread over. With too few, the last records open many more."""
        fewest = self._fewest[groups]
        aim: Ints = np.minimum(self._records[groups], fewest + fewest // _PACKS_FOR_A_SPARE)
        return aim

    def _fill(
        self, groups: Ints, least: Ints, spreads: bool, jitter: int = 0, salts: Words | None = None
    ) -> _Filled:
        sizes = self._records[groups]
        records, boosts = spread(self._edges[groups], sizes), np.full(sizes.sum(), 256)
        if jitter and salts is not None:
            numbers = spread(np.zeros_like(sizes), sizes).view(np.uint64)
            noise = scramble(numbers, np.repeat(salts + np.uint64(jitter), sizes)).view(np.int64)
            boosts += noise % (jitter + 1)
        heaviest_first = np.repeat(groups << 42, sizes) - self._weights[records] * boosts
        order = np.argsort(heaviest_first, kind="stable")
        records, counts, places = records[order], least.copy(), np.empty_like(records)
        flat, edges = self._sizes[records].ravel(), offsets_of(sizes)
        fill_packs(flat, boosts[order], self._limits, edges, spreads, counts, places)
        return _Filled(records, places, counts)


def _sums(values: Ints, edges: Ints) -> Ints:
    return np.diff(offsets_of(values)[edges])


def _move_out(places: Ints, packs: int, wanted: int) -> None:
    """Gives a few records that share a pack one of their own."""
    is_shared = np.ones(len(places), bool)
    is_shared[np.unique(places, return_index=True)[1]] = False
    places[np.flatnonzero(is_shared)[: wanted - packs]] = np.arange(packs, wanted)
