"""This rank's share of its node's cores, under any launcher."""

import math
import os
import re

from .._arguments import ambient_rank
from .._platform import container_cores, cpu_quota, usable_cores

# From torchrun, Open MPI, MPICH and Intel MPI, and MVAPICH. srun may have started any of them.
_RANKS_ON_THE_NODE = (
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
)
_SLURM_TASKS = ("SLURM_STEP_TASKS_PER_NODE", "SLURM_NTASKS_PER_NODE", "SLURM_TASKS_PER_NODE")
_USUAL_RANKS_ON_A_NODE = 8


def cores_of_rank() -> int:
    """At least 1. A launcher may have bound the rank to its share already, or to a whole socket."""
    own, ranks = usable_cores(), _ranks_on_the_node()
    given = (_number("SLURM_CPUS_ON_NODE"), container_cores(), os.cpu_count())
    of_all_ranks = next((cores for cores in given if cores and cores >= own), own)
    if (quota := cpu_quota()) is not None:
        of_all_ranks = min(of_all_ranks, math.ceil(quota))
    return max(1, min(own, of_all_ranks // ranks))


def _ranks_on_the_node() -> int:
    world_size = ambient_rank()[1]
    # A batch script has Slurm's variables too, though it may run as the only process.
    is_task = world_size > 1 or "SLURM_STEP_ID" in os.environ
    counts = map(_number, _RANKS_ON_THE_NODE + (_SLURM_TASKS if is_task else ()))
    return next(filter(None, counts), min(world_size, _USUAL_RANKS_ON_A_NODE))


def _number(variable: str) -> int | None:
    """Slurm writes "8(x2),4" for three nodes, the fullest first."""
    match = re.match(r"\d+", os.environ.get(variable, ""))
    return int(match[0]) if match else None
