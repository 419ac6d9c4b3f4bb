"""The window shuffle.

Blocks of neighbouring records are permuted into a row of slots. The row is cut into one stretch per
lane, each stretch into windows, and each window is shuffled. So every lane reads long runs that no
other lane reads.

A resume under another topology starts a new deal, which cuts what is left of the old lanes into new
ones. Lanes thus stay contiguous, and the list of deals says exactly what has been consumed.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._kernels.arrays import Ints, offsets_of, runs_of
from .deal import Deal
from .permutation import make_key, permute

_MIB = 1 << 20
_BOOKKEEPING = 64  # Bytes of arrays for each record in a window.


class Geometry(NamedTuple):
    """Sizes in records, so that the order does not depend on where a file's checkpoints fall."""

    block: int
    window: int

    @classmethod
    def fitting(
        cls, window_bytes: int, record_bytes: float, compressed: bool, remote: bool
    ) -> "Geometry":
        # A block costs a request, or the inflation of what lies between it and its checkpoint.
        shortest = 4 * _MIB if compressed and remote else _MIB if compressed or remote else 4096
        most_blocks = 16 if remote else 32 if compressed else 512
        block_bytes = min(max(shortest, window_bytes // most_blocks), window_bytes // 2)
        window = max(1, int(window_bytes / (record_bytes + _BOOKKEEPING)))
        return cls(max(1, min(int(block_bytes / max(1, record_bytes)), window // 2)), window)


class Window(NamedTuple):
    """Records that are read together, in long runs, and delivered as `records[picks]`."""

    records: Ints
    picks: Ints

    @classmethod
    def of(cls, delivered: Ints) -> "Window":
        return cls(*np.unique(delivered, return_inverse=True))


class WindowOrder:
    def __init__(
        self, size: int, seed: int, epoch: int, geometry: Geometry, deals: tuple[Deal, ...]
    ) -> None:
        self._size, self._label = size, ("window", seed, epoch)
        self._geometry, self._deals = geometry, deals
        self._firsts = offsets_of(self._dealt(deals[0], size))

    def records(self, positions: Ints) -> Ints:
        starts, widths, offsets, _ = self._places(positions)
        slots = np.empty_like(positions)
        for rows in _groups(starts):
            start, width = int(starts[rows][0]), int(widths[rows][0])
            slots[rows] = start + permute(offsets[rows], width, make_key(*self._label, start))
        return self._records_in(slots)

    def window_at(self, position: int) -> Window:
        """The rest of a position's window, as far as the last deal gives it to the same lane."""
        start, width, offset, room = (int(a[0]) for a in self._places(np.array([position])))
        picks = permute(np.arange(offset, offset + room), width, make_key(*self._label, start))
        if room < width:
            return Window.of(self._records_in(start + picks))
        return Window(self._records_in(np.arange(start, start + width)), picks)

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
        """A short block stays last. Turning the whole row moves the blocks' edges every epoch."""
        if not len(slots):
            return slots
        block, key = self._geometry.block, make_key(*self._label, "blocks")
        blocks = slots // block
        first, stop = int(blocks.min()), int(blocks.max()) + 1
        dense = stop - first <= len(slots)  # Then each block needs permuting once only.
        distinct = np.arange(first, stop) if dense else blocks
        moved, whole = distinct.copy(), distinct < self._size // block
        moved[whole] = permute(distinct[whole], self._size // block, key)
        shifts = (moved - distinct) * block + int(make_key(*self._label, "turn")[0]) % self._size
        records: Ints = slots + (shifts[blocks - first] if dense else shifts)
        records[records >= self._size] -= self._size
        return records


def _groups(values: Ints) -> Iterator[Ints | slice]:
    """The rows that hold each distinct value."""
    if len(runs_of(values)) == 2:
        yield slice(None)
        return
    order = np.argsort(values, kind="stable")
    yield from (order[a:b] for a, b in pairwise(runs_of(values[order])))
