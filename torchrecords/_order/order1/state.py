"""The loader's state of version 1, as `docs/formats.md` specifies it."""

from collections.abc import Mapping
from typing import Any

from ..._arguments import integer, one_of
from ..geometry import Geometry
from ..progress import Progress, Run
from ..state import count_in, damaged
from .deal import Deal
from .plan import MOST_DEALS, Layout

VERSION = ORDER = 1
_MOST_LANES = 1 << 24  # Reading a deal takes an array with an entry for each.


def dump_state(data: str, seed: int, progress: Progress, shuffle: str) -> dict[str, Any]:
    layout = progress.layout or Layout(shuffle)
    return {
        "version": VERSION,
        "order": ORDER,
        "records": progress.size,
        "data": data,
        "seed": seed,
        "shuffle": layout.shuffle,
        "epoch": progress.epoch,
        "position": progress.position,
        "geometry": list(layout.geometry or ()),
        "deals": [list(deal) for deal in layout.deals],
    }


def read_state(state: Mapping[str, Any]) -> tuple[str, int, Progress]:
    """The digest of the data, the seed and the progress."""
    try:
        return str(state["data"]), integer("seed", state["seed"], None), _progress(state)
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(error) from None


def _progress(state: Mapping[str, Any]) -> Progress:
    position, size = (count_in(name, state[name]) for name in ("position", "records"))
    shuffle = one_of("shuffle", state["shuffle"], "none", "global", "window")
    geometry = [count_in("geometry", number, 1) for number in state["geometry"]]
    deals = tuple(Deal(*(count_in("deals", number) for number in deal)) for deal in state["deals"])
    starts = [*(deal.start for deal in deals), position, size]
    if (
        starts != sorted(starts)
        or len(deals) > MOST_DEALS
        or bool(deals) != bool(geometry)
        or (shuffle == "window" and 0 < position < size and (not deals or deals[0].start))
        or not all(0 < deal.ranks * deal.workers <= _MOST_LANES for deal in deals)
        or not all(0 < deal.step_size < 1 << 62 for deal in deals)
        or not all(deal.start <= deal.end <= size for deal in deals)
    ):
        raise ValueError("its positions do not fit together")
    layout = Layout(shuffle, Geometry(*geometry) if geometry else None, deals)
    return Progress(count_in("epoch", state["epoch"]), size, position, Run(ORDER), layout)
