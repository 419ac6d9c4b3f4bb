"""Workarounds for torch's DataLoader and for trainers, each with its reason.

None imports the trainer that it is for. Where one offers no hook, we look for it among our callers.
"""

import inspect
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

import torch
from torch.utils.data._utils.collate import collate_tensor_fn, default_collate_fn_map


def _callers(frame: FrameType | None = None) -> Iterator[tuple[str, FrameType]]:
    """Each caller's module and frame, the nearest first."""
    frame = frame or inspect.currentframe()
    while frame:
        yield frame.f_globals.get("__name__", ""), frame
        frame = frame.f_back


def worker_result_queue() -> Any:
    """The queue to the parent of this worker, torch's or torchdata's, or None if it is not found.

    A dataset has no say in how batches are sent, and a collate_fn may run after it.
    """
    main_thread = sys._current_frames().get(threading.main_thread().ident or 0)  # noqa: SLF001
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


def warn_if_accelerate_shards_again() -> None:
    """Accelerate takes every dataset to be whole on every rank, and leaves no mark on it."""
    if any(module == "accelerate.data_loader" for module, _ in _callers()):
        warnings.warn(
            "This stream is already sharded by rank, and accelerator.prepare() shards it "
            "again, which loses records. Leave its loader out of prepare(), or pass rank=0 and "
            "world_size=1.",
            stacklevel=3,
        )
