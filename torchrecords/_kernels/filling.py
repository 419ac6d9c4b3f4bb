"""Filling packs that have several limits at once: the twin of `native/filling.c`."""

from itertools import pairwise

import numpy as np

from .arrays import Ints

FULL = 1 << 24  # A full pack, on the scale on which limits are compared.
CANDIDATES = 1024  # The waiting records that a pack chooses its next one from.


def fill_packs(
    sizes: Ints, boosts: Ints, limits: Ints, edges: Ints, spreads: bool, counts: Ints, places: Ints
) -> None:
    """Put the records of each group into packs. A record has a size under each limit.

    Group i runs from `edges[i]` to `edges[i + 1]`. It gets at least `counts[i]` packs, which must
    not be more than it has records, and that is set to its number of packs. No pack is empty.
    """
    rows = sizes.reshape(len(places), len(limits))
    for group, (start, end) in enumerate(pairwise(edges.tolist())):
        own, least = places[start:end], int(counts[group])
        if spreads:
            counts[group] = _spread(rows[start:end], limits, least, own)
        else:
            counts[group] = _one_by_one(rows[start:end], boosts[start:end], limits, least, own)


def _spread(sizes: Ints, limits: Ints, least: int, places: Ints) -> int:
    """Each record in turn goes where it leaves the fullest side emptiest. Best for small ones."""
    loads, count = np.zeros_like(sizes), 0
    for record, size in enumerate(sizes):
        after = loads[: count if count >= least else 0] + size
        roomy = np.flatnonzero((after <= limits).all(axis=1))
        fullest = (after[roomy] * (FULL // limits)).max(axis=1)
        pack = int(roomy[fullest.argmin()]) if len(roomy) else count
        loads[pack] += size
        places[record], count = pack, max(count, pack + 1)
    return count


def _one_by_one(sizes: Ints, boosts: Ints, limits: Ints, least: int, places: Ints) -> int:
    """A pack takes the record that is most like the room it has left, until none fits."""
    waiting, count = list(range(len(sizes))), 0
    while waiting:
        room, count = limits.copy(), count + 1
        while len(waiting) > max(0, least - count):
            some = np.array(waiting[:CANDIDATES])
            some = some[(sizes[some] <= room).all(axis=1)]
            if not len(some):
                break
            likeness = sizes[some] @ (room * (FULL // limits) ** 2)
            record = int(some[((likeness >> 8) * boosts[some]).argmax()])
            waiting.remove(record)
            places[record], room = count - 1, room - sizes[record]
    return count
