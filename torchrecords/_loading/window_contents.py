"""Which records a window must hold, and how a window that is too large is cut."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from .._kernels.arrays import Ints, distinct
from .._order.geometry import Window
from .._views.keys import Keys
from .._views.protocol import View
from .._views.stored import is_stored
from .._views.walk import Loadable, needs

TABLE_BYTES = 16  # For each record: its start and its size.


class Contents:
    """What must be held to deliver some samples, and how many bytes that is as stored."""

    def __init__(self, view: View, window: Window, epoch: int) -> None:
        self.samples, self.places, self.epoch = window.samples, window.places, epoch
        wanted: dict[Loadable, list[Ints]] = defaultdict(list)
        for inner, numbers in needs(view, Keys.of(window.ascending, epoch)):
            if len(numbers) and (not is_stored(inner) or inner.source.cost.has_runs):
                wanted[inner].append(numbers)
        self.numbers = {inner: _union(parts) for inner, parts in wanted.items()}
        self.sizes = {inner: _sizes(inner, numbers) for inner, numbers in self.numbers.items()}
        self.size = sum(int(own.sum()) + TABLE_BYTES * len(own) for own in self.sizes.values())


def _union(parts: list[Ints]) -> Ints:
    numbers = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return numbers if (numbers[1:] > numbers[:-1]).all() else distinct(numbers)


def _sizes(view: Loadable, numbers: Ints) -> Ints:
    if is_stored(view):
        return view.source.sizes(numbers)
    beneath = needs(view.children[0], Keys.of(numbers))
    total = sum(int(_sizes(inner, own).sum()) for inner, own in beneath)
    return np.full(len(numbers), total // len(numbers))


def within_bytes(view: View, window: Window, epoch: int, window_bytes: int) -> Iterator[Contents]:
    """Windows are planned by the mean record. One of much larger records is held in pieces."""
    cost = view.cost()
    # Where samples share records, a window also holds the rest of those that its blocks cut.
    limit = 2 * window_bytes + 4 * cost.unit_bytes if cost.unit_bytes else 1.25 * window_bytes

    def pieces(whole: Contents) -> Iterator[Contents]:
        count = min(math.ceil(whole.size / window_bytes), len(whole.samples))
        if whole.size > limit and count > 1:
            cuts = np.linspace(0, len(whole.samples), count + 1).astype(int).tolist()
            windows = (_between(whole, slice(*pair)) for pair in pairwise(cuts))
            parts = [Contents(view, part, epoch) for part in windows]
            if not cost.unit_bytes or sum(part.size for part in parts) < 2 * whole.size:
                for part in parts:
                    yield from pieces(part)
                return
        yield whole

    return pieces(Contents(view, window, epoch))


def _between(whole: Contents, rows: slice) -> Window:
    return Window.of(whole.samples[rows], None if whole.places is None else whole.places[rows])
