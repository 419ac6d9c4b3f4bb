"""Batches that a rank's workers make together, so that each reads only blocks of its own.

A rank's samples are cut into chunks of a few steps. Each worker sends its part of every chunk, with
the maps done, and the parent puts the parts in order. Then it makes batches as a lone reader would.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._batching.portable import portable, rows_from
from .._kernels.arrays import Ints, runs_of
from .._order.plan import Plan
from .._views.keys import Keys
from .._views.mapped import has_map, has_work_for_threads, runs_in_order
from .._views.protocol import View
from .._views.rows import Joined, Rows, joined
from .finishing import SINGLE_SAMPLES_AT_ONCE
from .readahead import Pool
from .working import worked_ahead

_PART_BYTES = 1 << 20
_MOST_SAMPLES_IN_A_PART = 4096


class Part(NamedTuple):
    """One worker's samples of one chunk."""

    payload: Any
    numbers: Ints
    places: Ints  # Among all of the rank's samples.


# The loader asks its workers in turn, so one that sent nothing for a chunk would run ahead.
_EMPTY = Part(None, np.arange(0), np.arange(0))


def chunk_size(view: View, plan: Plan) -> int:
    """The samples in a chunk: enough to repay sending a part, and whole batches."""
    each = SINGLE_SAMPLES_AT_ONCE
    if not has_work_for_threads(view):
        each = min(_MOST_SAMPLES_IN_A_PART, int(_PART_BYTES / max(1, view.cost().sample_bytes)))
    return plan.batch * max(1, each * plan.workers // plan.batch)


def parts_of(
    view: View,
    placed: Iterator[tuple[Rows, Ints, Ints]],
    size: int,
    pool: Pool,
    has_collate_fn: bool,
) -> Iterator[Part]:
    """A worker's side: one item for each chunk of `size`, up to the last that it has a part of."""
    under_way: deque[tuple[Ints, Ints]] = deque()

    def pieces() -> Iterator[Rows]:
        for rows, numbers, places in _by_chunk(placed, size):
            under_way.append((numbers, places))
            yield rows

    def as_payload(rows: Rows) -> list[Any]:
        return [portable(rows, has_collate_fn)]

    sent, may_draw = 0, has_map(view)
    for payload in worked_ahead(pieces(), as_payload, pool, may_draw, runs_in_order(view)):
        numbers, places = under_way.popleft()
        chunk = int(places[0]) // size
        yield from [_EMPTY] * (chunk - sent)
        yield Part(payload, numbers, places)
        sent = chunk + 1


def joined_parts(view: View, plan: Plan, rank: int, parts: Iterable[Part]) -> Iterator[Rows]:
    """The parent's side: the rank's samples in order, from all of its workers' parts."""
    size = chunk_size(view, plan)
    total = sum(plan.count(rank, worker) for worker in range(plan.workers))
    waiting: dict[int, list[Part]] = defaultdict(list)
    first = 0
    for part in (part for part in parts if len(part.places)):
        waiting[int(part.places[0]) // size * size].append(part)
        while first < total and _count(waiting[first]) == min(size, total - first):
            yield _joined(view, plan.start.epoch, waiting.pop(first), first)
            first += size


def _by_chunk(
    placed: Iterator[tuple[Rows, Ints, Ints]], size: int
) -> Iterator[tuple[Rows, Ints, Ints]]:
    begun: list[tuple[Rows, Ints, Ints]] = []

    def whole() -> tuple[Rows, Ints, Ints]:
        rows, numbers, places = zip(*begun, strict=True)
        begun.clear()
        return Joined.end_to_end(rows), np.concatenate(numbers), np.concatenate(places)

    for rows, numbers, places in placed:
        cuts = runs_of(places // size).tolist()
        for start, stop in pairwise(cuts):
            if begun and begun[0][2][0] // size != places[start] // size:
                yield whole()
            begun.append((rows.between(start, stop), numbers[start:stop], places[start:stop]))
    if begun:
        yield whole()


def _count(parts: list[Part]) -> int:
    return sum(len(part.places) for part in parts)


def _joined(view: View, epoch: int, parts: list[Part], first: int) -> Rows:
    places = [part.places - first for part in parts]
    numbers = np.empty(_count(parts), np.int64)
    for part, own in zip(parts, places, strict=True):
        numbers[own] = part.numbers
    rows = [rows_from(part.payload, view, Keys.of(part.numbers, epoch)) for part in parts]
    return joined(rows, places, view, Keys.of(numbers, epoch))
