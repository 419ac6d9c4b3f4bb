"""Making the stock DataLoader fast: light rows, and their entry in torch's default_collate."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from .._features.columns import concatenate, signature, take
from .ragged import Ragged
from .tensors import Batching, Sample, padded, to_batch, to_sample
from .transport import for_the_trip


class Row(MutableMapping[str, Any]):
    """One record of a parsed batch. It becomes a sample of its own when anyone looks into it."""

    __slots__ = ("_columns", "_number", "_sample")

    def __init__(self, columns: dict[str, Any], number: int) -> None:
        self._columns, self._number = columns, number
        self._sample: dict[str, Any] | None = None

    def _opened(self) -> dict[str, Any]:
        if self._sample is None:
            self._sample = to_sample(self._columns, self._number)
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
        return Sample.of, (dict(self), _batching_of(self))

    def copy(self) -> dict[str, Any]:
        return self._opened().copy()


def opened(sample: Any) -> Any:
    return sample._opened() if type(sample) is Row else sample


def transformed(sample: Any, transform: Callable[[Any], Any]) -> Any:
    """A value that a transform moves unchanged into a new dict is still batched as declared."""
    declared = {id(sample[key]): (sample[key], how) for key, how in _batching_of(sample).items()}
    result = transform(sample)
    if type(result) is not dict or not declared:
        return result
    kept = {key: declared[id(value)][1] for key, value in result.items() if id(value) in declared}
    return Sample.of(result, kept)


def _batching_of(sample: Any) -> dict[str, Batching]:
    sample = opened(sample)
    return sample.batching if isinstance(sample, Sample) else {}


def _collate(samples: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    columns = _unopened_columns(samples)
    if columns is not None:
        return for_the_trip(to_batch(columns))
    batching, batch = _batching_of(samples[0]), {}
    for key in samples[0]:
        values = [sample[key] for sample in samples]
        how = batching.get(key)
        if (
            how
            and how.varies
            and isinstance(values[0], torch.Tensor | Ragged)
            and _has_rows(values)
        ):
            batch[key] = padded(Ragged._of(values), how)
        elif how and (how.as_list or isinstance(values[0], list)):
            batch[key] = padded(values, how)
        else:
            batch[key] = collate(values, collate_fn_map=collate_fn_map)
    return for_the_trip(batch)


def _has_rows(values: list[Any]) -> bool:
    return getattr(values[0], "ndim", 1) > 0


def _unopened_columns(samples: Sequence[Any]) -> dict[str, Any] | None:
    """The batch straight from its columns, if every sample is a Row that nobody has opened."""
    numbers = [row._number for row in samples if type(row) is Row and row._sample is None]
    if len(numbers) < len(samples):
        return None
    rows, first = np.array(numbers), samples[0]._columns
    if all([row._columns is first for row in samples]):  # noqa: C419 (a list is faster)
        return dict(take(first, rows))
    parents = {id(row._columns): row._columns for row in samples}
    if any(signature(columns) != signature(first) for columns in parents.values()):
        return None
    owners = np.array([id(row._columns) for row in samples])
    places = [np.flatnonzero(owners == owner) for owner in parents]
    parts = [take(columns, rows[at]) for columns, at in zip(parents.values(), places, strict=True)]
    return dict(take(concatenate(parts), np.argsort(np.concatenate(places))))


default_collate_fn_map[Row] = default_collate_fn_map[Sample] = _collate
