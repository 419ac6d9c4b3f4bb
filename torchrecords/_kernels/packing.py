"""Many records to one sample, from their lengths: the twin of `native/packing.c`.

Neighbouring records form groups, and each group has a fixed number of samples. Which records share
a sample is drawn anew for each epoch. These plans are part of what a saved state means.
"""

from itertools import pairwise

import numpy as np

from .arrays import Ints, Words
from .permutation import scramble

WHOLE, SPLIT, BUCKETS = range(3)
MOST_RECORDS = 1 << 20  # In a group, and in one call of `plan_groups`.
MOST_CAPACITY = {WHOLE: 1 << 22, SPLIT: 1 << 31, BUCKETS: 1 << 31}

# Lengths are jittered for sorting, by so many 256ths, and by less until a plan has the group's
# number of samples. With none, only equal lengths change places, which always works.
_JITTERS = {WHOLE: (26, 13, 6, 0), BUCKETS: (8, 4, 2, 0)}


def plan_groups(lengths: Ints, capacity: int, method: int, ends: Ints, counts: Ints) -> int:
    """Cut the records into groups. Notes each one's end and samples, and returns their number."""
    sizes = _sizes(lengths, method)
    groups = start = 0
    while start < len(sizes):
        end = _end_of_group(sizes, start, capacity, method)
        ends[groups], counts[groups] = end, _count(sizes[start:end], capacity, method)
        groups, start = groups + 1, end
    return groups


def arrange_groups(
    lengths: Ints, edges: Ints, counts: Ints, salts: Words, capacity: int, method: int, out: Ints
) -> int:
    """Place the records of each group, which runs from `edges[i]` to `edges[i + 1]`.

    A record's place is its sample in the group, or -1 if a whole pack has no use for it; for split
    packs, where it starts among the group's tokens. Returns -1, or the first group that does not
    have `counts[i]` samples.
    """
    sizes = _sizes(lengths, method)
    for group, (start, end) in enumerate(pairwise(edges.tolist())):
        noise = scramble(np.arange(end - start, dtype=np.uint64), salts[group]).tolist()
        arrange = _arrange_split if method == SPLIT else _arrange_whole_records
        places = arrange(sizes[start:end], noise, int(counts[group]), capacity, method)
        if places is None:
            return group
        out[start:end] = places
    return -1


def _sizes(lengths: Ints, method: int) -> list[int]:
    """An empty record still takes a row of a bucket."""
    return [max(1, length) if method == BUCKETS else length for length in lengths.tolist()]


def _end_of_group(sizes: list[int], start: int, capacity: int, method: int) -> int:
    """Whole records stay half a sample short of 64, so that a good plan needs no 65th. Split ones
    go on to 96, as the last pack is half padding.
    """
    total = 0
    for end in range(start, len(sizes)):
        if total >= 96 * capacity if method == SPLIT else total + sizes[end] > 127 * capacity // 2:
            return end
        total += sizes[end]
    return len(sizes)


def _count(sizes: list[int], capacity: int, method: int) -> int:
    if method == SPLIT:
        return -(-sum(sizes) // capacity)
    order = _descending(sizes)
    if method == WHOLE:
        return max(_best_fit(sizes, order, capacity)) + 1
    count = len(_batches(sizes, order, capacity))
    return min(len(sizes), count + count // 32)  # The spare ones make room for the jitter.


def _descending(keys: list[int]) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__)[::-1]


def _arrange_split(
    sizes: list[int], noise: list[int], count: int, capacity: int, method: int
) -> list[int] | None:
    places, total = [0] * len(sizes), 0
    for record in _descending([bits & 0x1FFFFF for bits in noise]):
        places[record] = total
        total += sizes[record]
    return places if -(-total // capacity) == count else None


def _arrange_whole_records(
    sizes: list[int], noise: list[int], count: int, capacity: int, method: int
) -> list[int] | None:
    for attempt, jitter in enumerate(_JITTERS[method]):
        keys = []
        for size, bits in zip(sizes, noise, strict=True):
            jittered = size * (256 - jitter) + (size * jitter * (bits >> 8 * attempt & 255) >> 7)
            keys.append(jittered + (bits >> 24))
        order = _descending(keys)
        if method == WHOLE:
            places = _best_fit(sizes, order, capacity)
            if max(places, default=-1) + 1 == count:
                return places
        elif len(rows := _batches(sizes, order, capacity)) <= count <= len(sizes):
            return _in_batches(order, rows, count)
    return None


def _best_fit(sizes: list[int], order: list[int], capacity: int) -> list[int]:
    """Each record goes into the first of the packs that it leaves the least room in."""
    places, rooms = [-1] * len(sizes), [capacity]
    for record in order:
        if size := sizes[record]:
            _, pack = min((room, pack) for pack, room in enumerate(rooms) if room >= size)
            if pack == len(rooms) - 1:
                rooms.append(capacity)
            places[record] = pack
            rooms[pack] -= size
    return places


def _batches(sizes: list[int], order: list[int], capacity: int) -> list[int]:
    """The rows of each batch, if each takes records for as long as rows x longest fits."""
    rows: list[int] = []
    longest = 0
    for record in order:
        longest = max(longest, sizes[record])
        if rows and (rows[-1] + 1) * longest <= capacity:
            rows[-1] += 1
        else:
            rows.append(1)
            longest = sizes[record]
    return rows


def _in_batches(order: list[int], rows: list[int], count: int) -> list[int]:
    """The batch with the most rows is halved until there are `count`."""
    while len(rows) < count:
        most = rows.index(max(rows))
        rows[most : most + 1] = rows[most] - rows[most] // 2, rows[most] // 2
    places = [0] * len(order)
    for record, batch in zip(order, np.repeat(np.arange(count), rows).tolist(), strict=True):
        places[record] = batch
    return places
