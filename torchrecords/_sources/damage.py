"""Telling the user what `on_corrupt="skip"` left out."""

import warnings
from collections.abc import Sequence

from .._errors import printable
from .opening import Shard

_MOST_LISTED = 5


def warn_of_damage(shards: Sequence[Shard]) -> None:
    records = size = 0
    places = []
    for shard in shards:
        if not shard.index or not shard.index.summary.checked:
            continue
        damage, fault = shard.index.damage, shard.index.summary.fault
        records += len(damage)
        size += int((damage[:, 1] - damage[:, 0]).sum())
        notes = [f"bytes {start:,} to {end:,}" for start, end in damage[:_MOST_LISTED].tolist()]
        notes += ["and more"] * (len(damage) > _MOST_LISTED)
        notes += [f"{printable(fault)}, so whatever came after is lost"] * bool(fault)
        notes += ["no sound record at all"] * bool(notes and not shard.records)
        if notes:
            places.append(f"{printable(shard.file.name)} ({'; '.join(notes)})")
    if places:
        rest = f" and {len(places) - _MOST_LISTED:,} more files" * (len(places) > _MOST_LISTED)
        warnings.warn(
            f"Left out at least {records:,} damaged record{'s' * (records != 1)}, {size:,} bytes, "
            f"in {', '.join(places[:_MOST_LISTED])}{rest}. `torchrecords verify` lists them all.",
            stacklevel=4,
        )
