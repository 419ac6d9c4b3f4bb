"""Warnings of what works, but not as the user would want."""

import warnings
import weakref

import numpy as np
from torch.utils.data import get_worker_info

from .._batching.frameworks import trainers_epoch
from .._batching.worker_value import WorkerValue
from .._kernels.arrays import Allocator, new_buffer
from .._views.advancing import AdvancingMixture
from .._views.mapped import Mapped
from .._views.mixed import FixedMixture
from .._views.protocol import Keys, View, descendants
from .._views.rows import Rows
from .._views.stored import Stored
from .._views.walk import Loadable, Reader

_LARGE_RECORD = 64 << 10
_FEW_RUNS = 8

_warned_of: "weakref.WeakSet[Loadable]" = weakref.WeakSet()


class Epoch:
    """The epoch of a map-style dataset, which warns if it matters and nobody sets it."""

    def __init__(self, epoch: int | None = None, follows_trainer: bool | None = None) -> None:
        self._value = WorkerValue(epoch)
        self._read, self._has_checked = 0, False
        self._follows_trainer = follows_trainer  # None until the view has been looked at.

    def copy(self) -> "Epoch":
        return Epoch(self._value.get(), self._follows_trainer)

    def set(self, epoch: int) -> None:
        self._value.set(epoch)
        if trainers_epoch() is None:  # The user's choice stands. Accelerate's is only its count.
            self._follows_trainer = False

    def follow_trainer(self, view: View) -> None:
        if self._follows_trainer is None:
            self._follows_trainer = any(inner.varies for inner in descendants(view))
        if self._follows_trainer and (epoch := trainers_epoch()) not in (None, self._value.get()):
            self._value.set(epoch)

    def get(self) -> int:
        return self._value.get() or 0

    def for_reading(self, view: View, count: int, by_loader: bool) -> int:
        """A loader that indexes one sample at a time shows itself by reading a second epoch."""
        epoch = self._value.get()
        if epoch is None and not self._has_checked:
            self._read += count
            if by_loader or get_worker_info() or self._read > max(1000, len(view)):
                self._has_checked = True
                _warn_of_unset_epoch(view)
        return epoch or 0


def _warn_of_unset_epoch(view: View) -> None:
    for inner in descendants(view):
        if inner.varies and isinstance(inner, Mapped | AdvancingMixture):
            loss = "be augmented alike" if isinstance(inner, Mapped) else "have the same draws"
            _warn_from_one_worker(
                f"Nobody has called set_epoch on this dataset, so every epoch will {loss}. Call "
                "dataset.set_epoch(epoch) before each pass, or use an IterableRecordDataset."
            )
            return


def reader_that_advises(top: View, allocate: Allocator = new_buffer) -> Reader:
    """Reads straight from the files, and warns if most of that work is in vain."""

    def read(view: Loadable, keys: Keys) -> Rows | None:
        if not isinstance(view, Stored):
            if view not in _warned_of and _is_scattered_and_large(view, keys):
                _warned_of.add(view)
                _warn_from_one_worker(
                    "Reading spans or split packs at random parses a whole record for each sample. "
                    f"Faster: {_way_to_read_runs(top)}."
                )
            return None
        rows = view.read(keys, allocate)
        if view.source.inflates_in_vain() and view not in _warned_of:
            _warned_of.add(view)
            _warn_from_one_worker(
                "Reading compressed files at random inflates far more than it uses. Faster: "
                f"{_way_to_read_runs(top)}, or cache_dir= to keep a plain copy."
            )
        return rows

    return read


def _is_scattered_and_large(view: View, keys: Keys) -> bool:
    runs = int(np.count_nonzero(np.diff(np.sort(keys.numbers)) > 1)) + 1
    return runs > _FEW_RUNS and view.cost().sample_bytes >= _LARGE_RECORD


def _way_to_read_runs(top: View) -> str:
    if any(isinstance(inner, FixedMixture) for inner in descendants(top)):
        return "MixedDataset(..., advance=True) in a stream"
    return 'IterableRecordDataset(dataset, batch_size, shuffle="window")'


def warn_if_parts_would_mix(view: View) -> None:
    for inner in descendants(view):
        if inner.varies and not isinstance(inner, Mapped):
            warnings.warn(
                f"After {inner.unsteady()} a record is in another sample in each epoch, and so "
                f"moves between the parts of a split. Call split before {inner.unsteady()}.",
                stacklevel=3,
            )
            return


def _warn_from_one_worker(message: str) -> None:
    worker = get_worker_info()
    if not worker or not worker.id:
        warnings.warn(message, stacklevel=3)
