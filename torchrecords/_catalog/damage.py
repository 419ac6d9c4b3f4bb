"""Telling the user what `on_corrupt="skip"` left out."""

import warnings
from collections.abc import Sequence

from .._codecs.checkpoints import CUT_SHORT
from .._containers.array_record import Directory
from .._errors import printable
from .._index.scan import OTHER_FORMAT
from .opening import Shard

_MOST_LISTED = 5


def warn_of_damage(shards: Sequence[Shard]) -> None:
    records = size = 0
    places = []
    for shard in shards:
        damage, fault = _left_out(shard)
        if not damage and not fault:
            continue
        notes = _notes(damage, printable(fault), shard.records)
        places.append(f"{printable(shard.file.name)} ({'; '.join(notes)})")
        if not fault.startswith(OTHER_FORMAT):
            records += len(damage)
            size += sum(end - start for start, end in damage)
    if not places:
        return
    where = ", ".join(places[:_MOST_LISTED])
    if len(places) > _MOST_LISTED:
        where += f" and {len(places) - _MOST_LISTED:,} more files"
    if records:
        plural = "" if records == 1 else "s"
        what = f"Left out at least {records:,} damaged record{plural}, {size:,} bytes, in {where}"
    else:
        what = f"Records may be missing from {where}"
    warnings.warn(f"{what}. `torchrecords verify` says more.", stacklevel=4)


def _left_out(shard: Shard) -> tuple[list[list[int]], str]:
    """The damaged ranges, and what is wrong with the file as a whole."""
    if isinstance(shard.directory, Directory):
        return shard.directory.damage, shard.directory.fault
    if shard.index and shard.index.summary.checked:
        return shard.index.damage.tolist(), shard.index.summary.fault
    return [], ""


def _notes(damage: list[list[int]], fault: str, records: int) -> list[str]:
    if fault.startswith(OTHER_FORMAT):
        return [f"no TFRecord file: {fault}"]
    notes = [f"bytes {start:,} to {end:,}" for start, end in damage[:_MOST_LISTED]]
    if len(damage) > _MOST_LISTED:
        notes.append("and more")
    if not records:
        notes.append(f"no sound record at all: {fault}" if fault else "no sound record at all")
    elif fault.endswith(CUT_SHORT) and not damage:
        notes.append(f"{fault}, as when a file was flushed but not closed")
    elif fault:
        notes.append(f"{fault}, so whatever came after is lost")
    return notes
