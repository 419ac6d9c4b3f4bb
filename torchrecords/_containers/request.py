"""From the numbers of a table's records to their files, and their numbers in those."""

from typing import NamedTuple

import numpy as np

from .._kernels.arrays import Array, Ints, runs_of


class Request(NamedTuple):
    """Record numbers in the order of reading: by file, and by offset where a seek is dear."""

    files: list[int]
    which: Ints  # Of those files.
    local: Ints  # The number in that file.
    rows: Ints | None = None  # Where each stood in the order asked, if that was another.

    def as_asked(self, values: Array) -> Array:
        if self.rows is None:
            return values
        asked = np.empty_like(values)
        asked[self.rows] = values
        return asked

    def as_read(self, values: Ints) -> Ints:
        return values if self.rows is None else values[self.rows]


def request_for(numbers: Ints, firsts: Ints, seeks_are_dear: bool) -> Request:
    """`firsts` has each file's first number, and then the number of all records."""
    low, high = (firsts.searchsorted([numbers.min(), numbers.max()], "right") - 1).tolist()
    order = None
    if (low != high or seeks_are_dear) and (numbers[1:] < numbers[:-1]).any():
        order = np.argsort(numbers)
        numbers = numbers[order]
    if low == high:
        return Request([low], np.zeros_like(numbers), numbers - firsts[low], order)
    if high - low < len(numbers):  # Search for the fewer among the more.
        counts = np.diff(numbers.searchsorted(firsts[low : high + 2]))
        files, counts = low + np.flatnonzero(counts), counts[counts > 0]
    else:
        each = firsts.searchsorted(numbers, "right") - 1
        runs = runs_of(each)
        files, counts = each[runs[:-1]], np.diff(runs)
    which = np.repeat(np.arange(len(files)), counts)
    return Request(files.tolist(), which, numbers - np.repeat(firsts[files], counts), order)
