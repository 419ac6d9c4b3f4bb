"""What packs, buckets and spans share: features that are cut by lengths known beforehand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import RowError, StaleIndexError
from .._kernels.arrays import Ints, offsets_of
from .._schemas.columns import Varying, size_of
from .._schemas.decoder import Path
from .._schemas.paths import as_varying, find, is_under, leaves, lengths_of, name_of
from .keys import Keys
from .protocol import View
from .reconcile import is_uneven
from .reused import Parsed
from .sizes import Sizes
from .walk import build

_PROBES = 3


@dataclass(frozen=True)
class UnevenRows(Varying):
    """Sequences that differ past their first axis. `values` has each one whole, as an Uneven."""


def names_in(key: Any) -> list[str]:
    names = [key] if isinstance(key, str) or not hasattr(key, "__iter__") else list(key)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"key must be a feature's name or a list of names, got {key!r}.")
    return names


def a_few(numbers: Ints) -> Ints:
    return numbers[:: max(1, -(-len(numbers) // _PROBES))]


def probe(
    view: View, numbers: Ints, names: Sequence[str], others: bool, purpose: str
) -> tuple[dict[Path, Varying], float]:
    """Reads these samples, so that a wrong key is an error when the view is made.

    Returns their features, and how many bytes of arrays they take for each that is stored.
    """
    keys = Keys.of(numbers)
    rows = Parsed.of(build(view, keys), view, keys, names, others)
    if not len(keys) and not rows.column:  # A map of nothing has no keys to check.
        return {}, 1
    stored = len(keys) * view.cost().sample_bytes
    growth = max(1, size_of(rows.column) / max(1, stored))
    return dict(sequences(rows.column, names, purpose)), growth


def sequences(tree: Any, names: Sequence[str], purpose: str) -> Iterator[tuple[Path, Varying]]:
    """The features that have these names, or are in dicts that do."""
    for name in names:
        find(tree, name)
        found = [pair for pair in leaves(tree) if name_of(pair[0]) == name]
        for path, column in found or leaves(tree):
            if not is_under(name_of(path), name):
                continue
            if (varying := as_varying(column)) is not None:
                yield path, varying
            elif is_uneven(column):
                yield path, UnevenRows(column, offsets_of(lengths_of(column)), column[0].pad)
            elif len(column) or not column.dtype.hasobject:
                raise ValueError(
                    f"Feature {name_of(path)!r} is one value, and {purpose} needs a "
                    "sequence. Give it a shape that starts with None (with raw=True for "
                    "stored bytes), or map it to one first."
                )


def as_planned(
    rows: Parsed, names: Sequence[str], expected: Ints, sizes: Sizes, purpose: str
) -> dict[Path, Varying]:
    """The features, once each sample is seen to have the length that was planned for."""
    features = dict(sequences(rows.column, names, purpose))
    first = None
    for path, feature in features.items():
        lengths = feature.offsets[rows.picks + 1] - feature.offsets[rows.picks]
        if len(wrong := np.flatnonzero(lengths != expected)):
            row = int(wrong[0])
            found = f"feature {name_of(path)!r} has length {lengths[row]:,}"
            if first is None:
                sizes.renew(rows.keys.numbers[wrong])
                raise rows.located(changed(row, found, f"{expected[row]:,}", purpose))
            apart = "give each its own length in a dict, " if purpose == "pack" else ""
            problem = (
                f"{found}, and {first!r} has {expected[row]:,}. {purpose} needs them equally "
                f"long: {apart}leave one out, or drop such records with select."
            )
            raise rows.located(RowError(row, problem))
        first = first or name_of(path)
    return features


def changed(row: int, found: str, before: str, purpose: str) -> RowError:
    problem = (
        f"{found}, and had {before} when {purpose} measured it. Either the file was edited: make "
        "the dataset again. Or a map beneath does not give the same result each time: move its "
        "random part after."
    )
    return RowError(row, problem, StaleIndexError)
