"""RecordDataset: the map-style face on a view, and the methods that make more views."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Dataset, Subset, default_collate

from .._arguments import integer
from .._batching.rows import LEFT_OUT, batch_of, decoded, each_sample, samples_of
from .._batching.steps import Map
from .._batching.tensors import Batching
from .._batching.transport import speed_up_worker
from .._containers.records import Place
from .._kernels.arrays import Array
from .._kernels.packing import BUCKETS, MOST_CAPACITY, SPLIT, WHOLE
from .._order.choices import Prefix
from .._schemas.lookup import Query
from .._views.bucketed import Bucketed
from .._views.concatenated import Concatenated
from .._views.mapped import Mapped
from .._views.packed import Packed
from .._views.protocol import Keys, View, source_of_variation
from .._views.rows import Rows
from .._views.selected import Selected
from .._views.spans import Spans
from .._views.walk import build_within_bytes
from .advice import Epoch, reader_that_advises
from .indices import checked_numbers, choice_for, one_index, random_parts

_COLUMN_AT_ONCE = 1 << 20


class RecordDataset(Dataset[Any], ABC):
    """A numbered sequence of samples. Safe under threads, fork and spawn; small when pickled."""

    # Nothing here calls a public method on `self`: a subclass may well have `self.split = "train"`.
    __module__ = "torchrecords"

    def __init__(self) -> None:
        self._named_epoch = Epoch()

    @abstractmethod
    def _as_view(self) -> View: ...

    def __copy__(self) -> "RecordDataset":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _named_epoch=self._named_epoch.copy())
        return twin

    def __len__(self) -> int:
        view = self._as_view()
        self._named_epoch.follow_trainer(view)  # A sampler asks as each epoch begins.
        return len(view)

    def __getitem__(self, index: Any) -> Any:
        (sample,) = each_sample(decoded(self._rows([one_index(index)], by_loader=False)))
        return None if sample is LEFT_OUT else sample

    def __getitems__(self, indices: Iterable[Any]) -> list[Any]:
        """The samples, read and parsed together. DataLoader calls this."""
        if _overrides_getitem(self):
            return [self[index] for index in indices]
        return samples_of(self._rows(indices, by_loader=True), light=True)

    def read_batch(self, indices: Iterable[Any]) -> Any:
        """The batch that a DataLoader would make of these samples."""
        if _overrides_getitem(self):
            return default_collate(self.__getitems__(indices))
        return batch_of(self._rows(indices, by_loader=False))

    def locate(self, index: Any) -> Place:
        """The (path, number in that file, uncompressed offset) of a sample's first record."""
        numbers = checked_numbers([one_index(index)], len(self))
        return self._as_view().place(Keys.of(numbers, self._named_epoch.get()))

    def set_epoch(self, epoch: int) -> None:
        """For a stock DataLoader, whose persistent workers it reaches. A stream uses its own."""
        self._named_epoch.set(integer("epoch", epoch))

    def _rows(self, indices: Any, by_loader: bool) -> Rows:
        speed_up_worker()
        view, numbers = self._as_view(), checked_numbers(indices, len(self))
        epoch = self._named_epoch.for_reading(view, len(numbers), by_loader)
        return build_within_bytes(view, Keys.of(numbers, epoch), reader_that_advises(view))

    def select(self, which: Any) -> "RecordDataset":
        """The samples that a slice, a range, indices or a boolean mask chooses."""
        view = Selected(view_of(self), choice_for(which, len(self)))
        return Derived(view, f"{self!r}.select({len(view):,} samples)")

    def split(self, *fractions: float, seed: int = 0) -> tuple["RecordDataset", ...]:
        """Disjoint random parts that cover the dataset, each in stored order."""
        view, parts = view_of(self), random_parts(len(self), fractions, integer("seed", seed, None))
        return tuple(
            Derived(Selected(view, part), f"{self!r}.split({len(part):,} samples)")
            for part in parts
        )

    def column(self, key: str, *, lengths: bool = False) -> Array:
        """A read-only array of each sample's value under `key`, or of that value's length."""
        view = view_of(self)
        if not isinstance(key, str):
            raise TypeError(f"key must be a feature's name, such as 'steps/action', got {key!r}.")
        if cause := source_of_variation(view):
            raise ValueError(
                f"After {cause} the samples depend on the epoch, so they have no column. Take the "
                f"column of the dataset before {cause}."
            )
        lookup, size = view.column(Query(key, bool(lengths))), len(view)
        firsts = range(0, max(1, size), _COLUMN_AT_ONCE)
        pieces = [lookup.between(first, min(first + _COLUMN_AT_ONCE, size)) for first in firsts]
        column: Array = np.concatenate(pieces, dtype=np.int64 if lengths else None)
        column.flags.writeable = False
        return column

    def map(
        self,
        fn: Callable[..., Any],
        *,
        seed: int | None = None,
        pad: Mapping[str | int, Any] | None = None,
    ) -> "RecordDataset":
        """Each sample as `fn(sample)`, or with a seed as `fn(sample, rng)`.

        In a stream `fn` runs on several threads. A result of None is left out of its batch. `pad`
        gives the value to pad with for keys that differ in shape.
        """
        if not callable(fn):
            raise TypeError(f"fn must be callable, got {fn!r}.")
        if not isinstance(pad, Mapping | None):
            raise TypeError(f"pad must be a dict from a key to its padding, got {pad!r}.")
        layout = {str(key): Batching(True, value) for key, value in (pad or {}).items()}
        seed = None if seed is None else integer("seed", seed, None) % 2**64
        step = Map(fn, seed, layout=layout)
        name = getattr(fn, "__name__", type(fn).__name__)
        return Derived(Mapped(view_of(self), step, seed), f"{self!r}.map({name})")

    def pack(
        self, key: str | Sequence[str], length: int, *, split: bool = False, pad: Any = 0
    ) -> "RecordDataset":
        """Records end to end in samples of `length` rows, with `segment_ids` and `positions`."""
        length = _capacity("length", length, SPLIT if split else WHOLE)
        view = Packed(view_of(self), key, length, bool(split), pad)
        return Derived(view, f"{self!r}.pack({key!r}, {length}: {len(view):,} packs)")

    def bucket(self, key: str | Sequence[str], tokens: int, *, pad: Any = 0) -> "RecordDataset":
        """Whole padded batches of records of like length, with rows x longest at most `tokens`."""
        view = Bucketed(view_of(self), key, _capacity("tokens", tokens, BUCKETS), pad)
        return Derived(view, f"{self!r}.bucket({key!r}, {tokens}: {len(view):,} batches)")

    def spans(
        self, key: str | Sequence[str], offsets: Any, *, hop: int = 1, pad: bool = False
    ) -> "RecordDataset":
        """A sample for every `hop`th step of a sequence, with the steps at `offsets` from it."""
        view = Spans(view_of(self), key, offsets, hop, pad)
        return Derived(view, f"{self!r}.spans({key!r}: {len(view):,} samples)")


class Derived(RecordDataset):
    """What the methods above return."""

    def __init__(self, view: View, description: str) -> None:
        super().__init__()
        self._view, self._description = view, description

    def _as_view(self) -> View:
        return self._view

    def __repr__(self) -> str:
        return self._description


def concat(datasets: Iterable[Dataset[Any]]) -> RecordDataset:
    """The datasets end to end."""
    given = listed(datasets)
    if not given:
        raise ValueError("concat needs at least one dataset.")
    return Derived(Concatenated.of(list(map(view_of, given))), f"concat({given!r})")


def listed(datasets: Iterable[Dataset[Any]]) -> list[Dataset[Any]]:
    if isinstance(datasets, Dataset):
        raise TypeError("datasets must be a list of datasets, and this is one dataset.")
    return list(datasets)


def view_of(dataset: object) -> View:
    """For whatever reads through a view, and so could not honour any other way of indexing."""
    if not isinstance(dataset, RecordDataset | Subset | ConcatDataset):
        raise TypeError(
            "Expected a torchrecords dataset, or a Subset or ConcatDataset of such, got "
            f"{type(dataset).__name__}."
        )
    if _overrides_getitem(dataset):
        raise TypeError(
            f"{type(dataset).__name__} overrides __getitem__, which batched reads do not call. "
            "Move that code into map() or transform=."
        )
    view: View
    if isinstance(dataset, Subset):
        inner = view_of(dataset.dataset)
        view = Selected(inner, choice_for(dataset.indices, len(inner), masks=False))
    elif isinstance(dataset, ConcatDataset):
        view = Concatenated.of(list(map(view_of, dataset.datasets)))
    else:
        view = dataset._as_view()  # noqa: SLF001 (as a method, this would be public)
    if len(dataset) > len(view):
        raise TypeError(f"{type(dataset).__name__} overrides __len__. Repeat samples with select.")
    return view if len(dataset) == len(view) else Selected(view, Prefix(range(len(dataset))))


def _overrides_getitem(dataset: object) -> bool:
    own = getattr(type(dataset), "__getitem__", None)
    return own not in (RecordDataset.__getitem__, Subset.__getitem__, ConcatDataset.__getitem__)


def _capacity(name: str, value: int, method: int) -> int:
    if integer(name, value, 1) > MOST_CAPACITY[method]:
        raise ValueError(f"{name} is {value:,}; the limit is {MOST_CAPACITY[method]:,}.")
    return operator.index(value)
