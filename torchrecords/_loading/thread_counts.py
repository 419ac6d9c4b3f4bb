"""How many threads a stream has by default."""

import os

from .._arguments import ambient_rank
from .._platform import usable_cores

_MOST_READING_THREADS = 4
_MOST_RANKS_ON_A_NODE = 8


def default_threads(has_work: bool, workers: int) -> int:
    """A few suffice to read and parse. Decoding and the user's code get a share of the node."""
    if not has_work:
        return max(1, min(_MOST_READING_THREADS, usable_cores() // workers))
    return max(1, usable_cores() // (_ranks_sharing_the_cores() * workers))


def _ranks_sharing_the_cores() -> int:
    if ranks := os.environ.get("LOCAL_WORLD_SIZE"):  # From torchrun.
        return int(ranks)
    if "SLURM_CPUS_PER_TASK" in os.environ and os.environ.get("SLURM_NTASKS", "1") != "1":
        return 1  # Each rank is a task, and has been given cores of its own.
    return min(ambient_rank()[1], _MOST_RANKS_ON_A_NODE)
