"""Choosing among a data set's features by path, for `features` and `decode_images`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .schema import Leaf

Paths = str | Iterable[str] | Mapping[str, Any]


def choose(argument: str, paths: Paths, among: list[Leaf], noun: str = "feature") -> list[Leaf]:
    """The leaves at the paths or under them."""
    chosen = {}
    for path in _flattened(argument, paths):
        matches = {leaf.key: leaf for leaf in among if f"{leaf.key}/".startswith(f"{path}/")}
        if not matches:
            keys = [leaf.key for leaf in among]
            raise ValueError(f"{argument}: there is no {noun} {path!r} among {keys}.")
        chosen.update(matches)
    return list(chosen.values())


def _flattened(argument: str, paths: Any) -> Iterator[str]:
    if isinstance(paths, str):
        yield paths
    elif isinstance(paths, Mapping):  # Nested, as TFDS's PartialDecoding takes them.
        for key, inner in paths.items():
            if inner is True or inner is None:
                yield key
            elif inner is not False:
                yield from (f"{key}/{path}" for path in _flattened(argument, inner))
    elif isinstance(paths, Iterable):
        for inner in paths:
            yield from _flattened(argument, inner)
    else:
        raise TypeError(
            f"{argument} takes paths, such as ['label', 'steps/action'], and got {paths!r}. Types "
            "and shapes come from features.json: change them with map."
        )
