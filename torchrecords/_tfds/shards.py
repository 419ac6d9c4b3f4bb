"""Opening the shards that a split touches, and finding the split's records in them."""

import warnings
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from .._catalog.opening import Opener
from .._catalog.table import RecordTable
from .._errors import CorruptRecordError, printable
from .._storage import Location, exists, run_all
from .folder import Folder
from .splits import select

_MOST_SLICES_NAMED = 5


class _Piece(NamedTuple):
    split: str
    file: Location
    promised: int  # The file's number of records, by the metadata.
    wanted: range  # Of those.


def open_split(
    folder: Folder, expression: str, opener: Opener, skip: bool
) -> tuple[RecordTable, list[range]]:
    """The shards, and a range of the table's records for each. `skip` allows for lost records."""
    pieces = _pieces(folder, expression)
    try:
        table = RecordTable([piece.file for piece in pieces], opener)
    except FileNotFoundError:
        for split in dict.fromkeys(piece.split for piece in pieces):
            _require_shards(folder, split)
        raise
    ranges, first = [], 0
    for number, (piece, found) in enumerate(zip(pieces, table.counts.tolist(), strict=True)):
        lost = list[int]()
        if found != piece.promised:
            lost = _lost_records(table, number, first, piece.promised, skip)
        start, stop = (n - bisect_left(lost, n) for n in (piece.wanted.start, piece.wanted.stop))
        ranges.append(range(first + start, first + stop))
        first += found
    return table, ranges


def _pieces(folder: Folder, expression: str) -> list[_Piece]:
    pieces = list[_Piece]()
    lengths = {name: split.lengths for name, split in folder.splits.items()}
    for name, wanted in select(expression, lengths):
        spans = pairwise([0, *accumulate(lengths[name])])
        for file, (first, stop) in zip(folder.shard_files(name), spans, strict=True):
            part = range(max(first, wanted.start) - first, min(stop, wanted.stop) - first)
            if part or (not wanted and not pieces):  # An empty dataset still needs a file.
                pieces.append(_Piece(name, file, stop - first, part))
    if not pieces:
        raise ValueError(
            f"{printable(folder.place.name)}: dataset_info.json has no shards for {expression!r}."
        )
    return pieces


def _lost_records(
    table: RecordTable, file: int, first: int, promised: int, skip: bool
) -> list[int]:
    """The numbers that a shard's lost records had, so that slices keep the records they had.

    Each stretch of damage counts as one record, and the longest also as any that are left over.
    """
    found, shard = int(table.counts[file]), table.shard(file)
    problem = f"it has {found:,} records, and shardLengths in dataset_info.json says {promised:,}."
    if found > promised or not skip:
        remedy = ', or pass on_corrupt="skip" to use those' if found < promised else ""
        raise CorruptRecordError(
            f"{problem} The file is incomplete or from another version: copy it again{remedy}.",
            shard.file.name,
        )
    damage = shard.contents.damage
    if not damage:  # So nothing has warned of it yet.
        warnings.warn(f"{printable(shard.file.name)}: {problem} The rest are lost.", stacklevel=4)
        return list(range(found, promised))
    longest = sorted(damage, key=lambda stretch: stretch[0] - stretch[1])[: promised - found]
    places = [
        bisect_left(range(first, first + found), start, key=lambda n: table.locate(n).offset)
        for start, *_ in longest
    ]
    places += [places[0]] * (promised - found - len(places))
    return [place + earlier for earlier, place in enumerate(sorted(places))]


def _require_shards(folder: Folder, split: str) -> None:
    files = folder.shard_files(split)
    present = run_all([partial(exists, file) for file in files], folder.place.remote)
    if all(present):
        return
    remedy = "Check that the whole folder was copied."
    if slices := list(_slices(split, present))[:_MOST_SLICES_NAMED]:
        remedy = (
            f"Copy it again, or read shards that are there with the split {'+'.join(slices)!r}."
        )
    raise FileNotFoundError(
        printable(
            f"{files[present.index(False)].name} does not exist. The split {split!r} lacks "
            f"{present.count(False):,} of its {len(files):,} shards. {remedy}"
        )
    ) from None


def _slices(split: str, present: list[bool]) -> Iterator[str]:
    start = 0
    for is_there, run in groupby(present):
        stop = start + len(list(run))
        if is_there:
            yield f"{split}[{start}shard:{stop}shard]" if start else f"{split}[:{stop}shard]"
        start = stop
