"""MixedDataset: several datasets drawn from by weight."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch.utils.data import Dataset

from .._arguments import integer
from .._batching.steps import Label
from .._views.labelled import Labelled
from .._views.mixed import AdvancingMixture, Mixture
from .._views.protocol import View, descendants
from .base import RecordDataset, listed, view_of


class MixedDataset(RecordDataset):
    """`length` draws in each epoch, each from a source chosen in proportion to `weights`.

    A source runs through one shuffled pass after another. `length` defaults to the sources' total.
    Every epoch has the same draws, or with `advance` the next ones; `weights` may then be a dict
    from a first epoch to weights. `source_key` names a key for the source's number.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        datasets: Iterable[Dataset[Any]],
        weights: Sequence[float] | Mapping[int, Sequence[float]],
        *,
        length: int | None = None,
        seed: int = 0,
        advance: bool = False,
        source_key: str | None = None,
    ) -> None:
        super().__init__()
        self._datasets = listed(datasets)
        views = [_source(dataset, n, source_key) for n, dataset in enumerate(self._datasets)]
        sizes = [len(view) for view in views]
        phases = _phases(weights, sizes, advance)
        draws = sum(sizes) if length is None else integer("length", length)
        seed, self._weights = integer("seed", seed, None), phases[0]
        self._view: View
        if advance:
            self._view = AdvancingMixture(views, phases, draws, seed)
        else:
            self._view = Mixture(views, phases[0], draws, seed)
        pairs = zip(sizes, phases[0], strict=True)
        if length is None and not advance and any(round(n / w) > draws for n, w in pairs if w):
            warnings.warn(
                f"With its default length of {draws:,}, this mixture never draws some records, in "
                "any epoch. Pass advance=True to have each epoch go on where the last one stopped.",
                stacklevel=2,
            )

    def _as_view(self) -> View:
        return self._view

    def __repr__(self) -> str:
        pairs = zip(self._weights, self._datasets, strict=True)
        sources = ", ".join(f"{weight:.1%} {dataset!r}" for weight, dataset in pairs)
        return f"MixedDataset({len(self):,} draws: {sources})"


def _source(dataset: Dataset[Any], number: int, key: str | None) -> View:
    view = view_of(dataset)
    if any(isinstance(v, AdvancingMixture) and len(v.phases) > 1 for v in descendants(view)):
        raise ValueError(
            "A mixture with phases cannot be a source of another, whose passes over it are not "
            "epochs. Mix all the sources at once, and give that mixture the phases."
        )
    if key is None:
        return view
    if not isinstance(key, str):
        raise TypeError(f"source_key must be a str, got {key!r}.")
    return Labelled(view, key, number, Label(key, number))


def _phases(weights: Any, sizes: list[int], advance: bool) -> dict[int, list[float]]:
    """For each first epoch, weights that sum to 1."""
    if not isinstance(weights, Mapping):
        return {0: _shares(weights, sizes)}
    if not advance:
        raise ValueError("weights by epoch need advance=True: without it all epochs are alike.")
    if 0 not in weights:
        raise ValueError(f"weights by epoch must start at epoch 0, got the epochs {list(weights)}.")
    return {integer("An epoch in weights", e): _shares(own, sizes) for e, own in weights.items()}


def _shares(weights: Iterable[float], sizes: list[int]) -> list[float]:
    given = [float(weight) for weight in weights]
    if len(given) != len(sizes):
        raise ValueError(f"Got {len(sizes)} datasets and {len(given)} weights.")
    if not all(0 <= weight < math.inf for weight in given) or not any(given):
        raise ValueError(f"weights must be finite, not negative and not all 0, got {given}.")
    if any(weight and not size for size, weight in zip(sizes, given, strict=True)):
        raise ValueError(f"An empty dataset needs weight 0; the lengths are {sizes}.")
    total = math.fsum(given)
    return [weight / total for weight in given]
