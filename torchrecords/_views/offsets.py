"""The `offsets` of spans: checking them, and which feature has which."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._arguments import integer
from .._kernels.arrays import Ints
from .._schemas.decoder import Path
from .._schemas.paths import is_under, name_of

_MOST_OFFSETS = 1 << 24
_FARTHEST = 1 << 40  # Far past any record's length, and far from overflowing.

Offsets = range | tuple[int, ...]  # A range stays one, so that it pickles small.


def by_name(offsets: Any) -> dict[str, Offsets]:
    """Offsets that are not a dict get the name ""."""
    if not isinstance(offsets, Mapping):
        return {"": _checked(offsets)}
    for name, own in offsets.items():
        if not isinstance(name, str):
            raise TypeError(f"The keys of offsets must be features' names, got {name!r}.")
        if isinstance(own, Mapping):
            path = f"{name}/{next(iter(own), '...')}"
            raise TypeError(f"offsets takes no nested dicts. Name a path, such as {path!r}.")
    return {name: _checked(own) for name, own in offsets.items()}


def distance(name: str, steps: int) -> int:
    if abs(steps) > _FARTHEST:
        raise ValueError(f"{name} is {steps:,}; the limit is {_FARTHEST:,} steps.")
    return steps


def bounds(offsets: Offsets) -> tuple[int, int]:
    ends = (offsets[0], offsets[-1]) if isinstance(offsets, range) else offsets
    return min(ends), max(ends)


def as_array(offsets: Offsets) -> Ints:
    if isinstance(offsets, range):
        return np.arange(offsets.start, offsets.stop, offsets.step)
    return np.array(offsets)


def name_for_each(paths: list[Path], names: list[str], roots: Sequence[str]) -> dict[Path, str]:
    """The most specific of `names` that covers each feature. A name may leave out its root."""
    prefixes: dict[str, str] = {}
    for name in names:
        whole = [name] if any(is_under(name, root) for root in roots) else []
        candidates = [*whole, *(f"{root}/{name}" for root in roots)]
        found = [own for own in candidates if any(is_under(name_of(p), own) for p in paths)]
        if paths and not found:
            known = list(map(name_of, paths))
            raise ValueError(f"offsets names {name!r}, which is none of {known}.")
        for prefix in found:
            if prefixes.setdefault(prefix, name) != name:
                raise ValueError(f"offsets names {prefix!r} twice. Leave one out.")
    return {
        path: prefixes[prefix]
        for prefix in sorted(prefixes, key=len)
        for path in paths
        if is_under(name_of(path), prefix)
    }


def _checked(given: Any) -> Offsets:
    value = given.tolist() if hasattr(given, "tolist") else given
    offsets: Offsets
    try:
        if isinstance(value, range):
            offsets = value
        elif isinstance(value, Sequence) and not isinstance(value, bytes):
            offsets = tuple(integer("An offset", offset, None) for offset in value)
        else:
            offsets = range(integer("offsets", value, 1))
    except TypeError:
        raise TypeError(
            f"offsets must be a count, a list of integers, or a dict of those, got {given!r:.80}."
        ) from None
    if not offsets or offsets[_MOST_OFFSETS:]:
        raise ValueError(f"offsets takes 1 to {_MOST_OFFSETS:,} integers, got {given!r:.80}.")
    for bound in bounds(offsets):
        distance("An offset", bound)
    return offsets
