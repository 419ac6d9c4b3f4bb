"""Ranges and choices in a name, as in `train-{000..099}.tar` and `{train,test}-*`."""

import math
import os
import re
from itertools import product

from ..._errors import printable
from ..location import is_url, public_name

_MOST_NAMES = 1_000_000
_BRACES = re.compile(r"\{(\d{1,18}\.\.\d{1,18}|[^{},]*(?:,[^{},]*)+)\}")
_RANGE = re.compile(r"(\d+)\.\.(\d+)")
_WEB_QUERY = re.compile(r"(?:\w+::)*https?://[^?]*(\?.*)", re.DOTALL)


def expand_braces(pattern: str) -> list[str]:
    """The names in the order of a shell. A local path that exists stands for itself."""
    if "{" not in pattern or (not is_url(pattern) and os.path.lexists(pattern)):
        return [pattern]
    query = found[1] if (found := _WEB_QUERY.fullmatch(pattern)) else ""
    # Fixed text and the insides of braces alternate.
    parts = _BRACES.split(pattern.removesuffix(query))
    choices = [_choices(part, pattern) if odd % 2 else [part] for odd, part in enumerate(parts)]
    _require_few(math.prod(map(len, choices)), pattern)
    return ["".join(chosen) + query for chosen in product(*choices)]


def _choices(inside: str, pattern: str) -> list[str]:
    if not (ends := _RANGE.fullmatch(inside)):
        return inside.split(",")
    first, last = int(ends[1]), int(ends[2])
    _require_few(abs(last - first) + 1, pattern)
    is_padded = any(len(end) > 1 and end.startswith("0") for end in ends.groups())
    width = max(map(len, ends.groups())) if is_padded else 0
    step = 1 if first <= last else -1
    return [str(number).zfill(width) for number in range(first, last + step, step)]


def _require_few(count: int, pattern: str) -> None:
    if count > _MOST_NAMES:
        raise ValueError(
            f"'{printable(public_name(pattern))}' stands for {count:,} names, and the limit is "
            f"{_MOST_NAMES:,}. Check its braces."
        )
