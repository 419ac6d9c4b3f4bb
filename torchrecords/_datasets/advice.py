"""Advice on reads that give the right result, but far more slowly than they could."""

import warnings
import weakref

import numpy as np
from torch.utils.data import get_worker_info

from .._kernels.arrays import Allocator, new_buffer
from .._views.keys import Keys
from .._views.protocol import View, descendants
from .._views.rows import Rows
from .._views.stored import is_stored
from .._views.walk import Loadable, Reader

_LARGE_RECORD = 64 << 10
_FEW_RUNS = 8

_warned_of: "weakref.WeakSet[Loadable]" = weakref.WeakSet()


def reader_that_advises(top: View, allocate: Allocator = new_buffer) -> Reader:
    """Reads straight from the files, and warns if most of that work is in vain."""

    def read(view: Loadable, keys: Keys) -> Rows | None:
        if not is_stored(view):
            if view not in _warned_of and _is_scattered_and_large(view, keys):
                _warned_of.add(view)
                _warn_from_one_worker(
                    "Reading spans or split packs at random parses a whole record for each sample. "
                    f"Faster: {_way_to_read_runs(top)}."
                )
            return None
        rows = view.read(keys, allocate)
        if view.source.wastes_inflated_bytes() and view not in _warned_of:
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
    if any(inner.name == "MixedDataset" and not inner.varies for inner in descendants(top)):
        return "a stream of a MixedDataset without advance=False"
    return 'IterableRecordDataset(dataset, batch_size, shuffle="window")'


def _warn_from_one_worker(message: str) -> None:
    worker = get_worker_info()
    if not worker or not worker.id:
        warnings.warn(message, stacklevel=3)
