"""The loader's state, as `docs/formats.md` specifies it."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any, NamedTuple

from .._arguments import integer, one_of
from .progress import Progress, Run, Source
from .rounds import Layout

VERSION = ORDER = 2
_LARGEST = 1 << 62
_DEEPEST = 40
_WAY_OUT = "Use what the state was saved with, or start without the state."


class Data(NamedTuple):
    """What a state must have been saved from."""

    records: int
    data: str  # A digest of all that follows, and of views too many to list.
    views: list[dict[str, Any]]  # The settings of each view, from the files up.


class Saved(NamedTuple):
    """A state's contents."""

    data: Data
    seed: int
    progress: Progress
    sources: tuple[Source, ...] = ()  # Of a mixture.
    is_changed: bool = False  # Whether its weights or sources have changed in this run.


def order_of(state: object) -> int:
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError("This is not a torchrecords state: pass what state_dict() returned.")
    found = state["version"], state.get("order")
    if found not in [(1, 1), (VERSION, ORDER)] or {type(number) for number in found} != {int}:
        raise ValueError(
            f"The state has version {found[0]!r} and order {found[1]!r}, and this release reads "
            f"version 1 with order 1 and version {VERSION} with order {ORDER}. "
            "Upgrade torchrecords."
        )
    return int(found[0])


def dump_state(saved: Saved) -> dict[str, Any]:
    progress = saved.progress
    state = {"version": VERSION, "order": ORDER, **saved.data._asdict(), "seed": saved.seed}
    state["views"] = [dict(view) for view in saved.data.views]
    state |= {"epoch": progress.epoch, "position": progress.position}
    state |= progress.layout._asdict()
    if saved.sources:
        state["changed"] = saved.is_changed
        state["sources"] = {
            name: {"draws": draws, "data": data, "block": block, "part": list(part)}
            for name, data, draws, block, part in saved.sources
        }
    return state


def read_state(state: Mapping[str, Any]) -> Saved:
    try:
        return _read(state)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise damaged(error) from None


def damaged(cause: object) -> ValueError:
    return ValueError(f"The state is damaged ({cause}). Use an earlier checkpoint.")


def count_in(name: str, value: Any, least: int = 0, most: int = _LARGEST) -> int:
    if integer(name, value, least) > most:
        raise ValueError(f"{name} must be at most {most}, got {value}")
    return int(value)


def require_same(name: str, saved: object, *admitted: object) -> None:
    if saved not in admitted:
        raise ValueError(
            f"The state was saved with {name} {saved!r}, and this stream has {name} "
            f"{admitted[0]!r}. {_WAY_OUT}"
        )


def other_data(difference: str) -> ValueError:
    return ValueError(f"The state is from other data: {difference}. {_WAY_OUT}")


def difference(saved: Data, own: Data) -> str:
    """The lowest view that differs, and how. The views are lined up from the top."""
    pairs = zip(reversed(saved.views), reversed(own.views), strict=False)
    alike = list(takewhile(lambda pair: pair[0].get("view") == pair[1]["view"], pairs))
    for old, new in reversed(alike):
        if names := [name for name in old | new if old.get(name) != new.get(name)]:
            was, now = (", ".join(f"{n}={view.get(n)!r}" for n in names) for view in (old, new))
            return f"its {new['view']} had {was}, and this dataset's has {now}"
    before, after = (" > ".join(str(view.get("view")) for view in d.views) for d in (saved, own))
    if before != after:
        return f"it was made by {before!r}, and this dataset by {after!r}"
    return (
        f"it had {saved.records:,} samples with fingerprint {saved.data!r}, and this dataset has "
        f"{own.records:,} with {own.data!r}"
    )


def _read(state: Mapping[str, Any]) -> Saved:
    size = count_in("records", state["records"])
    data = Data(size, str(state["data"]), [dict(view) for view in state["views"]])
    shuffle = one_of("shuffle", state["shuffle"], "none", "global", "window")
    least, most = (1, _LARGEST) if shuffle == "window" else (0, 0)
    block, lanes, step = (count_in(n, state[n], least, most) for n in ("block", "lanes", "step"))
    depth = count_in("depth", state["depth"], 0, min(most, _DEEPEST))
    layout = Layout(shuffle, block, lanes, depth, step)
    position = count_in("position", state["position"], 0, size)
    progress = Progress(
        count_in("epoch", state["epoch"]), size, position, Run(ORDER, layout), layout
    )
    sources = tuple(_source(*entry) for entry in state.get("sources", {}).items())
    if type(is_changed := state.get("changed", False)) is not bool:
        raise TypeError(f"changed must be true or false, got {is_changed!r}")
    return Saved(data, integer("seed", state["seed"], None), progress, sources, is_changed)


def _source(name: str, entry: Mapping[str, Any]) -> Source:
    draws, part = count_in("draws", entry["draws"]), entry["part"]
    if part:
        first, end, period, depth = part
        part = count_in("part", first, 0, draws), count_in("part", end, draws)
        part += count_in("part", period, 1), count_in("part", depth, 0, _DEEPEST)
    return Source(
        name, str(entry["data"]), draws, count_in("block", entry["block"], 1), tuple(part)
    )
