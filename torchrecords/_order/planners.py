"""Putting records together under one limit: packs of whole or of cut records, and buckets."""

from dataclasses import dataclass

import numpy as np

from .._kernels import arrange_groups, plan_groups
from .._kernels.arrays import Ints, offsets_of, spread
from .._kernels.packing import SPLIT
from .groups import LENGTHS_CHANGED, Pieces, Planner, Request


@dataclass(frozen=True)
class OneLimit(Planner):
    """`method` is one of those in `_kernels/packing.py`."""

    capacity: int
    method: int

    def identity(self) -> str:
        return f"{self.capacity} {self.method}"

    def plan(self, lengths: Ints) -> tuple[Ints, Ints]:
        ends, counts = np.empty_like(lengths), np.empty_like(lengths)
        groups = plan_groups(lengths, self.capacity, self.method, ends, counts)
        return np.diff(ends[:groups], prepend=0), counts[:groups].copy()

    def arrange(self, request: Request) -> Pieces:
        _, lengths, edges, firsts, salts, *_ = request
        places, counts = np.empty_like(lengths), np.diff(firsts)
        if arrange_groups(lengths, edges, counts, salts, self.capacity, self.method, places) >= 0:
            raise ValueError(LENGTHS_CHANGED)
        shifts = np.repeat(firsts[:-1], np.diff(edges))
        if self.method == SPLIT:
            return self._cut(request, places + shifts * self.capacity)
        starts, rows = request.by_sample(np.where(places < 0, firsts[-1], places + shifts))
        sizes = lengths[rows]
        return Pieces(starts, request.records[rows], sizes, np.zeros_like(sizes), sizes)

    def _cut(self, request: Request, offsets: Ints) -> Pieces:
        """`offsets` are where the records start, in a row of all the packs."""
        size, lengths, wanted = self.capacity, request.lengths, request.wanted
        wanted_before = offsets_of(request.is_wanted)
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
        records, whole = request.records[used[rows]], lengths[used[rows]]
        return Pieces(offsets_of(counts), records, whole, starts - begins[rows], sizes)
