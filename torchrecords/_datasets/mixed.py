"""MixedDataset: several datasets drawn from by weight."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch.utils.data import Dataset

from .._arguments import integer
from .._batching.steps import Label
from .._views.advancing import AdvancingMixture
from .._views.labelled import Labelled
from .._views.mixed import FixedMixture, Recipe
from .._views.protocol import View, descendants
from .base import RecordDataset, listed, view_of

Weights = Sequence[float] | Mapping[str, float]


class MixedDataset(RecordDataset):
    """`length` draws in each epoch, each from a source chosen in proportion to `weights`.

    datasets:   a list, or a dict by name. A state of named sources still loads after the weights
                have changed, or sources have come and gone.
    weights:    a list, a dict by name, or a dict from a first epoch to either.
    length:     by default the sum of the sources' lengths.
    advance:    each epoch goes on where the last one stopped. False gives the same draws in all.
    source_key: a key under which each sample gets its source's number.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        datasets: Iterable[Dataset[Any]] | Mapping[str, Dataset[Any]],
        weights: Weights | Mapping[int, Weights],
        *,
        length: int | None = None,
        seed: int = 0,
        advance: bool = True,
        source_key: str | None = None,
    ) -> None:
        self._datasets, are_named = _by_name(datasets), isinstance(datasets, Mapping)
        views = [
            _source(dataset, name, number, source_key)
            for number, (name, dataset) in enumerate(self._datasets.items())
        ]
        if len({view.yields_batches for view in views}) > 1:
            raise ValueError(
                "Some of these sources give buckets, which are whole batches, and others give "
                "single samples. Call bucket on all of them, or on none."
            )
        sizes = dict(zip(self._datasets, map(len, views), strict=True))
        self._recipe = Recipe(
            names=tuple(sizes),
            are_named=are_named,
            phases=_phases(weights, sizes, are_named, advance),
            length=sum(sizes.values()) if length is None else integer("length", length),
            seed=integer("seed", seed, None),
        )
        self._view = (AdvancingMixture if advance else FixedMixture)(views, self._recipe)
        super().__init__(self._view, list(self._datasets.values()))

    def _as_view(self) -> View:
        return self._view

    def __repr__(self) -> str:
        sources = ", ".join(
            f"{weight:.1%} {f'{name}=' * self._recipe.are_named}{dataset!r}"
            for weight, (name, dataset) in zip(
                self._recipe.phases[0], self._datasets.items(), strict=True
            )
        )
        return f"MixedDataset({len(self):,} draws: {sources})"


def _by_name(datasets: Any) -> dict[str, Dataset[Any]]:
    if not isinstance(datasets, Mapping):
        return {str(number): dataset for number, dataset in enumerate(listed(datasets))}
    if others := [name for name in datasets if not isinstance(name, str)]:
        raise TypeError(f"The names of sources must be str, got {others[0]!r}.")
    return dict(datasets)


def _source(dataset: Dataset[Any], name: str, number: int, key: str | None) -> View:
    view = view_of(dataset).as_source(name)
    inner_draws = filter(None, (inner.draws() for inner in descendants(view)))
    if any(draws.has_phases for draws in inner_draws):
        raise ValueError(
            "A mixture with phases cannot be a source of another, whose passes over it are not "
            "epochs. Mix all the sources at once, and give that mixture the phases."
        )
    if key is None:
        return view
    if not isinstance(key, str):
        raise TypeError(f"source_key must be a str, got {key!r}.")
    return Labelled(view, key, number, Label(key, number))


def _phases(
    weights: Any, sizes: dict[str, int], are_named: bool, advance: bool
) -> dict[int, list[float]]:
    """For each first epoch, weights that sum to 1."""
    if not isinstance(weights, Mapping) or all(isinstance(key, str) for key in weights):
        phases = {0: weights}
    elif not advance:
        raise ValueError("weights by epoch need advance=True: without it all epochs are alike.")
    elif 0 not in weights:
        raise ValueError(f"weights by epoch must start at epoch 0, got the epochs {list(weights)}.")
    else:
        phases = {integer("An epoch in weights", epoch): own for epoch, own in weights.items()}
    if all(isinstance(own, Mapping) for own in phases.values()) and are_named:
        weighed = {name for own in phases.values() for name in own}
        if unused := [name for name in sizes if name not in weighed and weighed <= set(sizes)]:
            raise ValueError(f"The source {unused[0]!r} has no weight. Give it one, or 0.")
    return {e: _shares(_in_order(phases[e], sizes, are_named), sizes) for e in sorted(phases)}


def _in_order(weights: Any, sizes: dict[str, int], are_named: bool) -> list[float]:
    """A weight for each source. A phase may leave out the sources that it does not draw from."""
    if not isinstance(weights, Iterable) or isinstance(weights, str):
        raise TypeError(f"weights must be a list or a dict by name, got {weights!r}.")
    if not isinstance(weights, Mapping):
        return [float(weight) for weight in weights]
    if not are_named:
        raise ValueError("weights by name need named sources: pass the datasets as a dict too.")
    if unknown := [name for name in weights if name not in sizes]:
        raise ValueError(f"weights names {unknown[0]!r}, and the sources are {list(sizes)}.")
    return [float(weights.get(name, 0)) for name in sizes]


def _shares(weights: list[float], sizes: dict[str, int]) -> list[float]:
    if len(weights) != len(sizes):
        raise ValueError(f"Got {len(sizes)} datasets and {len(weights)} weights.")
    if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
        raise ValueError(f"weights must be finite, not negative and not all 0, got {weights}.")
    for (name, size), weight in zip(sizes.items(), weights, strict=True):
        if weight and not size:
            raise ValueError(f"An empty dataset needs weight 0, and source {name!r} has {weight}.")
    total = math.fsum(weights)
    return [weight / total for weight in weights]
