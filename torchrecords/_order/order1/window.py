"""The window shuffle.

Blocks of neighbouring records are permuted into a row of slots. The row is cut into one stretch per
lane, each stretch into windows, and each window is shuffled. So every lane reads long runs that no
other lane reads.

A resume under another topology starts a new deal, which cuts what is left of the old lanes into new
ones. Lanes thus stay contiguous, and the list of deals says exactly what has been consumed.
"""

from itertools import pairwise
from typing import Protocol

import numpy as np

from ..._kernels.arrays import Ints, narrowed, offsets_of, rows_by_value
from ..geometry import Geometry, Window
from ..permutation import make_key, permute
from .deal import Deal


class Neighbours(Protocol):
    """What a window shuffle asks about the samples. `View` describes both."""

    def in_stored_order(self, positions: Ints) -> Ints: ...

    def strata(self, numbers: Ints, epoch: int) -> Ints | None: ...


class WindowOrder:
    def __init__(
        self,
        size: int,
        seed: int,
        epoch: int,
        geometry: Geometry,
        deals: tuple[Deal, ...],
        samples: Neighbours | None = None,
    ) -> None:
        self._size, self._epoch, self._label = size, epoch, ("window", seed, epoch)
        self._geometry, self._deals, self._samples = geometry, deals, samples
        self._firsts = offsets_of(self._dealt(deals[0], size))

    def records(self, positions: Ints) -> Ints:
        starts, widths, offsets, _ = self._places(positions)
        records = np.empty_like(positions)
        for start, rows in rows_by_value(starts):
            records[rows] = self._in_window(start, int(widths[rows][0]), offsets[rows])
        return records

    def window_at(self, position: int) -> Window:
        """The rest of a position's window, as far as the last deal gives it to the same lane."""
        start, width, offset, room = (int(a[0]) for a in self._places(np.array([position])))
        samples = self._in_window(start, width, np.arange(offset, offset + room))
        if room < width:
            return Window.of(samples)
        # Before their shuffle they lie in a few long runs, which a stable sort only has to move.
        runs = self._records_in(np.arange(start, start + width))
        return Window(samples, np.sort(runs, kind="stable"))

    def _in_window(self, start: int, width: int, offsets: Ints) -> Ints:
        key = make_key(*self._label, start)
        if self._samples is None or self._samples.strata(offsets[:0], self._epoch) is None:
            return self._records_in(start + permute(offsets, width, key))
        # Records change places within their stratum, so every stretch keeps its proportions.
        records = self._records_in(np.arange(start, start + width))
        strata = self._samples.strata(records, self._epoch)
        assert strata is not None
        picks, strata = permute(np.arange(width), width, key), narrowed(strata)
        shuffled = np.empty_like(records)
        shuffled[strata.argsort(kind="stable")] = records[
            picks[strata[picks].argsort(kind="stable")]
        ]
        return shuffled[offsets]

    def _dealt(self, deal: Deal, position: int) -> Ints:
        """As Deal.dealt, with one more lane for the positions that the deal drops."""
        return np.append(deal.dealt(position), max(0, position - deal.end))

    def _places(self, positions: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """For each position: its window's first slot and width, its offset in that window, and how
        many offsets from there on its lane takes one after another.
        """
        last = self._deals[-1]
        lanes, offsets = last.lanes(positions)
        dropped = np.flatnonzero(positions >= last.end)
        lanes[dropped], offsets[dropped] = last.ranks * last.workers, positions[dropped] - last.end
        room = np.full_like(positions, self._size)
        for later, earlier in pairwise(reversed(self._deals)):
            lengths = self._dealt(later, self._size)
            room = np.minimum(room, lengths[lanes] - offsets)
            among_left = offsets_of(lengths)[lanes] + offsets
            used = self._dealt(earlier, later.start)
            firsts = offsets_of(self._dealt(earlier, self._size) - used)
            lanes = np.searchsorted(firsts, among_left, "right") - 1
            offsets = used[lanes] + among_left - firsts[lanes]
        lengths = np.maximum(1, np.diff(self._firsts))
        windows = -(-lengths // self._geometry.window)
        widths = (-(-lengths // windows))[lanes]  # Even widths, so that no lane ends in a sliver.
        inside = offsets % widths
        starts = self._firsts[lanes] + offsets - inside
        widths = np.minimum(widths, self._firsts[lanes + 1] - starts)
        return starts, widths, inside, np.minimum(room, widths - inside)

    def _records_in(self, slots: Ints) -> Ints:
        records = shuffled_in_blocks(slots, self._size, self._geometry.block, self._label)
        return records if self._samples is None else self._samples.in_stored_order(records)


def shuffled_in_blocks(slots: Ints, size: int, block: int, label: tuple[int | str, ...]) -> Ints:
    """Where `slots` go in a permutation of range(size) that keeps blocks of neighbours together.

    A short block stays last. Turning the whole row moves the blocks' edges for every label.
    """
    if not len(slots):
        return slots
    blocks = slots // block
    first, stop = int(blocks.min()), int(blocks.max()) + 1
    dense = stop - first <= len(slots)  # Then each block needs permuting once only.
    distinct = np.arange(first, stop) if dense else blocks
    moved, whole = distinct.copy(), distinct < size // block
    moved[whole] = permute(distinct[whole], size // block, make_key(*label, "blocks"))
    shifts = (moved - distinct) * block + int(make_key(*label, "turn")[0]) % size
    records: Ints = slots + (shifts[blocks - first] if dense else shifts)
    records[records >= size] -= size
    return records
