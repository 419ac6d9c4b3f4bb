"""Telling the user what `on_corrupt="skip"` left out."""

import warnings
from collections.abc import Sequence

from .._containers.contents import Contents, FaultKind, OpenFile
from .._errors import printable
from .scanning import NOT_CLOSED

_MOST_LISTED = 5


def warn_of_damage(files: Sequence[OpenFile]) -> None:
    records = size = 0
    places = []
    for file in files:
        damage, fault = file.contents.damage, file.contents.fault
        if not damage and not fault:
            continue
        places.append(printable(f"{file.name} ({'; '.join(_notes(file.contents))})"))
        if not fault or fault.kind is not FaultKind.OTHER_FORMAT:
            records += len(damage)
            size += sum(end - start for start, end, _ in damage)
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


def _notes(contents: Contents) -> list[str]:
    damage, fault = contents.damage, contents.fault
    if fault and fault.kind is FaultKind.OTHER_FORMAT:
        return [f"of another format: {fault.text}"]
    notes = [f"bytes {start:,} to {end:,}" for start, end, _ in damage[:_MOST_LISTED]]
    if len(damage) > _MOST_LISTED:
        notes.append("and more")
    if not contents.records:
        notes.append(f"no sound record at all: {fault.text}" if fault else "no sound record at all")
    elif fault and fault.kind is FaultKind.UNFINISHED and not damage:
        notes.append(f"{fault.text}, {NOT_CLOSED}")
    elif fault:
        notes.append(f"{fault.text}, so whatever came after is lost")
    return notes
