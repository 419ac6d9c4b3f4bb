"""Checking the arguments of map, pack and bucket."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from .._arguments import integer
from .._kernels.packing import MOST_CAPACITY, SPLIT, WHOLE
from .._order.fitting import MOST_LENGTHS
from .._views.measured import names_in
from .._views.packed import Side


def map_pads(pad: Any) -> dict[str, Any]:
    if not isinstance(pad, Mapping | None):
        raise TypeError(f"pad must be a dict from a key to its padding, got {pad!r}.")
    return {str(key): _one_value(key, value) for key, value in (pad or {}).items()}


def pack_sides(
    key: Any, length: Any, split: Any, max_records: Any
) -> tuple[list[Side], bool | str, int | None]:
    """The sides of a pack, and `split` and `max_records` as checked."""
    if split not in (False, True, None, "long"):
        raise ValueError(f'split must be False, True or "long", got {split!r}.')
    split = "long" if split == "long" else bool(split)
    if max_records is not None:
        max_records = _at_most("max_records", max_records, MOST_CAPACITY[WHOLE])
    most = MOST_CAPACITY[SPLIT if split is True and not max_records else WHOLE]
    if not isinstance(key, Mapping):
        if length is None:
            raise TypeError("pack needs a length, or a dict with a length for each key.")
        return [Side(names_in(key), _at_most("length", length, most))], split, max_records
    if length is not None:
        raise TypeError(f"The dict gives each key its length, so leave out length={length!r}.")
    if len(key) > MOST_LENGTHS:
        raise ValueError(f"pack has lengths for {len(key)} keys; the limit is {MOST_LENGTHS}.")
    if split and len(key) > 1:
        raise ValueError(
            "A record with keys of unequal lengths cannot be cut, as its pieces would not belong "
            "together. Leave out split=, and shorten long records in a map."
        )
    lengths = {name: _at_most(f"The length of {name!r}", key[name], most) for name in names_in(key)}
    return [Side([name], own, f"{name}_") for name, own in lengths.items()], split, max_records


def budget(tokens: Any) -> float:
    """A bucket's `tokens`, which for a stored number need not be whole."""
    if not isinstance(tokens, Real) or hasattr(tokens, "__index__"):
        return _at_most("tokens", tokens, 2**63)
    if not 2**-63 < float(tokens) < 2**63:
        raise ValueError(f"tokens must be above 0 and finite, got {tokens}.")
    return float(tokens)


def _at_most(name: str, value: Any, most: int) -> int:
    if (number := integer(name, value, 1)) > most:
        raise ValueError(f"{name} is {number:,}; the limit is {most:,}.")
    return number


def _one_value(key: Any, pad: Any) -> Any:
    if isinstance(pad, bytes | str):
        return pad
    given = np.asarray(pad)
    if given.size != 1 or given.dtype.kind not in "biufc":
        raise TypeError(f"The pad of {key!r} must be one number, bytes or text, got {pad!r}.")
    return given.item()
