"""The resume state, as `docs/formats.md` specifies it."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

from ..._arguments import integer, one_of
from ..progress import Progress, Run
from .deal import Deal
from .plan import MOST_DEALS, Layout
from .window import Geometry

VERSION = 1
ORDER = 1  # The version of the algorithms in this package: permutation, deal, window and mixing.


class StateKey(NamedTuple):
    """What a state must have been saved from."""

    records: int
    data: str
    seed: int


def dump_state(key: StateKey, progress: Progress, shuffle: str) -> dict[str, Any]:
    layout = progress.layout or Layout(shuffle)
    return {
        "version": VERSION,
        "order": ORDER,
        **key._asdict(),
        "shuffle": layout.shuffle,
        "epoch": progress.epoch,
        "position": progress.position,
        "geometry": list(layout.geometry or ()),
        "deals": [list(deal) for deal in layout.deals],
    }


def last_epoch_begun(epoch: int, position: int) -> int:
    """A state's key covers the epochs up to this one. What comes later is free to change."""
    return max(0, epoch if position else epoch - 1)


def epoch_of(state: object) -> int:
    """The epoch whose key a state must match. `load_state` refuses a state that has none."""
    if not isinstance(state, Mapping) or not isinstance(state.get("epoch"), Integral):
        return 0
    return last_epoch_begun(int(state["epoch"]), bool(state.get("position")))


def load_state(state: Mapping[str, Any], key: StateKey, shuffles: tuple[str, ...]) -> Progress:
    """`shuffles` are the modes that the stream's own setting admits."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError("This is not a torchrecords state: pass what state_dict() returned.")
    for name, known in (("version", VERSION), ("order", ORDER)):
        if state.get(name) != known:
            raise ValueError(
                f"The state has {name} {state.get(name)!r}, and this release reads {name} {known}. "
                "Upgrade torchrecords."
            )
    if (state.get("records"), state.get("data")) != (key.records, key.data):
        raise ValueError(
            f"The state is from other data: {state.get('records')!r} records with fingerprint "
            f"{state.get('data')!r}, where this dataset has {key.records} with "
            f"{key.data!r}. Check that the files and their order are the same, and so are any "
            "selection or split, the records' lengths, the settings of pack, bucket or spans, and "
            "a mixture's length, seed and weights up to that epoch. Or start without the state."
        )
    for name, admitted in (("seed", (key.seed,)), ("shuffle", shuffles)):
        if state.get(name) not in admitted:
            raise ValueError(
                f"The state was saved with {name} {state.get(name)!r}, and this stream has {name} "
                f"{admitted[0]!r}. Use the saved one, or start without the state."
            )
    try:
        return read_progress(state)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"The state is damaged ({error}). Use an earlier checkpoint.") from None


def read_progress(state: Mapping[str, Any]) -> Progress:
    position, size = integer("position", state["position"]), state["records"]
    shuffle = one_of("shuffle", state["shuffle"], "none", "global", "window")
    geometry = [integer("geometry", number, 1) for number in state["geometry"]]
    deals = tuple(Deal(*(integer("deals", number) for number in deal)) for deal in state["deals"])
    starts = [*(deal.start for deal in deals), position, size]
    if (
        starts != sorted(starts)
        or len(deals) > MOST_DEALS
        or bool(deals) != bool(geometry)
        or (shuffle == "window" and 0 < position < size and (not deals or deals[0].start))
        or not all(min(deal.ranks, deal.workers, deal.batch) > 0 for deal in deals)
        or not all(deal.start <= deal.end <= size for deal in deals)
    ):
        raise ValueError("its positions do not fit together")
    epoch = integer("epoch", state["epoch"])
    layout = Layout(shuffle, Geometry(*geometry) if geometry else None, deals)
    return Progress(epoch, size, position, Run(ORDER), layout)
