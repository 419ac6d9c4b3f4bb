"""How large a stream's windows are, and how many threads it has."""

import math
import os
import warnings

import numpy as np

from .._arguments import ambient_rank, usable_cores
from .._order.order1.window import GRAINS_IN_A_BLOCK, Geometry
from .._views.mapped import has_work_for_threads
from .._views.mixed import BLOCK_BYTES
from .._views.protocol import View, descendants
from .._views.spans import Spans
from .._views.stored import Stored

_DEFAULT_WINDOW, _LARGEST_DEFAULT_WINDOW = 64 << 20, 1 << 30
_GRAINS_IN_A_WINDOW = 16 * GRAINS_IN_A_BLOCK
_FEWEST_RECORDS_TO_MIX = 16
_MOST_READING_THREADS = 4
_MOST_RANKS_ON_A_NODE = 8


def default_window_bytes(view: View) -> int:
    cost = view.cost()
    fitting = int(_GRAINS_IN_A_WINDOW * cost.grain * cost.growth)
    if has_strata(view) and cost.wants_windows:  # Room for a whole run of each mixed source.
        sources = sum(isinstance(inner, Stored) for inner in descendants(view))
        fitting = max(fitting, sources * BLOCK_BYTES)
    return max(_DEFAULT_WINDOW, min(fitting, _LARGEST_DEFAULT_WINDOW))


def geometry_of(view: View, window_bytes: int) -> Geometry:
    cost = view.cost()
    geometry = Geometry.fitting(
        window_bytes, cost.sample_bytes, cost.compressed, cost.remote, cost.grain, cost.growth
    )
    # Draws come from permuted blocks already. Cutting those again would leave only short runs.
    return geometry._replace(block=max(1, len(view))) if has_strata(view) else geometry


def has_strata(view: View) -> bool:
    return view.strata(np.arange(0), 0) is not None


def warn_if_windows_cannot_mix(
    view: View, geometry: Geometry, window_bytes: int, batch: int
) -> None:
    for spans in (inner for inner in descendants(view) if isinstance(inner, Spans) and len(inner)):
        records = len(spans.children[0])
        # By bytes, as a selection or a mixture leaves fewer samples of each record in a window.
        held = geometry.window * view.cost().sample_bytes / max(1, spans.cost().grain)
        wanted = min(records, _FEWEST_RECORDS_TO_MIX, batch if batch > 1 else records)
        if held < wanted and geometry.window < len(view):
            enough = math.ceil(window_bytes * min(records, 2 * wanted) / held / 2**20)
            warnings.warn(
                f"A window of {window_bytes:,} bytes holds the spans of about "
                f"{max(1, round(held))} of the {records:,} records, so a batch mixes few of them. "
                f"Pass window_bytes={enough << 20} ({enough:,} MiB) or more.",
                stacklevel=3,
            )
            return


def default_threads(view: View, workers: int, has_collate_fn: bool) -> int:
    """A few suffice to read and parse. Decoding and the user's code get a share of the node."""
    if not has_work_for_threads(view) and not has_collate_fn:
        return max(1, min(_MOST_READING_THREADS, usable_cores() // workers))
    return max(1, usable_cores() // (_ranks_sharing_the_cores() * workers))


def _ranks_sharing_the_cores() -> int:
    if ranks := os.environ.get("LOCAL_WORLD_SIZE"):  # From torchrun.
        return int(ranks)
    if "SLURM_CPUS_PER_TASK" in os.environ and os.environ.get("SLURM_NTASKS", "1") != "1":
        return 1  # Each rank is a task, and has been given cores of its own.
    return min(ambient_rank()[1], _MOST_RANKS_ON_A_NODE)
