"""RecordDataset: the map-style interface, and its implementation over a RecordSource."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
from torch.utils.data import Dataset, default_collate

from .._batches.collate import Row, opened, transformed
from .._batches.tensors import to_batch, to_sample
from .._batches.transport import for_the_trip
from .._errors import RowError
from .._features.columns import Column, between, resolved
from .._features.decoder import Decoder, Payloads
from .._formats.records import Place, Records
from .._kernels.arrays import Ints
from .._sources.source import ReadCost, RecordSource

Transform = Callable[[Any], Any]


class RecordDataset(Dataset[Any], ABC):
    """A numbered sequence of records. Safe under threads, fork and spawn; small when pickled."""

    __module__ = "torchrecords"
    _fetch_bytes = 2 << 20  # Worth reading at once. Parsed, integers take up to eight times that.

    @abstractmethod
    def __len__(self) -> int: ...

    def __getitem__(self, index: Any) -> Any:
        numbers = self._numbers([_one_index(index)])
        return opened(self._samples(self._fetch(numbers), 1)[0])

    def __getitems__(self, indices: Iterable[Any]) -> list[Any]:
        """The samples, read and parsed together. DataLoader calls this."""
        if self._overrides_getitem():
            return [self[index] for index in indices]
        numbers = self._numbers(indices)
        return self._samples(self._fetch(numbers), len(numbers))

    def read_batch(self, indices: Iterable[Any]) -> Any:
        """The batch that a DataLoader would make of these records."""
        if self._overrides_getitem():
            return default_collate(self.__getitems__(indices))
        numbers = self._numbers(indices)
        return self._batch(self._fetch(numbers), len(numbers))

    def locate(self, index: Any) -> Place:
        """A record's (path, number in that file, offset in its uncompressed bytes)."""
        return self._locate(int(self._numbers([_one_index(index)])[0]))

    def _numbers(self, indices: Any) -> Ints:
        given = np.asarray(indices if hasattr(indices, "__getitem__") else list(indices))
        if given.ndim != 1 or (len(given) and given.dtype.kind not in "iu"):
            raise TypeError(f"Indices must be a flat sequence of integers, got {indices!r:.80}.")
        size, lowest = len(self), given.min(initial=0)
        if len(given) and (lowest < -size or given.max() >= size):
            wrong = lowest if lowest < -size else given.max()
            raise IndexError(f"Index {wrong} is out of range for {size:,} records.")
        numbers = given.astype(np.int64, copy=False)
        return numbers % size if lowest < 0 else numbers

    def _overrides_getitem(self) -> bool:
        return type(self).__getitem__ is not RecordDataset.__getitem__

    @property
    @abstractmethod
    def _cost(self) -> ReadCost: ...

    @abstractmethod
    def _identity(self) -> str:
        """The same text for the same records, wherever the files are."""

    @abstractmethod
    def _locate(self, number: int) -> Place: ...

    @abstractmethod
    def _fetch(self, numbers: Ints) -> Any:
        """Read and parse. It runs none of the user's code, so read-ahead threads may call it."""

    @abstractmethod
    def _between(self, fetched: Any, start: int, stop: int) -> Any:
        """What `_fetch` would have returned for some neighbouring rows."""

    @abstractmethod
    def _samples(self, fetched: Any, count: int) -> list[Any]: ...

    def _batch(self, fetched: Any, count: int) -> Any:
        return for_the_trip(default_collate(self._samples(fetched, count))) if count else []


def _one_index(index: Any) -> int:
    if not hasattr(index, "__index__") or np.ndim(index):
        raise TypeError(f"An index must be an integer, got {index!r:.80}. Use read_batch for many.")
    number = operator.index(index)
    if abs(number) >= 2**63:
        raise IndexError(f"Index {number} is out of range.")
    return number


def require_record_dataset(dataset: object) -> None:
    """For wrappers that read through `_fetch`, and so could not honour anything else."""
    if not isinstance(dataset, RecordDataset):
        raise TypeError(
            f"Expected a torchrecords dataset, got {type(dataset).__name__}. To join data sets, "
            "pass all their files to one, or use MixedDataset. To split one, choose among its "
            "files, or give the Subset to a stock DataLoader."
        )
    if dataset._overrides_getitem():
        raise TypeError(
            f"{type(dataset).__name__} overrides __getitem__, which batched reads do not call. "
            "Move that code into transform=."
        )


@cache
def _keep_batch_memory() -> None:
    """Stop glibc from giving each batch's memory back, only to fault it in again for the next.

    It keeps freed blocks up to the size of the largest it has had to unmap, so show it a large one.
    """
    np.empty(24 << 20, np.uint8)


class SourceDataset(RecordDataset):
    """Records from a source, through a decoder, through the user's transform."""

    def __init__(
        self, source: RecordSource, decoder: Decoder | None, transform: Transform | None
    ) -> None:
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be callable, got {transform!r}.")
        self._source, self._decoder, self.transform = source, decoder, transform
        _keep_batch_memory()

    def __len__(self) -> int:
        return len(self._source)

    def __repr__(self) -> str:
        parts = [repr(self._source), *[repr(self._decoder)] * bool(self._decoder)]
        return f"{type(self).__name__}({len(self):,} records in {', '.join(parts)})"

    @property
    def _cost(self) -> ReadCost:
        return self._source.cost

    def _identity(self) -> str:
        return self._source.identity()

    def _locate(self, number: int) -> Place:
        return self._source.locate(number)

    def _fetch(self, numbers: Ints) -> Column:
        return self._decode(self._source.read(numbers), numbers)

    def _decode(self, records: Records, numbers: Ints) -> Column:
        try:
            columns: Column = resolved((self._decoder or Payloads())(records))
            return columns
        except RowError as error:
            raise error.kind(error.problem, *self._locate(int(numbers[error.row]))) from None

    def _between(self, fetched: Column, start: int, stop: int) -> Any:
        return between(fetched, start, stop)

    def _samples(self, fetched: Column, count: int) -> list[Any]:
        if self.transform is not None:
            return [transformed(to_sample(fetched, row), self.transform) for row in range(count)]
        if isinstance(fetched, dict):
            return [Row(fetched, row) for row in range(count)]
        if isinstance(fetched, np.ndarray) and fetched.dtype.hasobject:
            return list(fetched.tolist())
        return [to_sample(fetched, row) for row in range(count)]

    def _batch(self, fetched: Column, count: int) -> Any:
        if self.transform is not None:
            return super()._batch(fetched, count)
        return for_the_trip(to_batch(fetched))
