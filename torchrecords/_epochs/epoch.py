"""The owner of the epoch, for a dataset and its views or for a stream.

The first of these that is there decides: the user's `set_epoch`, a trainer's count, a sampler's
epoch, and the passes that the loader has made.
"""

import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple

from torch.utils.data import ConcatDataset, Subset

from .._batching.sequence import epoch_of_taker
from .._trainers import accelerate, dataloader, transformers
from .._views.protocol import View, descendants
from . import passes
from .worker_value import WorkerValue


class Reading(NamedTuple):
    """How a map-style dataset is being read."""

    epoch: int
    is_part: bool = False  # Through a Subset or chosen indices. Known only if the view varies.


@dataclass(eq=False)
class _Family:
    """What a dataset that depends on the epoch has in common with its views."""

    epoch: int = 0  # The latest that any of them was set to or loaded in.


class Epoch(passes.Loaded):
    """`set_epoch` holds for a dataset and all that is made from it, until it is called again.

    It does not bind the dataset's sources or their other views, or naming an epoch for the
    validation part of a split would keep the training part in it.
    """

    def __init__(self, view: View | None = None, made_from: Iterable[object] = ()) -> None:
        self._holds_packs = view is not None and view.holds_packs
        self._yields_batches = view is not None and view.yields_batches
        self._varies = view is not None and any(inner.varies for inner in descendants(view))
        self._sources = [epoch for dataset in made_from for epoch in _epochs_of(dataset)]
        self._made: weakref.WeakSet[Epoch] = weakref.WeakSet()
        named = [source.named for source in self._sources if source.named is not None]
        self._named = WorkerValue(max(named, default=None))
        has_family = len(self._sources) == 1 and self._sources[0]._varies  # noqa: SLF001
        self._family: _Family = self._sources[0]._family if has_family else _Family()  # noqa: SLF001
        self._join_sources()

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_made": None}
        if get_spawning_popen() is not None:
            state["_pass"] = passes.value_for_workers()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_pass" in state:
            passes.inherit(state.pop("_pass"))
        vars(self).update(state, _made=weakref.WeakSet())
        self._join_sources()

    def __copy__(self) -> "Epoch":
        """It starts where this one stands, and is on its own from then on."""
        twin = object.__new__(type(self))
        own = {"_named": WorkerValue(self.named), "_family": _Family(self._family.epoch)}
        twin.__setstate__({**vars(self), **own, "_sources": []})
        return twin

    @property
    def matters(self) -> bool:
        """Whether one epoch differs from another."""
        return self._varies

    @property
    def named(self) -> int | None:
        return self._named.get()

    @property
    def standing(self) -> int:
        """The epoch of a read that no loader makes."""
        named = self.named
        return self._family.epoch if named is None else named

    def set(self, epoch: int) -> bool:
        """For `set_epoch`. Returns whether the call was the user's, as Accelerate makes one too."""
        if accelerate.calling_loader() is not None:
            if not accelerate.is_starting_a_pass():  # The user has set its count.
                self._forget_passes()
            return False
        self._family.epoch = epoch
        self._name(epoch)
        return True

    def reading(self) -> Reading:
        current = passes.current_pass() if self._varies or transformers.is_imported() else None
        if current and current.refusal:
            raise ValueError(current.refusal)
        if not self._varies:
            return Reading(self.standing)
        is_part = bool(current and current.is_part) or dataloader.is_read_through_subset()
        takers = epoch_of_taker.get()
        is_part |= takers is not None  # A part of that from_sequence may be held out.
        if self.named is not None:
            return Reading(self.standing, is_part)
        if current is None:
            return Reading(self.standing if takers is None else takers, is_part)
        if current.has_lost_count:
            raise ValueError(
                "This StatefulDataLoader resumes a dataset that differs in each epoch, but a "
                "wrapper such as Subset kept the epoch out of its state. Use select, split or "
                "concat in place of the wrapper, or call dataset.set_epoch(e) before each pass."
            )
        return Reading(current.epoch, is_part)

    def state_dict(self) -> dict[str, Any]:
        current = passes.current_pass()
        return {"epoch": current.epoch if current and self.named is None else self.standing}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A pass that torchdata is beginning has found the state by itself."""
        if passes.current_pass() is None:
            self._forget_passes()
            self._family.epoch = state["epoch"]

    def count_keys(self) -> list[object]:
        return [self, self._family]

    def first_epoch(self) -> int:
        return self._family.epoch

    def begin(self, epoch: int) -> None:
        if self.named is None:
            self._family.epoch = epoch

    def epoch_in(self, state: Mapping[str, Any]) -> int | None:
        return state.get("epoch")

    def refusal(self, collate_fn: Any, batch_size: int | None) -> str | None:
        return transformers.admit(collate_fn, batch_size, self._holds_packs, self._yields_batches)

    def _name(self, epoch: int | None) -> None:
        self._named.set(epoch)
        for made in self._made:
            made._name(epoch)  # noqa: SLF001

    def _forget_passes(self) -> None:
        for key in self.count_keys():
            passes.forget(key)

    def _join_sources(self) -> None:
        for source in self._sources:
            source._made.add(self)  # noqa: SLF001


def _epochs_of(dataset: object) -> Iterator[Epoch]:
    if isinstance(dataset, Subset):
        yield from _epochs_of(dataset.dataset)
    elif isinstance(dataset, ConcatDataset):
        for inner in dataset.datasets:
            yield from _epochs_of(inner)
    else:
        yield getattr(dataset, Epoch.ATTRIBUTE)
