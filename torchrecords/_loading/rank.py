"""Which rank a stream reads for. It is looked up at each use, so no copy can hold a stale one."""

import os
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple

from torch.utils.data import get_worker_info

from .._arguments import ambient_rank, integer


class Rank(NamedTuple):
    number: int
    world_size: int


WHOLE = Rank(0, 1)

# By process id. torch.distributed is not initialised in a spawned worker, so its parent tells it.
_spawned_by: dict[int, Rank] = {}


class RankLookup:
    def __init__(self, rank: int | None, world_size: int | None) -> None:
        if (rank is None) != (world_size is None):
            raise ValueError("Pass both rank and world_size, or neither.")
        self.given = None
        if rank is not None:
            self.given = _checked(integer("rank", rank), integer("world_size", world_size, 1))

    def __call__(self) -> Rank:
        inherited = _spawned_by.get(os.getpid()) if get_worker_info() else None
        return self.given or inherited or _checked(*ambient_rank())

    def __getstate__(self) -> tuple[Rank | None, Rank | None]:
        is_needed = get_spawning_popen() is not None and not self.given
        return self.given, self() if is_needed else None

    def __setstate__(self, state: tuple[Any, Any]) -> None:
        self.given, parents = state
        if parents:
            _spawned_by[os.getpid()] = parents


def _checked(rank: int, world_size: int) -> Rank:
    if not 0 <= rank < world_size:
        raise ValueError(f"rank must be below world_size, got {rank} and {world_size}.")
    return Rank(rank, world_size)
