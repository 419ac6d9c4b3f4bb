"""Permutations that keep blocks of neighbouring samples together, so that reads are long."""

import numpy as np

from .._kernels.arrays import Ints, Words, offsets_of, spread
from .permutation import shuffled

_LONGEST_UNIT = 3  # In blocks. A longer one is cut, or a huge sorted one would stay nearly sorted.


def in_even_blocks(slots: Ints, sizes: Ints, blocks: Ints, keys: Words) -> Ints:
    """The sample in each slot of a row of permuted blocks. The last three arguments have a value
    for each slot, or one for all.

    A short block stays last. Turning the whole row gives every key other edges between blocks.
    """
    samples: Ints = slots + _shifts(slots // blocks, sizes, blocks, keys)
    return samples - sizes * (samples >= sizes)


def in_one_row_of_blocks(slots: Ints, size: int, block: int, key: Words) -> Ints:
    """As `in_even_blocks`, but faster where many slots are in each block."""
    numbers = slots // block
    first, stop = numbers.min(initial=size), numbers.max(initial=0) + 1
    row = np.array([size]), np.array([block]), key
    if not 0 < stop - first <= len(slots):
        return in_even_blocks(slots, *row)
    numbers -= first
    samples: Ints = _shifts(np.arange(first, stop), *row).take(numbers)
    samples += slots
    samples -= size * (samples >= size)
    return samples


def _shifts(numbers: Ints, sizes: Ints, blocks: Ints, keys: Words) -> Ints:
    """How far the blocks with these numbers move, perhaps past the row's end."""
    whole = sizes // blocks
    moved = shuffled(np.minimum(numbers, whole - 1), whole, keys)
    turn = (keys >> np.uint64(1)).view(np.int64) % sizes
    shifts: Ints = (moved - numbers) * (numbers < whole) * blocks + turn
    return shifts


class AlignedBlocks:
    """A row of permuted blocks, each made of whole units of storage, such as row groups."""

    def __init__(self, edges: Ints, block: int, key: Words) -> None:
        """`edges` has each unit's first sample, and then the number of samples."""
        sizes = np.diff(edges)
        counts = np.where(sizes > _LONGEST_UNIT * block, sizes // block, 1)
        within = spread(np.zeros_like(counts), counts) * np.repeat(sizes // counts, counts)
        edges = np.append(np.repeat(edges[:-1], counts) + within, edges[-1])
        is_first = np.diff(edges[:-1] // block, prepend=-1) > 0
        firsts = edges[:-1][is_first]
        order = shuffled(np.arange(len(firsts)), np.array([len(firsts)]), key)
        self._starts = offsets_of(np.diff(firsts, append=edges[-1])[order])[:-1]
        self._shifts = firsts[order] - self._starts

    def samples(self, slots: Ints) -> Ints:
        samples: Ints = slots + self._shifts[np.searchsorted(self._starts, slots, "right") - 1]
        return samples
