"""Joined datasets whose records are all parsed alike, and so can be parsed in one call.

Otherwise each source's records are parsed apart, and their columns are then interleaved. For a
hundred sources that takes over twice as long.
"""

import pickle
from collections.abc import Callable, Iterator

import numpy as np

from .._containers.records import Records
from .._kernels.arrays import Ints
from .keys import Keys
from .protocol import View, descendants
from .rows import Rows
from .stored import Stored, is_stored, stored_views


class Alike:
    """A view in which all samples pass through one junction of such datasets."""

    def __init__(self, top: View, junction: View) -> None:
        self._top, self._junction = top, junction
        self.example = stored_views(junction)[0]

    @classmethod
    def within(cls, top: View) -> "Alike | None":
        junction = top
        while len(junction.children) == 1 and junction.is_one_to_one:
            junction = junction.children[0]
        if len(junction.children) < 2:
            return None
        if not all(is_stored(view) or view.only_routes for view in descendants(junction)):
            return None
        leaves = stored_views(junction)
        if any(leaf.source.cost.decoded or not leaf.source.cost.has_runs for leaf in leaves):
            return None
        are_alike = len({pickle.dumps(leaf.decoder) for leaf in leaves}) == 1
        return cls(top, junction) if are_alike else None

    def origins(self, keys: Keys) -> Iterator[tuple[Stored, Ints, Ints]]:
        """For each dataset: the numbers of its records among the samples, and their rows."""
        return _origins(self._top, keys, np.arange(len(keys)))

    def build(self, keys: Keys, records: Records) -> Rows:
        """The samples, from the record of each."""
        return self._built(
            self._top, keys, lambda own: self.example.decode(records, own, self._junction)
        )

    def _built(self, view: View, keys: Keys, parse: Callable[[Keys], Rows]) -> Rows:
        if view is self._junction:
            return parse(keys)
        route = view.route(keys)
        return view.assemble(route, [self._built(view.children[0], route.requests[0][1], parse)])


def _origins(view: View, keys: Keys, rows: Ints) -> Iterator[tuple[Stored, Ints, Ints]]:
    if is_stored(view):
        yield view, keys.numbers, rows
        return
    route = view.route(keys)
    for (child, inner), own in zip(route.requests, route.notes or [slice(None)], strict=True):
        yield from _origins(view.children[child], inner, rows[own])
