"""Giving finished files their names, in place of the file or the set of shards that had them."""

import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from .._catalog.sidecars import sidecar_location
from .._containers.tfrecord import INDEX_KIND
from .._storage import (
    EVERYBODY,
    Audience,
    Location,
    audience_of,
    keep_mode,
    list_matches,
    move,
    move_as_a_set,
    remove_quietly,
    run_all,
    shard_name,
)

_SHARD_ENDING = r"-\d{5,6}-of-\d{5,6}"
_SIDECAR_ENDING = r"(\.checked|\.inflate)?\.index|\.[0-9a-f]{16}\.column"


@dataclass(frozen=True)
class Finished:
    """A file under a hidden name. A part that has its own name already is None."""

    data: Location | None
    index: Location | None
    target: Location


def shard_names(stem: Location, count: int) -> list[Location]:
    return [stem.extended(shard_name("", number, count)) for number in range(count)]


def earlier_files(stem: Location, is_sharded: bool) -> list[Location]:
    """What a write to `stem` replaces. A single remote file is not looked for."""
    if is_sharded:
        return _starting_with(stem, _SHARD_ENDING)
    return [stem] if not stem.remote and os.path.exists(stem.address) else []


def audience_for(stem: Location, others: Sequence[Location]) -> Audience:
    """Who may read a file at `stem` that must be no more readable than `others`."""
    return EVERYBODY if stem.remote else audience_of(others, os.path.dirname(stem.address))


def give_names(
    stem: Location, files: Sequence[Finished], is_sharded: bool, allowed: Audience = EVERYBODY
) -> None:
    """If this fails or is killed, no record is lost and no set looks whole that is not.

    A file that replaces another keeps that one's mode, as far as it is `allowed`.
    """
    earlier, targets = earlier_files(stem, is_sharded), {file.target.address for file in files}
    named = {file.target.address for file in files if file.data is None}
    _remove_sidecars(stem, [file for file in earlier if file.address not in named])
    if earlier and not stem.remote:
        for file in files:
            replaced = file.target if os.path.exists(file.target.address) else earlier[0]
            for part in filter(None, (file.data, file.index)):
                keep_mode(part.address, replaced.address, allowed)
    indexes = [partial(_name_index, file.index, file.target) for file in files if file.index]
    # A local index that cannot be saved is no failure; a remote one is, so it goes first.
    if stem.remote:
        run_all(indexes, remote=True)
    move_as_a_set([(file.data, file.target) for file in files if file.data])
    if not stem.remote:
        run_all(indexes, remote=False)
    # Should any of them stay, a listing refuses the two sets.
    remove_quietly([file for file in earlier if file.address not in targets])


def _name_index(index: Location, target: Location) -> None:
    place = sidecar_location(target, "", INDEX_KIND, None)
    if place.remote:
        move(index, place)
        return
    with suppress(OSError):  # The data is whole, and whoever reads it can index it.
        move(index, place)


def _remove_sidecars(stem: Location, files: Sequence[Location]) -> None:
    """Their columns hold values of the old records."""
    if files:
        names = {file.basename for file in files}
        beside = sidecar_location(stem, "", INDEX_KIND, None).joined("..", stem.basename)
        found = _starting_with(beside, f"({_SHARD_ENDING})?({_SIDECAR_ENDING})")
        owners = (re.sub(f"({_SIDECAR_ENDING})$", "", sidecar.basename) for sidecar in found)
        remove_quietly([one for one, owner in zip(found, owners, strict=True) if owner in names])


def _starting_with(stem: Location, ending: str) -> list[Location]:
    """The files whose names are the stem's, and then what the regular expression matches."""
    found: list[str] = []
    with suppress(OSError):  # One may be allowed to write but not to list.
        pattern = stem.extended("*").address if stem.remote else glob.escape(stem.address) + "*"
        found = sorted(list_matches(pattern, stem.options))
    whole = re.compile(re.escape(stem.basename) + f"(?P<ending>{ending})")
    matches = (whole.fullmatch(Location.of(path).basename) for path in found)
    return [stem.extended(match["ending"]) for match in matches if match]
