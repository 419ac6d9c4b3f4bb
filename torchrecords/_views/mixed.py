"""Views drawn from by weight: what all mixtures share, and the one whose epochs are all alike."""

import hashlib
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._kernels.arrays import Ints
from .._order.fixed_draws import draw
from .._order.permutation import Label
from .concatenated import Joining
from .keys import Keys
from .protocol import Cost, Route, View, branches, digest

_WEIGHTS_IN_FULL = 120  # Characters. A state has only a digest of more.


@dataclass(frozen=True)
class Recipe:
    """A mixture's arguments, checked."""

    names: tuple[str, ...]  # The sources' numbers, if the user gave them no names.
    are_named: bool
    phases: Mapping[int, list[float]]  # From a first epoch to weights that sum to 1.
    length: int
    seed: int
    # The names under which this mixture is a source of others. Two mixtures with one seed would
    # otherwise draw the same records from a source that they share.
    outer_names: tuple[str, ...] = ()

    @property
    def label(self) -> Label:
        return self.seed, *self.outer_names

    def begun(self, epoch: int) -> dict[int, list[float]]:
        return {first: weights for first, weights in self.phases.items() if first <= epoch}


class Mixture(Joining):
    def __init__(self, children: Sequence[View], recipe: Recipe) -> None:
        self.children, self.recipe = tuple(children), recipe
        self._branches = branches(self.children)

    def __len__(self) -> int:
        return self.recipe.length

    def settings(self, epoch: int) -> dict[str, Any]:
        recipe = self.recipe
        phases = recipe.begun(epoch)
        weights = repr(phases if len(phases) > 1 else phases[0])
        if len(weights) > _WEIGHTS_IN_FULL:
            weights = hashlib.sha256(weights.encode()).hexdigest()[:16]
        settings = {"view": self.name, "advance": self.varies, "seed": recipe.seed}
        return settings | {"named": recipe.are_named, "weights": weights, "length": recipe.length}

    def route(self, keys: Keys) -> Route:
        return self.routed(keys, self._shares(keys))

    def as_source(self, name: str) -> View:
        children = [child.as_source(name) for child in self.children]
        outer_names = (*self.recipe.outer_names, name)
        return type(self)(children, replace(self.recipe, outer_names=outer_names))

    def over(self, children: Sequence[View]) -> View:
        if all(new is old for new, old in zip(children, self.children, strict=True)):
            return self
        return type(self)(children, self.recipe)

    @abstractmethod
    def _shares(self, keys: Keys) -> Iterator[tuple[int, Ints | slice, Keys]]:
        """For each source that is drawn: its number, its rows of `keys`, and its own keys."""


class FixedMixture(Mixture):
    """The same draws in every epoch."""

    def identity(self, epoch: int) -> str:
        sources = [digest(child, 0) for child in self.children]
        return f"fixed/2 {sources} {self.recipe.phases[0]} {self.recipe.seed} {len(self)}"

    def cost(self) -> Cost:
        # Each source is read at random whatever the order of draws, so windows would not help.
        pairs = zip(self.recipe.phases[0], self.children, strict=True)
        return Cost(math.fsum(weight * child.cost().sample_bytes for weight, child in pairs))

    def in_order_1(self) -> View:
        children = [child.in_order_1() for child in self.children]
        return _FixedMixtureInOrder1(children, replace(self.recipe, outer_names=()))

    def _shares(self, keys: Keys) -> Iterator[tuple[int, Ints | slice, Keys]]:
        recipe, sizes = self.recipe, [len(child) for child in self.children]
        for source, rows, numbers, passes in draw(
            keys.numbers, sizes, recipe.phases[0], recipe.label
        ):
            # No epoch has as many passes as draws, so each pass gets a number of its own.
            epochs = keys.epochs[rows] * len(self) + passes
            yield source, rows, keys[rows].down(numbers, epochs, self._branches[source])


class _FixedMixtureInOrder1(FixedMixture):
    def __init__(self, children: Sequence[View], recipe: Recipe) -> None:
        super().__init__(children, recipe)
        self._branches = [0] * len(children)

    def identity(self, epoch: int) -> str:
        sources = [child.identity(0) for child in self.children]
        return f"{sources} {self.recipe.phases[0]} {self.recipe.seed}"
