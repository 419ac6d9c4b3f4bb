"""Loops over the values that a JSON library returned: the twin of `native/json_values.c`."""

from itertools import chain
from typing import Any

from .arrays import Array


def copy_numbers(lists: list[list[Any]], out: Array, as_floats: bool) -> bool:
    """Fill `out`, of int64 or of float64, with the items of all the lists.

    False if one is neither an int that int64 holds nor, with `as_floats`, a float.
    """
    items = list(chain.from_iterable(lists))
    for item in items:
        if not (
            -(2**63) <= item < 2**63 if type(item) is int else as_floats and type(item) is float
        ):
            return False
    out[:] = items
    return True


def find_too_deep(values: list[Any], most: int) -> int:
    """The position of the first value with more than `most` levels of lists and dicts, or -1."""
    return next((at for at, value in enumerate(values) if _is_too_deep(value, most)), -1)


def _is_too_deep(value: Any, most: int) -> bool:
    level = [value]
    for _ in range(most + 1):
        nested = [v.values() if type(v) is dict else v for v in level if type(v) in (list, dict)]
        if not nested:
            return False
        level = list(chain.from_iterable(nested))
    return True
