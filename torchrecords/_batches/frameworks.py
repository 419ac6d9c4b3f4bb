"""Workarounds for torch's DataLoader and for trainers, each with its reason.

None imports the trainer that it is for. Where one offers no hook, we look for it among our callers.
"""

import inspect
import warnings
from collections.abc import Iterator
from types import FrameType


def _callers(frame: FrameType | None = None) -> Iterator[tuple[str, FrameType]]:
    """Each caller's module and frame, the nearest first."""
    frame = frame or inspect.currentframe()
    while frame:
        yield frame.f_globals.get("__name__", ""), frame
        frame = frame.f_back


def warn_if_accelerate_shards_again() -> None:
    """Accelerate takes every dataset to be whole on every rank, and leaves no mark on it."""
    if any(module == "accelerate.data_loader" for module, _ in _callers()):
        warnings.warn(
            "This stream is already sharded by rank, and accelerator.prepare() shards it "
            "again, which loses records. Leave its loader out of prepare(), or pass rank=0 and "
            "world_size=1.",
            stacklevel=3,
        )
