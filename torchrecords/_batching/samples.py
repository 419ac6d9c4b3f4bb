"""Single samples: real dicts, tuples and lists, of a subclass where they carry a layout."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from torch.utils import _pytree

from .._containers.records import Place
from .._schemas.columns import Varying, take
from .layout import Layout, layout_of
from .tensors import converted, is_plain, unpadded

_Carrier = TypeVar("_Carrier", bound="Carrier")

_BATCHED_ALIKE_BY_TORCH = {torch.Tensor, int, bytes, str}


class Carrier:
    """Takes a sample's layout to torch's `default_collate`, which is told nothing else of it."""

    layout: Layout = {}  # noqa: RUF012 (never changed in place)
    locate: Callable[[], Place] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"layout": self.layout}


class Sample(Carrier, dict[Any, Any]):
    """A dict that remembers how its variable-length and list values are batched."""

    def copy(self) -> "Sample":
        return with_layout(Sample(self), self.layout, self.locate)

    def __or__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        return with_layout(Sample({**self, **other}), layout_in(other) | self.layout, self.locate)

    def __ror__(self, other: Any) -> Any:
        return Sample(other) | self if isinstance(other, dict) else NotImplemented


class TupleSample(Carrier, tuple[Any, ...]):
    pass


class ListSample(Carrier, list[Any]):
    pass


def with_layout(
    sample: _Carrier, layout: Layout, locate: Callable[[], Place] | None = None
) -> _Carrier:
    sample.layout, sample.locate = layout, locate
    return sample


def layout_in(sample: Any) -> Layout:
    return sample.layout if isinstance(sample, Carrier) else {}


def carrying(value: Any, layout: Layout, locate: Callable[[], Place] | None) -> Any:
    """What the user's code returned, in a type that says how to batch it."""
    if isinstance(value, dict | Mapping):  # The first is far quicker to ask.
        if not layout and set(map(type, value.values())) <= _BATCHED_ALIKE_BY_TORCH:
            return dict(value)
        return with_layout(Sample(value), layout, locate)
    if hasattr(value, "_fields"):  # A named tuple cannot carry anything, but its parts can.
        return type(value)(*(carrying(part, layout, locate) for part in value))
    if isinstance(value, tuple):
        return with_layout(TupleSample(value), layout, locate)
    return with_layout(ListSample(value), layout, locate) if isinstance(value, list) else value


def to_samples(column: Any, count: int, layout: Layout | None = None) -> list[Any]:
    """Copies, so that keeping one sample does not keep its batch."""
    if is_plain(column):
        return [torch.from_numpy(column[row, ...].copy()) for row in range(count)]
    if isinstance(column, dict):
        return _dicts(column, count, layout)
    if not isinstance(column, Varying):
        if column.dtype.hasobject:
            return list(converted(column))
        return [converted(column[row, ...].copy()) for row in range(count)]
    ranges = pairwise(column.offsets.tolist())
    if isinstance(column.values, Varying):
        return [unpadded(take(column.values, np.arange(*own))) for own in ranges]
    values = np.asarray(column.values)
    return [converted(values[start:stop].copy()) for start, stop in ranges]


def _dicts(column: dict[str, Any], count: int, layout: Layout | None) -> list[Any]:
    if not layout and all(map(is_plain, column.values())):  # The usual case, in the fewest calls.
        pairs = column.items()
        return [{k: torch.from_numpy(own[n, ...].copy()) for k, own in pairs} for n in range(count)]
    layout = layout or layout_of(column)
    samples: list[Any] = [with_layout(Sample(), layout) if layout else {} for _ in range(count)]
    for key, inner in column.items():
        for sample, value in zip(samples, to_samples(inner, count), strict=True):
            sample[key] = value
    return samples


class _Shape(tuple[Any, ...]):
    """What torch's tree functions keep of a sample: its keys, and aside from those its layout."""

    layout: Layout


def _flattened(sample: Any) -> tuple[list[Any], _Shape]:
    shape = _Shape(sample if isinstance(sample, dict) else ())
    shape.layout = sample.layout
    return list(sample.values() if isinstance(sample, dict) else sample), shape


def _register_as_tree(kind: type[Any]) -> None:
    """torch's tree functions go by the exact type, and would take a subclass for a leaf."""

    def rebuilt(values: Any, shape: _Shape) -> Any:
        items = zip(shape, values, strict=True) if kind is Sample else values
        return with_layout(kind(items), shape.layout)

    def with_keys(sample: Any) -> tuple[list[Any], _Shape]:
        values, shape = _flattened(sample)
        keys: list[Any] = [_pytree.MappingKey(key) for key in shape]
        keys = keys or [_pytree.SequenceKey(n) for n in range(len(values))]
        return list(zip(keys, values, strict=True)), shape

    _pytree.register_pytree_node(kind, _flattened, rebuilt, flatten_with_keys_fn=with_keys)


CARRIERS = (Sample, TupleSample, ListSample)
for _kind in CARRIERS:
    _register_as_tree(_kind)
