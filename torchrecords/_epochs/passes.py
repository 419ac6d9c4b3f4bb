"""Passes of loaders other than RecordLoader: noticing that one begins, and giving it an epoch.

A pass is noticed in the loader's own process: at its first read, before it forks or pickles a
worker, or as it sets persistent workers going again. Workers are then told.
"""

import itertools
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from torch.utils.data import Dataset, get_worker_info

from .._platform import at_fork
from .._trainers import accelerate, dataloader, lightning, torchdata, transformers
from .worker_value import NO_CHANGES, Changes, WorkerValue, live_values


class Pass(NamedTuple):
    """One iteration of a loader, as a dataset needs to know it."""

    number: int  # No other pass in this process has it.
    epoch: int
    is_part: bool = False  # Whether its sampler keeps to chosen indices.
    batch_size: int | None = None  # How many of a stream's items go into a batch.
    drops_last: bool = False
    is_shared_out: bool = False  # Whether its samples are then divided among the ranks.
    batches_done: int = 0  # By the run that it resumes, for a stream to leave out.
    is_counted_by_trainer: bool = False
    follows_looks: bool = False  # Whether looks at one batch have used up an epoch.
    has_lost_count: bool = False  # Whether it resumes from a state that does not hold the epoch.
    refusal: str | None = None
    changes: Changes = NO_CHANGES  # Of worker values, up to a restart of persistent workers.


class Loaded(ABC):
    """The side of a dataset or a stream that a beginning pass deals with."""

    ATTRIBUTE = "_shared_epoch"

    @abstractmethod
    def count_keys(self) -> list[object]:
        """With whom a new loader shares a count, the nearest first."""

    @abstractmethod
    def first_epoch(self) -> int: ...

    @abstractmethod
    def begin(self, epoch: int) -> None: ...

    @abstractmethod
    def epoch_in(self, state: Mapping[str, Any]) -> int | None:
        """Of a state that torchdata is loading."""

    @abstractmethod
    def refusal(self, collate_fn: Any, batch_size: int | None) -> str | None: ...


class Uncounted:
    """Marks the dataset of a DataLoader that works for a RecordLoader, which counts for itself."""


class _Latest(NamedTuple):
    """What the next pass needs to know of the one before."""

    epoch: int
    told: int | None  # The epoch of Accelerate's loader, or else of the sampler.
    tally: dataloader.Tally
    is_resumed: bool  # Then one batch may be all that was left.
    looks: int  # How many passes in a row before it took only one batch.


class _Followed(NamedTuple):
    """Kept on a loader's iterator."""

    watcher: dataloader.Watcher
    current: WorkerValue[Pass]


_MARK = "_torchrecords"  # Our attribute on an iterator or a fetcher.
_numbers = itertools.count()
_latest: "weakref.WeakKeyDictionary[Any, _Latest]" = weakref.WeakKeyDictionary()
_for_worker = threading.local()  # A fork keeps the value of the thread that made it.
_of_this_worker: list[WorkerValue[Pass]] = []


def current_pass() -> Pass | None:
    """The pass of the loader that is reading, in its own process or in a worker."""
    if get_worker_info():
        return _of_this_worker[0].get() if _of_this_worker else None
    value = value_for_workers()
    return value.get() if value else None


def number_in_worker() -> int | None:
    """Tells a worker's passes apart, which `current_pass` may not.

    A worker can still be on a pass that its parent has left, and it then sees the parent's next.
    """
    fetcher = dataloader.fetcher_of_worker() if get_worker_info() else None
    return vars(fetcher).setdefault(_MARK, next(_numbers)) if fetcher else None


def value_for_workers() -> WorkerValue[Pass] | None:
    iterator = dataloader.calling_iterator()
    if iterator is None or isinstance(dataloader.dataset_of(iterator), Uncounted):
        return None
    if _MARK not in vars(iterator):
        watcher = dataloader.Watcher(iterator, _restarted)
        begun = _begin(iterator, watcher.tally)
        setattr(iterator, _MARK, _Followed(watcher, WorkerValue(begun)))
    followed: _Followed = vars(iterator)[_MARK]
    return followed.current


def inherit(value: WorkerValue[Pass] | None) -> None:
    """Called in a new process, with its parent's `value_for_workers`."""
    _of_this_worker[:] = [value] if value else []


def forget(key: object) -> None:
    """The next pass takes its epoch from those that know better, and counts on from none."""
    _latest.pop(key, None)


def _restarted(iterator: Any) -> None:
    followed: _Followed = vars(iterator)[_MARK]
    begun = _begin(iterator, followed.watcher.tally)
    followed.current.set(begun._replace(changes=_changes_so_far()))


def _changes_so_far() -> Changes:
    """Passes are left out, or each would hold all that came before it."""
    return {
        value.key: change
        for value in live_values()
        if (change := value.latest_change()) and not isinstance(change.value, Pass)
    }


def _begin(iterator: Any, tally: dataloader.Tally) -> Pass:
    top = dataloader.dataset_of(iterator)
    dataset, own = next(_ours_within(top), (top, None))
    prepared, counted = accelerate.count(), lightning.count()
    keys = own.count_keys() if own else [top]
    if not prepared:  # skip_first_batches makes another loader of the same run.
        keys.insert(0, dataloader.loader_key(iterator))
    before = next(filter(None, map(_latest_of, keys)), None)
    epoch, looks = _count_on(before, iterator, prepared, own.first_epoch() if own else 0)

    told = prepared.epoch if prepared else dataloader.samplers_epoch(iterator)
    trainers = counted.epoch if counted else transformers.epoch()
    state = torchdata.state_being_loaded()
    saved = own.epoch_in(state) if own and state else None
    known = _first_known(trainers, saved, _if_news(told, before, prepared))
    if known is not None:
        epoch, looks = known, 0
    latest = _Latest(epoch, told, tally, bool(prepared and prepared.is_resumed), looks)
    for key in keys:
        with suppress(TypeError):  # A list of indices, say, cannot be a key.
            _latest[key] = latest
    if own:
        own.begin(epoch)
        if counted and counted.epoch:  # On a resume Lightning does so after workers have started.
            dataloader.tell_samplers(iterator, counted.epoch)

    size = dataloader.batch_size(iterator)
    inner, ranks = accelerate.unsharded(top)
    is_direct = inner is dataset
    return Pass(
        number=next(_numbers),
        epoch=epoch,
        is_part=dataloader.samples_a_part(iterator),
        batch_size=size * ranks if size and is_direct else None,
        drops_last=dataloader.drops_last(iterator),
        is_shared_out=accelerate.shares_out(top),
        batches_done=counted.batches_done if counted and is_direct and not state else 0,
        is_counted_by_trainer=trainers is not None,
        follows_looks=looks > 1,
        has_lost_count=known is None and torchdata.resumed_without_dataset(iterator),
        refusal=own.refusal(dataloader.collate_fn_of(iterator), size) if own else None,
    )


def _count_on(
    before: _Latest | None, iterator: Any, prepared: accelerate.Count | None, first: int
) -> tuple[int, int]:
    """The epoch by the passes that have been made, and how many looks have come just before.

    Only the first of several looks is free, or a loop of them would get one batch for ever.
    """
    if before is None:
        return first, 0
    taken = before.tally.batches()
    if taken == 0:  # Trainers call iter() more than once.
        return before.epoch, before.looks
    is_look = taken is not None and taken <= (prepared.lookahead if prepared else 1)
    if is_look and not before.is_resumed and taken != dataloader.length(iterator):
        return before.epoch + bool(before.looks), before.looks + 1
    return before.epoch + 1, 0


def _if_news(
    told: int | None, before: _Latest | None, prepared: accelerate.Count | None
) -> int | None:
    """A sampler's or Accelerate's epoch, unless that is what it would be had nobody set it."""
    if told is None or (prepared and prepared.is_resumed):
        return told
    if before is None or before.told is None:
        return told if told or prepared else None
    if prepared:
        return None if told - before.told in (0, 1) else told
    return told if told or before.told else None


def _first_known(*epochs: int | None) -> int | None:
    return next((epoch for epoch in epochs if epoch is not None), None)


def _latest_of(key: object) -> _Latest | None:
    with suppress(TypeError):
        return _latest.get(key)
    return None


def _ours_within(dataset: object, depth: int = 8) -> Iterator[tuple[Any, Loaded]]:
    """The datasets of ours that wrappers such as `Subset` hold in their attributes."""
    attributes = getattr(dataset, "__dict__", {})
    if isinstance(own := attributes.get(Loaded.ATTRIBUTE), Loaded):
        yield dataset, own
    elif depth:
        for value in attributes.values():
            if type(value) in (list, tuple) and value and isinstance(value[0], Dataset):
                for inner in value:
                    yield from _ours_within(inner, depth - 1)
            elif isinstance(value, Dataset):
                yield from _ours_within(value, depth - 1)


def _before_fork() -> None:
    _for_worker.value = None if get_worker_info() else value_for_workers()
    if _for_worker.value:
        _for_worker.value.share()


def _after_fork() -> None:
    _for_worker.value = None


at_fork(
    before=_before_fork,
    after_in_parent=_after_fork,
    after_in_child=lambda: inherit(_for_worker.value),
)
