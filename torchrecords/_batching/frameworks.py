"""Workarounds for torch's DataLoader and for trainers, each with its reason.

None imports the trainer that it is for. Where one offers no hook, we look for it among our callers.
"""

# ruff: noqa: SLF001, RUF100 (what the frameworks keep private is read here)

import inspect
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

import torch
from torch.utils.data import get_worker_info
from torch.utils.data._utils.collate import collate_tensor_fn, default_collate_fn_map

from .._order.position import Position, Stage
from .._order.progress import Progress


def _callers(frame: FrameType | None = None) -> Iterator[tuple[str, FrameType]]:
    """Each caller's module and frame, the nearest first."""
    frame = frame or inspect.currentframe()
    while frame:
        yield frame.f_globals.get("__name__") or "", frame
        frame = frame.f_back


# torch's DataLoader


def worker_result_queue() -> Any:
    """The queue to the parent of this worker, torch's or torchdata's, or None if it is not found.

    A dataset has no say in how batches are sent, and a collate_fn may run after it.
    """
    main_thread = sys._current_frames().get(threading.main_thread().ident or 0)
    for _, frame in _callers(main_thread):
        if frame.f_code.co_name == "_worker_loop":
            return frame.f_locals.get("data_queue")
    return None


def collate_in_private_memory() -> None:
    """In a worker torch stacks into a new named segment, which only its own transport gains by."""
    if default_collate_fn_map[torch.Tensor] is collate_tensor_fn:
        default_collate_fn_map[torch.Tensor] = _stack


def _stack(tensors: Sequence[torch.Tensor], *, collate_fn_map: Any = None) -> Any:
    if tensors[0].is_nested or tensors[0].layout != torch.strided:
        return collate_tensor_fn(tensors)  # Which says why it cannot.
    return torch.stack(list(tensors))


# Lightning

_LIGHTNING = re.compile(r"(?:lightning\.pytorch|pytorch_lightning)\.(.+)")
_TRAINING_LOOPS = ("loops.fit_loop", "loops.training_epoch_loop")
_DATA_HANDLERS = ("utilities.combined_loader", "utilities.data")


def _lightnings_fit_loop() -> Any:
    """The loop, if it is handling its training data: not validating, nor running a user's hook."""
    is_handling_data = False
    for module, frame in _callers():
        if match := _LIGHTNING.match(module):
            is_handling_data |= match[1] in _DATA_HANDLERS
            if match[1].startswith("loops.") and match[1].endswith("_loop"):
                is_training = is_handling_data and match[1] in _TRAINING_LOOPS
                return frame.f_locals["self"].trainer.fit_loop if is_training else None
    return None


def position_under_lightning(
    loader: object, position: Position, load: Callable[[Mapping[str, Any]], Progress]
) -> Position | None:
    """Where a RecordLoader's iteration must start, if it is for Lightning's training loop.

    Lightning tells only a sampler the epoch, and only after iter(), so a new loader would start
    from 0. It saves a loader's state, but leaves it unloaded after an epoch's end, and when
    estimated_stepping_batches made the loader before the checkpoint was read.
    """
    loop = _lightnings_fit_loop()
    if loop is None:
        return None
    state = _take_unloaded_state(loop, loader)
    if state is None:
        return position.caught_up(_lightnings_epoch(loop))
    if _resumes_mid_epoch(loop):
        return position.resumed(load(state)).begun()
    # Only the epoch is taken, as training may go on with other data.
    next_epoch = int(state.get("epoch", 0)) + bool(state.get("position"))
    return position.resumed(position.start.at_epoch(next_epoch))


def loaded_under_lightning(position: Position) -> Position:
    """With max_steps it loads a state even if limit_train_batches had ended that epoch."""
    loop = _lightnings_fit_loop()
    if loop and position.start.position and not _resumes_mid_epoch(loop):
        return position.resumed(position.start.at_epoch(position.start.epoch + 1))
    return position


def lightning_overruns_epoch() -> bool:
    """With max_steps it asks for one batch more of the epoch that its checkpoint had finished.

    That would be the next epoch's first, and it would then drop the rest of that epoch.
    """
    loop = _lightnings_fit_loop()
    if not (loop and loop.restarting):
        return False
    return bool(loop.epoch_loop.batch_progress.current.completed >= loop.max_batches)


def _lightnings_epoch(loop: Any) -> int:
    """The epoch of the next batch. current_epoch lags until a resume is complete."""
    # estimated_stepping_batches starts the loader when the checkpoint is read but not yet restored.
    checkpoint = getattr(loop.trainer._checkpoint_connector, "_loaded_checkpoint", {})
    if saved := checkpoint.get("loops", {}).get("fit_loop"):
        epochs, batches = saved["epoch_progress"], saved["epoch_loop.batch_progress"]
    elif getattr(loop, "is_resuming", False):
        epochs = loop.epoch_progress.state_dict()
        batches = loop.epoch_loop.batch_progress.state_dict()
    else:
        return int(loop.trainer.current_epoch)
    is_open = epochs["total"]["started"] > epochs["total"]["processed"]
    return int(epochs["current"]["processed"] + (is_open and batches["is_last_batch"]))


def _resumes_mid_epoch(loop: Any) -> bool:
    batches = loop.epoch_loop.batch_progress
    return bool(loop.restarting and batches.current.processed and not batches.is_last_batch)


def _take_unloaded_state(loop: Any, loader: object) -> Any:
    """There is one for each of the loop's loaders that has a state, in their order."""
    states = getattr(loop, "_combined_loader_states_to_load", None)
    if not states:
        return None
    loaders = loop._combined_loader.flattened
    stateful = [one for one in loaders if hasattr(one, "load_state_dict")]
    if len(stateful) != len(states) or loader not in stateful:
        return None
    place = stateful.index(loader)
    state, states[place] = states[place], None
    return state


def warn_if_lightning_repeats(position: Position) -> None:
    """For a stream in a stock DataLoader. Of it Lightning asks nothing but the length."""
    if position.stage is not Stage.NEW:
        return
    loop = _lightnings_fit_loop()
    if loop and _lightnings_epoch(loop):
        warnings.warn(
            "Lightning never calls a stream's set_epoch, so every epoch has the order of the "
            "first. Use RecordLoader(stream) in place of this DataLoader.",
            stacklevel=3,
        )


# Accelerate, and Hugging Face's Trainer, which loads through it


def _accelerates_loader() -> Any:
    """The loader that prepare() or skip_first_batches() made, if it is being iterated."""
    for module, frame in _callers():
        if module == "accelerate.data_loader" and frame.f_code.co_name == "__iter__":
            caller = frame.f_locals.get("self")
            if hasattr(caller, "base_dataloader"):
                return caller
    return None


def warn_if_accelerate_misreads(world_size: int) -> None:
    """Accelerate makes a loader of its own around a stream, and leaves no mark on the stream."""
    loader = _accelerates_loader()
    if loader is None:
        return
    if type(loader).__name__ != "SkipDataLoader":
        if world_size > 1:
            warnings.warn(
                "This stream is already sharded by rank, and accelerator.prepare() shards it "
                "again, which loses records. Leave its loader out of prepare(), or pass rank=0 and "
                "world_size=1.",
                stacklevel=3,
            )
    elif any(module == "transformers.trainer" for module, _ in _callers()):
        warnings.warn(
            "The Trainer resumes by skipping batches in a loader of its own, which it does not "
            "tell the epoch, so this stream may repeat and lose records. Load the RecordLoader's "
            "state and return it from get_resumed_dataloader(), as docs/frameworks.md shows.",
            stacklevel=3,
        )


def warn_if_accelerate_replaced_loader() -> None:
    """For a stream that has a RecordLoader, and is being told its epoch."""
    if _accelerates_loader() is not None:
        warnings.warn(
            "accelerator.prepare() has put a loader of its own in place of the RecordLoader, whose "
            "epoch and state_dict() no longer say what is read. Leave it out of prepare().",
            stacklevel=4,
        )


# Any trainer


def trainers_epoch() -> int | None:
    """The epoch of the trainer whose loader is calling, for a map-style dataset.

    Lightning never calls a dataset's set_epoch. Accelerate does, but not if a sampler that has
    one lies under two batch samplers, as the Trainer's does on several ranks or after a resume.
    Samplers ask for the dataset's length as an epoch begins, before any worker is given an index.
    """
    if get_worker_info():  # A forked one has its parent's callers, as they were at the fork.
        return None
    if (loader := _accelerates_loader()) is not None:
        return getattr(loader, "iteration", None)
    # Lightning also asks for lengths itself, but only when workers have started on the epoch.
    is_iterating = any(
        module.endswith(".combined_loader") and frame.f_code.co_name in ("__iter__", "__next__")
        for module, frame in _callers()
    )
    loop = _lightnings_fit_loop() if is_iterating else None
    return _lightnings_epoch(loop) if loop else None
