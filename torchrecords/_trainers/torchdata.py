"""torchdata's StatefulDataLoader, which hands a loaded state to its workers and not to us."""

# ruff: noqa: SLF001 (torchdata has no public way to learn these things)

from collections.abc import Mapping
from typing import Any

from .callers import callers

_MODULE = "torchdata.stateful_dataloader.stateful_dataloader"


def state_being_loaded() -> Mapping[str, Any] | None:
    """What the dataset or its iterator saved, if a loader is starting from a state that has it."""
    state = _loaders_state()
    if state is None:
        return None
    if "_snapshot" in state:
        state = state["_snapshot"]["_worker_snapshots"].get("worker_0") or {}
    of_iterator = (state.get("fetcher_state") or {}).get("dataset_iter_state")
    saved: Mapping[str, Any] | None = of_iterator or state.get("dataset_state")
    return saved


def resumed_without_dataset(iterator: Any) -> bool:
    """Whether a new iterator comes from a state that a wrapper kept the dataset out of."""
    if type(iterator).__module__ != _MODULE or hasattr(iterator._dataset, "state_dict"):
        return False
    return _loaders_state() is not None or getattr(iterator, "_num_yielded", 0) > 0


def _loaders_state() -> Any:
    for _, function, frame in callers({_MODULE}):
        if function == "__init__":
            return frame.f_locals.get("next_iter_state")
    return None
