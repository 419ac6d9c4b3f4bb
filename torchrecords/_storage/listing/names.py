"""The parts of a listed path or URL, and lists of them for messages."""

import os
from collections.abc import Collection, Iterable

from ..._errors import printable
from ..._platform import with_forward_slashes
from ..location import is_url, public_name, split_url

_MOST_NAMED = 20


def plain_path(path: str) -> str:
    """A path with forward slashes, or a URL without its query and the other links of its chain."""
    if not is_url(path):
        return with_forward_slashes(path)
    url = split_url(path)
    if not url.is_web:  # Only there does a question mark start a query.
        url = split_url(path, query=False)
    return url.root + url.path


def name_of(path: str) -> str:
    return plain_path(path).rpartition("/")[2]


def in_order(paths: Iterable[str]) -> list[str]:
    """Sorted alike on every system, whatever its separator."""
    return sorted(paths, key=lambda path: path.replace(os.sep, "/"))


def some_of(paths: Collection[str]) -> str:
    names = [printable(public_name(path)) for path in in_order(paths)[:_MOST_NAMED]]
    more = f" and {len(paths) - len(names):,} more" if len(paths) > len(names) else ""
    return ", ".join(names) + more
