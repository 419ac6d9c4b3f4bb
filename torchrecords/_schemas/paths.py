"""The values in nested columns, by names such as "steps/action"."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._kernels.arrays import Array, Ints
from .columns import Column, Deferred, Varying
from .decoder import Path
from .shapes import Uneven


def name_of(path: Path) -> str:
    return "/".join(map(str, path))


def is_under(name: str, prefix: str) -> bool:
    return f"{name}/".startswith(f"{prefix}/")


def leaves(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Everything in nested dicts that is not itself a dict."""
    if isinstance(tree, dict):
        for key, inner in tree.items():
            yield from leaves(inner, (*path, key))
    else:
        yield path, tree


def nested(pairs: Iterable[tuple[Path, Any]]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for (*parents, name), value in pairs:
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    return tree


def find(tree: Any, name: str) -> tuple[Path, Any]:
    """The value of that name or, where it names a dict, the first value in it."""
    found = {name_of(path): (path, value) for path, value in leaves(tree)}
    if name in found:
        return found[name]
    if isinstance(tree, dict):
        for inner, (path, value) in found.items():
            if is_under(inner, name) and name_of(path[:-1]).startswith(name):
                return path, value
        raise ValueError(f"There is no feature {name!r}. The samples have {list(found)}.")
    raise ValueError(
        f"There is no feature {name!r}, as the samples are not dicts. Pass features= to the "
        "dataset, or map its samples to dicts."
    )


def as_varying(column: Column) -> Varying | None:
    """The column as rows along each sample's first axis, if its samples have one."""
    if isinstance(column, Varying):
        return column
    array = column.encoded if isinstance(column, Deferred) else column
    if not isinstance(array, np.ndarray) or array.ndim < 2:
        return None
    count, length, *rest = array.shape
    rows = array.reshape(count * length, *rest)
    values = Deferred(rows, column.decode) if isinstance(column, Deferred) else rows
    return Varying(values, np.arange(count + 1) * length)


def lengths_of(column: Column) -> Ints:
    """Each sample's number of rows; of bytes, for one bytes or text value; or 1 for a number."""
    if (varying := as_varying(column)) is not None:
        return np.diff(varying.offsets)
    array: Array = column.encoded if isinstance(column, Deferred) else column  # type: ignore[assignment]
    if not len(array) or not array.dtype.hasobject:
        return np.ones(len(array), np.int64)
    return np.fromiter(map(length_of, array), np.int64, len(array))


def length_of(value: Any) -> int:
    if value is None:
        return 0
    if isinstance(value, str):
        return len(value.encode(errors="surrogateescape"))
    if isinstance(value, Uneven):
        return len(value.array)
    return len(value) if hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0 else 1
