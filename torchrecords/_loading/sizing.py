"""Which shuffle suits a view, and how large its blocks, rounds and windows are.

All of this follows from the data and the arguments, and never from the machine.
"""

import math
import warnings

from .._order.geometry import UNITS_IN_A_BLOCK, Geometry
from .._order.rounds import Layout
from .._views.advancing import BLOCK_BYTES
from .._views.protocol import View, descendants
from .._views.stored import stored_views

_DEFAULT_WINDOW, _LARGEST_DEFAULT_WINDOW = 64 << 20, 1 << 30
_UNITS_IN_A_WINDOW = 16 * UNITS_IN_A_BLOCK
# Row groups are held decoded, and reach 100 MB. A block can be one of them, as no block cuts one.
_ROW_GROUPS_IN_A_WINDOW, _LARGEST_DECODED_WINDOW = 16, 512 << 20
_FEWEST_BLOCKS, _MOST_BLOCKS = 4, 32
# Each small record read at random costs a system call, and a seek if it is not in the page cache.
_LARGE_DATA, _SMALL_RECORD = 32 << 20, 32 << 10
_MANY_SOURCES = 16
_FEWEST_RECORDS_TO_MIX = 16
_FEWEST_LANES_FOR_A_RANK = 4
_STRATA_IN_A_LANE_BITS = 3  # So that a job can grow to eight processes for each lane.


def suitable_shuffle(view: View) -> str:
    """What `shuffle=True` means."""
    if view.cost().wants_windows:
        return "window"
    files = [stored for stored in stored_views(view) if stored.source.cost.has_runs]
    sizes = [(len(stored), stored.cost().sample_bytes) for stored in files]
    in_small_records = sum(count * size for count, size in sizes if size < _SMALL_RECORD)
    # A window parses the records of all sources in one call, and reading at random cannot.
    is_wide_mixture = len(files) > _MANY_SOURCES and view.cost().sample_bytes < _SMALL_RECORD
    return (
        "window"
        if in_small_records > _LARGE_DATA or (is_wide_mixture and view.draws())
        else "global"
    )


def default_window_bytes(view: View) -> int:
    cost = view.cost()
    units = _ROW_GROUPS_IN_A_WINDOW if _is_in_row_groups(view) else _UNITS_IN_A_WINDOW
    largest = _LARGEST_DECODED_WINDOW if _is_decoded(view) else _LARGEST_DEFAULT_WINDOW
    fitting = int(units * cost.unit_bytes * cost.growth)
    is_mixed = any(inner.draws() for inner in descendants(view))
    if is_mixed and cost.wants_windows:  # Room for a whole block of each source.
        fitting = max(fitting, len(stored_views(view)) * BLOCK_BYTES)
    return max(_DEFAULT_WINDOW, min(fitting, largest))


def _is_decoded(view: View) -> bool:
    return any(stored.source.cost.decoded for stored in stored_views(view))


def _is_in_row_groups(view: View) -> bool:
    return _is_decoded(view) and view.edges() is not None


def geometry_of(view: View, window_bytes: int) -> Geometry:
    cost = view.cost()
    geometry = Geometry.fitting(
        window_bytes, cost.sample_bytes, cost.compressed, cost.remote, cost.unit_bytes, cost.growth
    )
    if not _is_in_row_groups(view):
        return geometry
    block = max(geometry.window // _MOST_BLOCKS, int(cost.unit_bytes / max(1, cost.sample_bytes)))
    return geometry._replace(block=max(1, min(block, geometry.window // _FEWEST_BLOCKS)))


def window_layout(size: int, geometry: Geometry, lanes: int | None, ranks: int) -> Layout:
    """By default a round fills one window on each rank."""
    if lanes is None:
        fitting = max(1, geometry.window // geometry.block) * ranks
        lanes = min(fitting, max(-(-size // geometry.block), _FEWEST_LANES_FOR_A_RANK * ranks))
    depth = (lanes - 1).bit_length() + _STRATA_IN_A_LANE_BITS
    return Layout("window", geometry.block, lanes, depth)


def warn_if_windows_cannot_mix(view: View, window_bytes: int, batch: int) -> None:
    window = geometry_of(view, window_bytes).window
    cuts = filter(None, (inner.records_cut() for inner in descendants(view) if len(inner)))
    for records, cost in cuts:
        # By bytes, as a selection or a mixture leaves fewer samples of each record in a window.
        held = window * view.cost().sample_bytes / max(1, cost.unit_bytes)
        wanted = min(records, _FEWEST_RECORDS_TO_MIX, batch if batch > 1 else records)
        if held < wanted and window < len(view):
            enough = math.ceil(window_bytes * min(records, 2 * wanted) / held / 2**20)
            warnings.warn(
                f"A window of {window_bytes:,} bytes holds the spans of about "
                f"{max(1, round(held))} of the {records:,} records, so a batch mixes few of them. "
                f"Pass window_bytes={enough << 20} ({enough:,} MiB) or more.",
                stacklevel=3,
            )
            return
