"""Which records share each pack or bucket. Only totals by group are held, nothing by record."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernels.arrays import Array, Ints, Words, narrowed, offsets_of, runs_of, spread
from .._kernels.permutation import scramble
from .permutation import make_key

_KEY = make_key("groups")
_WINDOWS_REMEMBERED = 2  # The one in use, and the next.
LENGTHS_CHANGED = "The records' lengths have changed. Make the dataset again."


class Totals:
    """Group i has the numbers from `edges[i]` to `edges[i + 1]`. Pickles to a byte or so each."""

    def __init__(self, counts: Sequence[Any]) -> None:
        self.edges = offsets_of(np.concatenate([np.arange(0), *counts]).astype(np.int64))

    def __reduce__(self) -> tuple[Any, ...]:
        return Totals, ([narrowed(np.diff(self.edges))],)


class Pieces(NamedTuple):
    """Sample i is the pieces from `firsts[i]` to `firsts[i + 1]`. A piece is part of a record.

    Where a pack has several lengths, `lengths` and `sizes` have a column for each.
    """

    firsts: Ints
    records: Ints
    lengths: Ints  # Of the whole records.
    starts: Ints
    sizes: Ints

    def of_samples(self, samples: Ints) -> "Pieces":
        counts = self.firsts[samples + 1] - self.firsts[samples]
        rows = spread(self.firsts[samples], counts)
        return Pieces(offsets_of(counts), *(array[rows] for array in self[1:]))


class Request(NamedTuple):
    """Some groups to arrange. Their samples are numbered as if they were all there is."""

    records: Ints  # [records]
    lengths: Ints  # [records], or [records, lengths of a pack]
    edges: Ints  # Each group's first record.  [groups + 1]
    firsts: Ints  # Each group's first sample.  [groups + 1]
    salts: Words  # What each group's arrangement is drawn from.  [groups]
    wanted: Ints  # The samples to give the pieces of.
    is_wanted: Array  # For each sample, and then False for what has no place.

    def by_sample(self, samples: Ints) -> tuple[Ints, Ints]:
        """Given each piece's sample: `Pieces.firsts`, and the pieces of the wanted samples."""
        used = np.flatnonzero(self.is_wanted[samples])
        used = used[np.argsort(samples[used], kind="stable")]
        starts, stops = np.searchsorted(samples[used], [self.wanted, self.wanted + 1])
        return offsets_of(stops - starts), used[spread(starts, stops - starts)]


class Planner(ABC):
    """A way to put records together. Its plans are part of what a saved state means."""

    @abstractmethod
    def identity(self) -> str: ...

    @abstractmethod
    def plan(self, lengths: Ints) -> tuple[Ints, Ints]:
        """Cuts the records into groups: how many records and how many samples each has."""

    @abstractmethod
    def arrange(self, request: Request) -> Pieces: ...


class Groups:
    def __init__(self, plans: Sequence[tuple[Ints, Ints]], planner: Planner) -> None:
        self._records = Totals([records for records, _ in plans])
        self._samples = Totals([samples for _, samples in plans])
        self._planner = planner
        self.count = len(self._records.edges) - 1
        self._recent: deque[tuple[Words, Pieces]] = deque(maxlen=_WINDOWS_REMEMBERED)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_recent": deque(maxlen=_WINDOWS_REMEMBERED)}

    def __len__(self) -> int:
        return int(self._samples.edges[-1])

    def samples_before(self, records: Ints) -> Ints:
        """The first sample of the group that each record is in."""
        return self._samples.edges[np.searchsorted(self._records.edges, records, "right") - 1]

    def pieces(self, numbers: Ints, epochs: Ints, lengths_at: Callable[[Ints], Ints]) -> Pieces:
        """A window asks for all its samples first, and then for a few from each group at a time."""
        labels = epochs.astype(np.uint64) * np.uint64(len(self)) + numbers.astype(np.uint64)
        for known, pieces in self._recent.copy():  # Threads look on.
            rows = np.searchsorted(known, labels).clip(max=len(known) - 1)
            if (known[rows] == labels).all():
                return pieces.of_samples(rows)
        request = self._request(numbers, epochs, lengths_at)
        pieces = self._planner.arrange(request)
        if 2 * len(numbers) > request.firsts[-1]:
            order = np.argsort(labels)
            self._recent.appendleft((labels[order], pieces.of_samples(order)))
        return pieces

    def _request(self, numbers: Ints, epochs: Ints, lengths_at: Callable[[Ints], Ints]) -> Request:
        """For each group that these samples are in, once for each epoch that it is in."""
        group_of = np.searchsorted(self._samples.edges, numbers, "right") - 1
        order = np.lexsort((group_of, epochs))
        runs = np.union1d(runs_of(group_of[order]), runs_of(epochs[order]))
        groups, turns = group_of[order[runs[:-1]]], epochs[order[runs[:-1]]]  # [arrangements]
        arrangement_of = np.empty_like(numbers)
        arrangement_of[order] = np.repeat(np.arange(len(groups)), np.diff(runs))

        sizes = self._records.edges[groups + 1] - self._records.edges[groups]
        firsts = offsets_of(self._samples.edges[groups + 1] - self._samples.edges[groups])
        records = spread(self._records.edges[groups], sizes)
        salts = scramble(turns.view(np.uint64), _KEY[0]) << np.uint64(32)
        salts |= scramble(salts ^ groups.view(np.uint64), _KEY[1])

        wanted = firsts[arrangement_of] + numbers - self._samples.edges[group_of]
        is_wanted = np.zeros(firsts[-1] + 1, bool)
        is_wanted[wanted] = True
        edges = offsets_of(sizes)
        return Request(records, lengths_at(records), edges, firsts, salts, wanted, is_wanted)
