"""What `__getitems__` returns, and its entries in torch's default_collate.

Light rows make the stock DataLoader fast, and the other types carry their layout to it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils.data._utils.collate import collate, collate_tensor_fn, default_collate_fn_map

from .._containers.records import Place
from .._errors import RowError
from .by_keys import collate_by_keys, require_same_keys
from .light import Row, opened, place_of, unopened_columns
from .padding import padded
from .ragged import Ragged, ragged_of
from .tensors import Batching, Layout, Sample, to_batch


class Result:
    """What a map returned, in a subclass of its type that says how to batch it."""

    layout: Layout
    locate: Callable[[], Place] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"layout": self.layout}


class DictResult(Result, dict[Any, Any]):
    def copy(self) -> "DictResult":
        twin = DictResult(self)
        vars(twin).update(vars(self))
        return twin


class TupleResult(Result, tuple[Any, ...]):
    pass


class ListResult(Result, list[Any]):
    pass


def as_result(value: Any, layout: Layout, locate: Callable[[], Place]) -> Any:
    result: Result
    if isinstance(value, Mapping):
        result = DictResult(value)
    elif hasattr(value, "_fields"):  # A named tuple cannot carry anything, but its parts can.
        return type(value)(*(as_result(part, layout, locate) for part in value))
    elif isinstance(value, tuple | list):
        result = TupleResult(value) if isinstance(value, tuple) else ListResult(value)
    else:
        return value
    result.layout, result.locate = layout, locate
    return result


def batching_of(sample: Any) -> Layout:
    sample = opened(sample)
    return sample.batching if isinstance(sample, Sample) else {}


def collate_samples(samples: Sequence[Any]) -> Any:
    """As `default_collate`, but a fault in one sample is a RowError, for the caller to locate."""
    if isinstance(samples[0], Result | Row | Sample):
        return _collate(samples)
    return _torch_collate(samples)


def _collate_and_locate(samples: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    try:
        return _collate(samples)
    except RowError as error:
        sample = samples[error.row]
        if type(sample) is Row:
            raise error.placed(place_of(sample)) from None
        locate = sample.locate if isinstance(sample, Result) else None
        raise error.placed(locate() if locate else None) from None


def _collate(samples: Sequence[Any]) -> Any:
    if (columns := unopened_columns(samples)) is not None:
        return to_batch(columns)
    samples = list(map(opened, samples))
    layouts = {id(s.layout): s.layout for s in samples if isinstance(s, Result)}
    if layouts:
        return collate_by_keys(samples, {k: v for one in layouts.values() for k, v in one.items()})
    if any(isinstance(sample, Sample) and sample.is_mixed for sample in samples):
        require_same_keys(samples, (), nested=True)
    first, batch = samples[0], {}
    for key in first:
        values = [sample[key] for sample in samples]
        try:
            batch[key] = _as_declared(values, batching_of(first).get(key), key)
        except (RuntimeError, TypeError, ValueError):
            if not isinstance(first, Sample) or first.fallback is None:
                raise
            batch[key] = collate_by_keys(values, first.fallback, (key,))
    return batch


def _as_declared(values: list[Any], how: Batching | None, key: str) -> Any:
    first = values[0]
    has_rows = isinstance(first, Ragged) or (isinstance(first, torch.Tensor) and first.ndim > 0)
    if how and how.varies and has_rows:
        return padded(ragged_of(values), how.pad, (key,))
    if how and (how.as_list or isinstance(first, list)):
        return padded(values, how.pad, (key,))
    return _torch_collate(values)


def _torch_collate(values: Sequence[Any]) -> Any:
    """In a worker torch would stack into named shared memory, which our transport never needs."""
    functions = default_collate_fn_map
    if functions.get(torch.Tensor) is collate_tensor_fn:
        functions = {**functions, torch.Tensor: lambda tensors, **_: torch.stack(tensors)}
    return collate(values, collate_fn_map=functions)


default_collate_fn_map.update(
    dict.fromkeys([Row, Sample, DictResult, TupleResult, ListResult], _collate_and_locate)
)
