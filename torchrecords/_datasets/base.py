"""RecordDataset: the map-style face on a view, and the methods that make more views."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from torch.utils.data import ConcatDataset, Dataset, Subset, default_collate

from .._arguments import integer
from .._batching.collate import Collated
from .._batching.rows import LEFT_OUT, batch_of, decoded, each_sample, samples_of
from .._batching.steps import Map
from .._containers.records import Place
from .._epochs.epoch import Epoch
from .._kernels.arrays import Ints
from .._order.choices import Prefix
from .._storage import Path, StorageOptions
from .._storage.once import made_once
from .._trainers.dataloader import collates_by_default
from .._views.bucketed import bucketed
from .._views.concatenated import Concatenated
from .._views.keys import Keys
from .._views.mapped import Mapped
from .._views.measured import names_in
from .._views.obstacles import require_splittable
from .._views.packed import Packed
from .._views.protocol import View
from .._views.rows import Rows
from .._views.selected import Selected
from .._views.spans import Spans
from .._views.walk import build_within_bytes
from .._writing.save import save
from .advice import reader_that_advises
from .class_names import common_class_names
from .indices import checked_numbers, choice_for, one_number
from .parts import parts_by_key, random_parts
from .view_arguments import budget, map_pads, pack_sides
from .whole_column import whole_column

_LONGEST_DESCRIPTION = 2000


class RecordDataset(Dataset[Any], ABC):
    """A numbered sequence of samples. Safe under threads, fork and spawn; small when pickled."""

    # Nothing here calls a public method on `self`: a subclass may well have `self.split = "train"`.
    __module__ = "torchrecords"

    def __init__(self, view: View | None = None, made_from: Sequence[Dataset[Any]] = ()) -> None:
        """A dataset that is made from others passes its view, and takes on their epoch."""
        self._shared_epoch = Epoch(view, made_from)
        self._take_class_names(made_from)

    def _take_class_names(self, datasets: Sequence[Dataset[Any]]) -> None:
        if (class_names := common_class_names(datasets)) is not None:
            self.class_names = class_names

    @abstractmethod
    def _as_view(self) -> View: ...

    def __copy__(self) -> "RecordDataset":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _shared_epoch=copy.copy(self._shared_epoch))
        return twin

    def __len__(self) -> int:
        return len(self._as_view())

    def __getitem__(self, index: Any) -> Any:
        (sample,) = each_sample(decoded(self._rows(one_number(index, len(self)))))
        return None if sample is LEFT_OUT else sample

    def __getitems__(self, indices: Iterable[Any]) -> list[Any]:
        """The samples, read and parsed together. DataLoader calls this."""
        if _overrides_getitem(self):
            return [self[index] for index in indices]
        rows = self._rows(checked_numbers(indices, len(self)))
        if collates_by_default() and not self._as_view().yields_batches:
            return [Collated(batch_of(rows))]
        return samples_of(rows)

    def read_batch(self, indices: Iterable[Any]) -> Any:
        """The batch that a DataLoader would make of these samples."""
        if _overrides_getitem(self):
            return default_collate(self.__getitems__(indices))
        return batch_of(self._rows(checked_numbers(indices, len(self))))

    def locate(self, index: Any) -> Place:
        """The (path, number in that file, uncompressed offset) of a sample's first record."""
        view, keys = self._reading(one_number(index, len(self)))
        return view.place(keys)

    def set_epoch(self, epoch: int) -> None:
        """The epoch of this dataset and all made from it. Else a loader or trainer counts."""
        self._shared_epoch.set(integer("epoch", epoch))

    def state_dict(self) -> dict[str, Any]:
        """The epoch, for torchdata's StatefulDataLoader."""
        return self._shared_epoch.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._shared_epoch.load_state_dict(state)

    def _reading(self, numbers: Ints) -> tuple[View, Keys]:
        epoch, is_part = self._shared_epoch.reading()
        return self._view_for_parts if is_part else self._as_view(), Keys.of(numbers, epoch)

    @made_once
    def _view_for_parts(self) -> View:
        return self._as_view().with_one_packing()

    def _rows(self, numbers: Ints) -> Rows:
        view, keys = self._reading(numbers)
        return build_within_bytes(view, keys, reader_that_advises(view))

    def select(self, which: Any) -> "RecordDataset":
        """The samples that a slice, a range, indices or a boolean mask chooses."""
        view = Selected(view_of(self), choice_for(which, len(self)))
        return _derived(self, view, f"select({len(view):,} samples)")

    def split(
        self, *fractions: float, seed: int = 0, by: str | None = None
    ) -> tuple["RecordDataset", ...]:
        """Disjoint random parts that cover the dataset, each in stored order.

        With `by`, the part follows from a hash of that key's value: samples that share a value stay
        together, and stay in their part as the data grows.
        """
        view, seed = view_of(self), integer("seed", seed, None)
        if by is None:
            parts = random_parts(len(view), fractions, seed)
        else:
            parts = parts_by_key(view, by, fractions, seed)
        require_splittable(view, by)
        return tuple(
            _derived(self, Selected(view, part), f"split({len(part):,} samples)") for part in parts
        )

    def column(self, key: str, *, lengths: bool = False) -> Any:
        """Each sample's value under `key`, or that value's length.

        Numbers and text give a read-only NumPy array, and variable lengths a Ragged.
        """
        return whole_column(view_of(self), key, bool(lengths))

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
        seed = None if seed is None else integer("seed", seed, None) % 2**64
        view = Mapped(view_of(self), Map(fn, seed, pads=map_pads(pad)), seed)
        return _derived(self, view, f"map({getattr(fn, '__name__', type(fn).__name__)})")

    def pack(
        self,
        key: str | Sequence[str] | Mapping[str, int],
        length: int | None = None,
        *,
        split: bool | str = False,
        pad: Any = None,
        max_records: int | None = None,
    ) -> "RecordDataset":
        """Records end to end in samples of `length` rows, with `segment_ids` and `positions`.

        key:         a feature, a list of equally long ones, or a dict with a length for each.
        split:       True cuts any record at a pack's end, and "long" only those that cannot fit.
        pad:         a value, or a dict of them. By default each feature's own, or else 0.
        max_records: the most records in one pack.
        """
        sides, split, max_records = pack_sides(key, length, split, max_records)
        view = Packed(view_of(self), sides, split, max_records, pad)
        arguments = repr(key) if length is None else f"{key!r}, {length}"
        return _derived(self, view, f"pack({arguments}: {len(view):,} packs)")

    def bucket(
        self, key: str | Sequence[str], tokens: float, *, pad: Any = None
    ) -> "RecordDataset":
        """Whole padded batches of records of like length, with rows x longest at most `tokens`.

        `key` is a sequence, a list of sequences, or a stored number such as a duration. Each padded
        key `k` gains `k_lengths`.
        """
        view = bucketed(view_of(self), names_in(key), budget(tokens), pad)
        return _derived(self, view, f"bucket({key!r}, {tokens}: {len(view):,} batches)")

    def spans(
        self, key: str | Sequence[str], offsets: Any, *, hop: int = 1, pad: bool = False
    ) -> "RecordDataset":
        """A sample for every `hop`th step of a sequence, with the steps at `offsets` from it."""
        view = Spans(view_of(self), names_in(key), offsets, hop, pad)
        lost = f", {view.too_short:,} of {len(self):,} records too short" if view.too_short else ""
        return _derived(self, view, f"spans({key!r}: {len(view):,} samples{lost})")

    def save(
        self,
        path: Path,
        *,
        records_per_shard: int | None = None,
        compression_type: str | None = None,
        resume: bool = False,
        storage_options: StorageOptions = None,
    ) -> "RecordDataset":
        """Runs the dataset once into TFRecord shards, and returns those as a dataset.

        The shards are `path-00000-of-0000N` and so on, with the samples in order. Under torchrun
        every rank calls it, and writes a share. `resume` keeps the shards that an earlier call
        finished.
        """
        view = save(
            view_of(self),
            self._shared_epoch.standing,
            path,
            records_per_shard=records_per_shard,
            compression_type=compression_type,
            resume=resume,
            storage_options=storage_options,
        )
        saved = Derived(view, f"saved({len(view):,} records in {view.source!r})")
        saved._take_class_names([self])  # noqa: SLF001
        return saved


class Derived(RecordDataset):
    """What the methods above return."""

    def __init__(
        self, view: View, description: str, made_from: Sequence[Dataset[Any]] = ()
    ) -> None:
        super().__init__(view, made_from)
        if len(description) > _LONGEST_DESCRIPTION:
            half = _LONGEST_DESCRIPTION // 2
            description = f"{description[:half]} ... {description[-half:]}"
        self._view, self._description = view, description

    def _as_view(self) -> View:
        return self._view

    def __repr__(self) -> str:
        return self._description


def _derived(dataset: RecordDataset, view: View, call: str) -> Derived:
    return Derived(view, f"{dataset!r}.{call}", [dataset])


def concat(datasets: Iterable[Dataset[Any]]) -> RecordDataset:
    """The datasets end to end."""
    given = listed(datasets)
    if not given:
        raise ValueError("concat needs at least one dataset.")
    view = Concatenated.of(list(map(view_of, given)))
    return Derived(view, f"concat({given!r}: {len(view):,} samples)", given)


def listed(datasets: Iterable[Dataset[Any]]) -> list[Dataset[Any]]:
    if isinstance(datasets, Dataset):
        raise TypeError("datasets must be a list of datasets, and this is one dataset.")
    return list(datasets)


def view_of(dataset: object) -> View:
    """For whatever reads through a view, and so could not honour any other way of indexing."""
    if not isinstance(dataset, RecordDataset | Subset | ConcatDataset):
        raise TypeError(
            "Expected a torchrecords dataset, or a Subset or ConcatDataset of such, got "
            f"{type(dataset).__name__}. Wrap any other in from_sequence(dataset, name=...)."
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
