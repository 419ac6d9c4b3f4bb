"""Checks on what callers pass, and the ranks that they leave to the environment."""

import operator
import os
import sys
from typing import Any


def integer(name: str, value: Any, minimum: int | None = 0) -> int:
    if type(value) is not int and (isinstance(value, bool) or not hasattr(value, "__index__")):
        raise TypeError(f"{name} must be an integer, got {value!r}.")
    if minimum is not None and value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}.")
    return operator.index(value)


def one_of(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")
    return value


def ambient_rank() -> tuple[int, int]:
    """This process's rank and the world size: from torch.distributed, else from torchrun."""
    distributed = sys.modules.get("torch.distributed")  # If it is not imported, it is not in use.
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1
