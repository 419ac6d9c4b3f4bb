"""What `__getitems__` returns, and its entries in torch's default_collate.

Light rows make the stock DataLoader fast, and the other types carry their layout to it.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.collate import collate, collate_tensor_fn, default_collate_fn_map

from .._errors import RowError
from .._features.columns import interleave, take
from .._formats.records import Place
from .._views.rows import Columns, are_alike
from .by_keys import collate_by_keys, require_same_keys
from .padding import padded
from .ragged import Ragged, ragged_of
from .tensors import Batching, Layout, Sample, to_batch, to_sample


class Row(MutableMapping[str, Any]):
    """One record of a parsed batch. It becomes a sample of its own when anyone looks into it."""

    __slots__ = ("_number", "_rows", "_sample")

    def __init__(self, rows: Columns, number: int) -> None:
        self._rows, self._number = rows, number
        self._sample: dict[str, Any] | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Hugging Face's Trainer removes unused keys only from what passes for a dict."""
        return dict

    def _opened(self) -> dict[str, Any]:
        if self._sample is None:
            self._sample = to_sample(self._rows.column, self._number)
        return self._sample

    def __getitem__(self, key: str) -> Any:
        return self._opened()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._opened()[key] = value

    def __delitem__(self, key: str) -> None:
        del self._opened()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._opened())

    def __len__(self) -> int:
        return len(self._opened())

    def __or__(self, other: dict[str, Any]) -> dict[str, Any]:
        merged = self.copy()
        merged.update(other)
        return merged

    def __repr__(self) -> str:
        return repr(self._opened())

    def __reduce__(self) -> tuple[Any, ...]:
        return Sample.of, (dict(self), batching_of(self))

    def copy(self) -> dict[str, Any]:
        return self._opened().copy()


_rows_of, _number_of, _sample_of = map(operator.attrgetter, ("_rows", "_number", "_sample"))
_open = operator.methodcaller("_opened")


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


def opened(sample: Any) -> Any:
    return _open(sample) if type(sample) is Row else sample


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
            raise _rows_of(sample).located(error.at(_number_of(sample))) from None
        locate = sample.locate if isinstance(sample, Result) else None
        raise error.placed(locate() if locate else None) from None


def _collate(samples: Sequence[Any]) -> Any:
    if (columns := _unopened_columns(samples)) is not None:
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


def _unopened_columns(samples: Sequence[Any]) -> Any:
    """The batch straight from its columns, if every sample is a Row that nobody has opened."""
    count = len(samples)
    if set(map(type, samples)) != {Row} or list(map(_sample_of, samples)).count(None) < count:
        return None
    numbers = np.fromiter(map(_number_of, samples), np.int64, count)
    parents = list(map(_rows_of, samples))
    if parents.count(parents[0]) == count:
        return take(parents[0].column, numbers)
    by_id = {id(parent): parent.column for parent in parents}
    if not are_alike(list(by_id.values())):
        return None
    owners = np.array(list(map(id, parents)))
    places = [np.flatnonzero(owners == owner) for owner in by_id]
    parts = [take(column, numbers[at]) for column, at in zip(by_id.values(), places, strict=True)]
    return interleave(parts, places)


default_collate_fn_map.update(
    dict.fromkeys([Row, Sample, DictResult, TupleResult, ListResult], _collate_and_locate)
)
