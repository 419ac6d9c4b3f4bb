"""Filling packs that have several limits at once: the twin of `native/filling.c`."""

from itertools import pairwise

import numpy as np

from .arrays import Ints

FULL = 1 << 40  # A full pack, on the scale on which limits are compared.


def fill_packs(
    sizes: Ints, limits: Ints, edges: Ints, opened: Ints, places: Ints, counts: Ints
) -> None:
    """Put the records of each group into packs, one after another.

    A record has a size for each limit, and group i runs from `edges[i]` to `edges[i + 1]`. If
    `opened[i]` is 0, a record goes into the fullest pack with room for it. Otherwise the group
    starts with that many packs, and a record goes where it leaves the fullest side emptiest. One
    that fits nowhere opens a pack. Notes each record's pack, and each group's number of packs.
    """
    weights, rows = FULL // limits, sizes.reshape(len(places), len(limits))
    for group, (start, end) in enumerate(pairwise(edges.tolist())):
        count = int(opened[group])
        loads = np.zeros((count + end - start, len(limits)), np.int64)
        for record in range(start, end):
            after = loads[:count] + rows[record]
            roomy = np.flatnonzero((after <= limits).all(axis=1))
            shares = after[roomy] * weights
            scores = shares.max(axis=1) if opened[group] else -shares.sum(axis=1)
            pack = int(roomy[scores.argmin()]) if len(roomy) else count
            count = max(count, pack + 1)
            loads[pack] += rows[record]
            places[record] = pack
        counts[group] = count
