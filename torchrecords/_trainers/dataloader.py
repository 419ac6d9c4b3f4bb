"""torch's DataLoader: which iterator is reading, when it starts again, and how far it has come."""

# ruff: noqa: SLF001 (torch has no public way to learn these things)

import weakref
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import Subset, SubsetRandomSampler, _DatasetKind, default_collate

from .callers import callers

_LOADERS = {"torch.utils.data.dataloader", "torchdata.stateful_dataloader.stateful_dataloader"}
_WRAPPERS = "torch.utils.data.dataset"
_FETCHERS = "torch.utils.data._utils.fetch"


def calling_iterator() -> Any:
    """The iterator of the nearest DataLoader among the callers, or None."""
    for _, _, frame in callers(_LOADERS):
        caller = frame.f_locals.get("self")
        if hasattr(type(caller), "_next_data") and hasattr(caller, "_sampler_iter"):
            return caller
    return None


def fetcher_of_worker() -> Any:
    """What reads the dataset in this worker, or None. Each pass has a new one.

    A wrapper may be asking from a thread or a DataLoader of its own.
    """
    fetcher = None
    for module, function, frame in callers(on_main_thread=True):
        if module == _FETCHERS:
            fetcher = frame.f_locals.get("self")
        elif function == "_worker_loop":
            return fetcher or frame.f_locals.get("fetcher")
    return None


def batch_size_of_caller(dataset: object) -> int | None:
    """The batch size of the DataLoader that is asking for the dataset's length, if one is."""
    for _, function, frame in callers(_LOADERS):
        loader = frame.f_locals.get("self")
        if function == "__len__" and getattr(loader, "dataset", None) is dataset:
            return loader.batch_size  # type: ignore[no-any-return, union-attr]
    return None


def worker_result_queue() -> Any:
    """The queue to the parent of the worker that is calling, or None if it is not found."""
    for *_, frame in callers({"torch.utils.data._utils.worker"}):
        return frame.f_locals.get("data_queue")
    return None


def is_read_through_subset() -> bool:
    return any(isinstance(frame.f_locals.get("self"), Subset) for *_, frame in callers({_WRAPPERS}))


def collates_by_default() -> bool:
    """Whether the list that a dataset is making goes to `default_collate`, and to nobody else."""
    for module, _, frame in callers():
        if module == _FETCHERS:
            return frame.f_locals["self"].collate_fn is default_collate
        is_subset = module == _WRAPPERS and isinstance(frame.f_locals.get("self"), Subset)
        if not is_subset and not module.startswith("torchrecords."):
            break
    return False


def samplers(iterator: Any) -> Iterator[Any]:
    """The iterator's sampler, and each that it wraps."""
    sampler = iterator._index_sampler
    while sampler is not None:
        yield sampler
        inner = getattr(sampler, "batch_sampler", None)
        sampler = getattr(sampler, "sampler", None) if inner is None else inner


def loader_key(iterator: Any) -> Any:
    """What stands for the loader, which its iterator does not keep."""
    return iterator._index_sampler


def dataset_of(iterator: Any) -> Any:
    return iterator._dataset


def collate_fn_of(iterator: Any) -> Any:
    return iterator._collate_fn


def drops_last(iterator: Any) -> bool:
    return bool(iterator._drop_last)


def samplers_epoch(iterator: Any) -> int | None:
    for sampler in samplers(iterator):
        if hasattr(sampler, "set_epoch") and type(getattr(sampler, "epoch", None)) is int:
            return int(sampler.epoch)
    return None


def tell_samplers(iterator: Any, epoch: int) -> None:
    for sampler in samplers(iterator):
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)


def samples_a_part(iterator: Any) -> bool:
    """Whether the sampler is a list of chosen indices, as when it holds out the rest."""
    *_, innermost = samplers(iterator)
    return isinstance(innermost, SubsetRandomSampler) or hasattr(innermost, "__getitem__")


def batch_size(iterator: Any) -> int | None:
    """How many items the iterator puts in a batch: None if it makes none, 1 if nothing says."""
    sizes = (getattr(sampler, "batch_size", None) for sampler in samplers(iterator))
    return next(filter(None, sizes), 1) if iterator._auto_collation else None


def length(iterator: Any) -> int | None:
    """How many batches a whole pass has, if that can be known."""
    try:
        if iterator._dataset_kind == _DatasetKind.Map:
            return len(iterator._index_sampler)
        return -(-len(iterator._dataset) // (batch_size(iterator) or 1))
    except (TypeError, NotImplementedError):
        return None


class Tally:
    """How many batches one pass of an iterator has given, also once the iterator has gone."""

    def __init__(self, iterator: Any) -> None:
        self._iterator = weakref.ref(iterator)
        self.final: int | None = None

    def batches(self) -> int | None:
        """None if the garbage collector took the iterator, which then leaves no count."""
        iterator = self._iterator() if self.final is None else None
        return self.final if iterator is None else getattr(iterator, "_num_yielded", 0)


class Watcher:
    """Follows an iterator by weak references. It must be kept on the iterator, to end with it."""

    def __init__(self, iterator: Any, on_restart: Callable[[Any], None]) -> None:
        self.tally = Tally(iterator)
        self._attributes: dict[str, Any] = vars(iterator)
        self._iterator = weakref.ref(iterator, self._ended)
        self._on_restart = on_restart
        if iterator._persistent_workers:
            self._watch_indices(iterator)

    def _ended(self, _: object) -> None:
        self.tally.final, self._attributes = self._attributes.get("_num_yielded", 0), {}

    def _watch_indices(self, iterator: Any) -> None:
        """To start again, the iterator drops its indices for new ones before it tells a worker."""
        indices = iterator._sampler_iter
        is_dropped = all(indices is not sampler for sampler in samplers(iterator))
        if not (type(indices).__weakrefoffset__ and is_dropped) and not _has_state(indices):
            indices = iterator._sampler_iter = (index for index in indices)
        self._indices = weakref.ref(indices, self._indices_dropped)

    def _indices_dropped(self, _: object) -> None:
        if (iterator := self._iterator()) is not None:
            self._watch_indices(iterator)
            if not any(function == "__init__" for _, function, _ in callers(_LOADERS)):
                self.tally.final, self.tally = iterator._num_yielded, Tally(iterator)
                self._on_restart(iterator)


def _has_state(indices: object) -> bool:
    return hasattr(indices, "state_dict")
