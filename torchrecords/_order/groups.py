"""Which records share each pack or bucket. Only totals by group are held, nothing by record."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernels import arrange_groups, plan_groups
from .._kernels.arrays import Array, Ints, Words, narrowed, offsets_of, runs_of, spread
from .._kernels.packing import SPLIT
from .._kernels.permutation import scramble
from .permutation import make_key

_KEY = make_key("groups")
_WINDOWS_REMEMBERED = 2  # The one in use, and the next.


class Totals:
    """Group i has the numbers from `edges[i]` to `edges[i + 1]`. Pickles to a byte or so each."""

    def __init__(self, counts: Sequence[Any]) -> None:
        self.edges = offsets_of(np.concatenate([np.arange(0), *counts]).astype(np.int64))

    def __reduce__(self) -> tuple[Any, ...]:
        return Totals, ([narrowed(np.diff(self.edges))],)


class Pieces(NamedTuple):
    """Sample i is the pieces from `firsts[i]` to `firsts[i + 1]`. A piece is part of a record."""

    firsts: Ints
    records: Ints
    lengths: Ints  # Of the whole records.
    starts: Ints
    sizes: Ints

    def of_samples(self, samples: Ints) -> "Pieces":
        counts = self.firsts[samples + 1] - self.firsts[samples]
        rows = spread(self.firsts[samples], counts)
        return Pieces(offsets_of(counts), *(array[rows] for array in self[1:]))


def plan_stretch(lengths: Ints, capacity: int, method: int) -> tuple[Ints, Ints]:
    """How many records and how many samples each group has."""
    ends, counts = np.empty_like(lengths), np.empty_like(lengths)
    groups = plan_groups(lengths, capacity, method, ends, counts)
    return np.diff(ends[:groups], prepend=0), counts[:groups].copy()


class Groups:
    def __init__(self, stretches: Sequence[tuple[Ints, Ints]], capacity: int, method: int) -> None:
        self._records = Totals([records for records, _ in stretches])
        self._samples = Totals([samples for _, samples in stretches])
        self._capacity, self._method = capacity, method
        self.count = len(self._records.edges) - 1
        self._recent: deque[tuple[Words, Pieces]] = deque(maxlen=_WINDOWS_REMEMBERED)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_recent": deque(maxlen=_WINDOWS_REMEMBERED)}

    def __len__(self) -> int:
        return int(self._samples.edges[-1])

    def pieces(self, numbers: Ints, epochs: Ints, lengths_at: Callable[[Ints], Ints]) -> Pieces:
        """A window asks for all its samples first, and then for a few from each group at a time."""
        labels = epochs.astype(np.uint64) * np.uint64(len(self)) + numbers.astype(np.uint64)
        for known, pieces in self._recent.copy():  # Threads look on.
            rows = np.searchsorted(known, labels).clip(max=len(known) - 1)
            if (known[rows] == labels).all():
                return pieces.of_samples(rows)
        pieces, arranged = self._planned(numbers, epochs, lengths_at)
        if 2 * len(numbers) > arranged:
            order = np.argsort(labels)
            self._recent.appendleft((labels[order], pieces.of_samples(order)))
        return pieces

    def _planned(
        self, numbers: Ints, epochs: Ints, lengths_at: Callable[[Ints], Ints]
    ) -> tuple[Pieces, int]:
        """Arranges each group that these samples are in, once for each epoch that it is in.

        Also returns how many samples those arrangements have.
        """
        group_of = np.searchsorted(self._samples.edges, numbers, "right") - 1
        order = np.lexsort((group_of, epochs))
        runs = np.union1d(runs_of(group_of[order]), runs_of(epochs[order]))
        groups, turns = group_of[order[runs[:-1]]], epochs[order[runs[:-1]]]  # [arrangements]
        arrangement_of = np.empty_like(numbers)
        arrangement_of[order] = np.repeat(np.arange(len(groups)), np.diff(runs))

        sizes = self._records.edges[groups + 1] - self._records.edges[groups]
        counts = self._samples.edges[groups + 1] - self._samples.edges[groups]
        records = spread(self._records.edges[groups], sizes)
        lengths = lengths_at(records)
        places = self._arranged(lengths, sizes, counts, groups, turns)

        # From here on, samples are numbered as if these arrangements were all there is.
        firsts = offsets_of(counts)
        wanted = firsts[arrangement_of] + numbers - self._samples.edges[group_of]
        is_wanted = np.zeros(firsts[-1] + 1, bool)  # The last is for what has no place.
        is_wanted[wanted] = True
        shifts = np.repeat(firsts[:-1], sizes)
        if self._method == SPLIT:
            offsets = places + shifts * self._capacity
            return self._cut(records, lengths, offsets, wanted, is_wanted), int(firsts[-1])
        samples = np.where(places < 0, firsts[-1], places + shifts)
        return _whole(records, lengths, samples, wanted, is_wanted), int(firsts[-1])

    def _arranged(
        self, lengths: Ints, sizes: Ints, counts: Ints, groups: Ints, epochs: Ints
    ) -> Ints:
        salts = scramble(epochs.view(np.uint64), _KEY[0]) << np.uint64(32)
        salts |= scramble(salts ^ groups.view(np.uint64), _KEY[1])
        places, edges = np.empty_like(lengths), offsets_of(sizes)
        if arrange_groups(lengths, edges, counts, salts, self._capacity, self._method, places) >= 0:
            raise ValueError("The records' lengths have changed. Make the dataset again.")
        return places

    def _cut(
        self, records: Ints, lengths: Ints, offsets: Ints, wanted: Ints, is_wanted: Array
    ) -> Pieces:
        """`offsets` are where the records start, in a row of all the packs."""
        size, wanted_before = self._capacity, offsets_of(is_wanted)
        reached = (
            wanted_before[(offsets + lengths - 1) // size + 1] > wanted_before[offsets // size]
        )
        used = np.flatnonzero(reached & (lengths > 0))
        used = used[np.argsort(offsets[used])]
        begins, ends = offsets[used], offsets[used] + lengths[used]
        first = np.searchsorted(ends, wanted * size, "right")
        counts = np.searchsorted(begins, (wanted + 1) * size) - first
        rows, pack_begins = spread(first, counts), np.repeat(wanted * size, counts)
        starts = np.maximum(begins[rows], pack_begins)
        sizes = np.minimum(ends[rows], pack_begins + size) - starts
        chosen = used[rows]
        return Pieces(
            offsets_of(counts), records[chosen], lengths[chosen], starts - begins[rows], sizes
        )


def _whole(records: Ints, lengths: Ints, samples: Ints, wanted: Ints, is_wanted: Array) -> Pieces:
    """`samples` has the one that each record is in."""
    used = np.flatnonzero(is_wanted[samples])
    used = used[np.argsort(samples[used], kind="stable")]
    starts, stops = np.searchsorted(samples[used], [wanted, wanted + 1])
    rows = used[spread(starts, stops - starts)]
    sizes = lengths[rows]
    return Pieces(offsets_of(stops - starts), records[rows], sizes, np.zeros_like(sizes), sizes)
