"""Finding a Feature's key, such as "meta/id", in nested dicts and lists."""

import reprlib
from typing import Any

from .._errors import RowError, printable

_MOST_KEYS_LISTED = 50


def values_at(values: list[Any], key: str) -> list[Any]:
    """What each value holds under `key`, or None. The key "" is a value that is no dict.

    A stored key that has slashes in it wins over a path. In a list, a number is a position, and any
    other name is looked up in each item.
    """
    if not key:
        return [value.get("") if type(value) is dict else value for value in values]
    found = []
    for value in values:
        try:
            found.append(value[key] if type(value) is dict and key in value else _find(value, key))
        except RowError as error:
            raise error.at(len(found)) from None
    return found


def _find(value: Any, key: str) -> Any:
    if value is None:
        return None
    if isinstance(value, dict):
        return _find_in_dict(value, key)
    if not isinstance(value, list):
        raise RowError(
            0,
            f"needs an object with the key {key!r}, but there is {shown(value)}. Correct its key.",
        )
    first, slash, rest = key.partition("/")
    if not first.isdecimal():
        return [_find(item, key) for item in value]
    item = value[int(first)] if int(first) < len(value) else None
    return _find(item, rest) if slash else item


def _find_in_dict(value: dict[str, Any], key: str) -> Any:
    if key in value:
        return value[key]
    cut = len(key)
    while (cut := key.rfind("/", 0, cut)) >= 0:
        if key[:cut] in value:
            return _find(value[key[:cut]], key[cut + 1 :])
    return None


def shown(value: Any) -> str:
    """A value, short and safe to print."""
    return "null" if value is None else printable(reprlib.repr(value))


def keys_of(value: Any, missing: str = "") -> str:
    """Words for the keys that a value offers, at the depth where the path `missing` gets lost."""
    name, slash, rest = missing.partition("/")
    if slash and isinstance(value, dict) and isinstance(value.get(name), dict):
        return f"{keys_of(value[name], rest)} in {shown(name)}"
    if not isinstance(value, dict) or not value:
        return "no keys"
    keys, more = list(value)[:_MOST_KEYS_LISTED], len(value) - _MOST_KEYS_LISTED
    listed = f"the keys [{', '.join(map(shown, keys))}]"
    return f"{listed} and {more:,} more" if more > 0 else listed
