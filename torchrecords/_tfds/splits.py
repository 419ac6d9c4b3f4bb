"""Split names and slices, such as `train[:90%]+val`, as TensorFlow Datasets reads them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

_BOUND = r"(?:(-?[0-9][0-9_]*(?:\.[0-9]+)?)(%|shard)?)?"
_PART = re.compile(rf"([\w.-]+)(?:\[{_BOUND}(:{_BOUND})?\])?")


def select(expression: str, shards: Mapping[str, Sequence[int]]) -> Iterator[tuple[str, range]]:
    """Each split that is named, and its records. `shards` has every split's shard lengths."""
    if not isinstance(expression, str):
        raise TypeError(
            f"split must be one str, got {expression!r:.80}. Write it as 'train[:90%]' or "
            f"'train+test', with one call for each dataset. The folder has {list(shards)}."
        )
    for part in "".join(expression.split()).split("+"):
        found = _PART.fullmatch(part)
        if part == "all" and part not in shards:
            yield from ((name, range(sum(lengths))) for name, lengths in shards.items())
        elif found and found[1] not in shards:
            raise ValueError(f"There is no split {found[1]!r}. The folder has {list(shards)}.")
        elif found and (records := _records(found, shards[found[1]])) is not None:
            yield found[1], records
        else:
            raise ValueError(
                f"Cannot read {part!r} as a split, or its slice is out of bounds. Write it as "
                "'train', 'train[:90%]', 'train[100:200]', 'train[2shard]' or 'train+test'."
            )


def _records(found: re.Match[str], lengths: Sequence[int]) -> range | None:
    name, start, start_unit, colon, stop, stop_unit = found.groups()
    unit, total = start_unit or stop_unit, sum(lengths)
    if start_unit and stop_unit and start_unit != stop_unit:
        return None
    limit = {"%": 100, "shard": len(lengths), None: total}[unit]
    bounds: list[Any] = [None if text is None else float(text) for text in (start, stop)]
    if any(b is not None and (abs(b) > limit or (b % 1 and unit != "%")) for b in bounds):
        return None
    if None not in bounds and _from_start(bounds[0], limit) > _from_start(bounds[1], limit):
        raise ValueError(
            f"The slice {found[0]!r} is reversed: it starts after it ends. To go around the end, "
            f"add two slices, as in '{name}[80%:]+{name}[:20%]'."
        )
    scale = total if unit == "%" else limit
    first, last = (b if b is None else round(b * scale / max(1, limit)) for b in bounds)
    if first is not None and not colon:
        if unit != "shard" or first == limit:
            return None
        last = first + 1 or None
    chosen = range(scale)[first:last]
    if unit != "shard":
        return chosen
    edges = [0, *accumulate(lengths)]
    return range(edges[chosen.start], edges[chosen.stop])


def _from_start(bound: float, limit: int) -> float:
    return bound + limit if bound < 0 else bound
