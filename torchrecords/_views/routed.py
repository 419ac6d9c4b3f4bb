"""Columns of the views whose every sample is one sample of a child."""

from collections.abc import Sequence
from typing import Any

from .._kernels.arrays import Ints
from .._schemas.columns import Varying, interleave
from .._schemas.lookup import Lookup, Query
from .keys import Keys
from .protocol import View


class Routed(Lookup):
    """Where there are several requests, the route's notes are the rows that each one fills."""

    def __init__(self, view: View, query: Query) -> None:
        self._view, self._name = view, query.name
        self._children: Sequence[Lookup] = [child.column(query) for child in view.children]

    def take(self, numbers: Ints) -> Any:
        route = self._view.route(Keys.of(numbers))
        parts = [self._children[child].take(keys.numbers) for child, keys in route.requests]
        if len(parts) == 1:
            return parts[0]
        arrays: list[Any] = [part.values if isinstance(part, Varying) else part for part in parts]
        shapes = {array.shape[1:] for array in arrays}
        if len(shapes) > 1:
            raise ValueError(
                f"Feature {self._name!r} has the shapes {sorted(shapes)} in the datasets that are "
                "joined here. Take each one's column."
            )
        return interleave(parts, route.notes)

    def renew(self, numbers: Ints) -> None:
        for child, keys in self._view.route(Keys.of(numbers)).requests:
            self._children[child].renew(keys.numbers)
