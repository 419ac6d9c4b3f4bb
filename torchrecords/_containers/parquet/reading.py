"""Reading the rows that a request names.

A row group that is mostly wanted is decoded once and forgotten. Of any other, the decoded pieces
are kept for a while, as the next request may want their other rows.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ..._errors import CorruptRecordError
from ..._kernels.arrays import Ints, distinct, offsets_of, runs_of
from ..._storage import run_on_threads
from ..base import remedy
from ..contents import OpenFile
from ..decoded import Waste, decoded_chunks
from ..request import Request
from .directory import Keys
from .groups import PIECE_BYTES, DamagedGroupError, RowGroups
from .tables import ArrowRecords, Pool, joined

_REMOTE_READS_AT_ONCE = 8
_CURSOR_BYTES = 2 * PIECE_BYTES


class Reading:
    def __init__(self, keys: Keys, verify: bool, waste: Waste) -> None:
        self._keys, self._verify, self._waste = keys, verify, waste

    def records(self, files: Sequence[OpenFile], request: Request, sizes: Ints) -> ArrowRecords:
        """`sizes` are in the order of reading."""
        jobs, places, count = [], [], 0
        for file, (start, stop) in zip(files, pairwise(runs_of(request.which)), strict=True):
            asked = request.local[start:stop]
            is_ascending = (asked[1:] > asked[:-1]).all()
            rows = asked if is_ascending else distinct(asked)
            places.append(
                count + (np.arange(len(rows)) if is_ascending else rows.searchsorted(asked))
            )
            count += len(rows)
            jobs += self._jobs(
                RowGroups(file.storage, file.directory, self._keys, self._verify), rows
            )
        threads = _REMOTE_READS_AT_ONCE if any(file.storage.remote for file in files) else 1
        tables = [table for tables in run_on_threads(jobs, threads) for table in tables]
        self._waste.note_use(int(sizes.sum()), files[0].name)
        order = request.as_asked(np.concatenate(places))
        columns = _columns(tables, order, count)
        for key in files[0].directory.partition:
            if self._keys is None or key in self._keys:
                values = pa.array(
                    [file.directory.partition[key] for file in files], pa.large_string()
                )
                columns[key] = values.take(request.as_asked(request.which))
        return ArrowRecords.holding(pa.table(columns), request.as_asked(sizes))

    def _jobs(self, reader: RowGroups, rows: Ints) -> Iterator[Callable[[], list[pa.Table]]]:
        """Their tables, end to end, have these rows, which ascend."""
        if not reader.has_columns:
            return
        directory = reader.directory
        cuts = rows.searchsorted(directory.edges)
        counts = np.diff(cuts)
        groups = np.flatnonzero(counts)
        is_mostly_wanted = 2 * counts[groups] > directory.counts[groups]
        for start, stop in pairwise(runs_of(is_mostly_wanted).tolist()):
            alike = groups[start:stop]
            read = self._once if is_mostly_wanted[start] else self._through_cache
            for run in reader.in_runs(alike) if is_mostly_wanted[start] else alike[:, None]:
                yield partial(
                    _naming_damage, read, reader, run, rows[cuts[run[0]] : cuts[run[-1] + 1]]
                )

    def _once(self, reader: RowGroups, groups: Ints, rows: Ints) -> list[pa.Table]:
        directory = reader.directory
        firsts, offsets = directory.edges[groups], offsets_of(directory.counts[groups])
        wanted = rows + (offsets[:-1] - firsts)[firsts.searchsorted(rows, "right") - 1]
        tables, start = [], 0
        for table in reader.pieces(groups):
            first, stop = wanted.searchsorted([start, start + len(table)]).tolist()
            if stop - first == len(table):
                tables.append(table)
            elif first < stop:
                tables.append(Pool([table]).take(wanted[first:stop] - start))
            start += len(table)
        return tables

    def _through_cache(self, reader: RowGroups, group: Ints, rows: Ints) -> list[pa.Table]:
        rows, tables = rows - reader.directory.edges[group[0]], []
        step = reader.piece_rows(group)
        for first, stop in pairwise(runs_of(rows // step).tolist()):
            start = int(rows[first]) // step * step
            piece = decoded_chunks.get((reader.key, int(group[0]), start))
            if piece is None:
                piece = _Cursor.of(reader, group).piece(start, self._waste)
            tables.append(piece.take(rows[first:stop] - start))
        return tables


class _Cursor:
    """How far a group has been decoded. pyarrow can only go on from there, or start again."""

    def __init__(self, reader: RowGroups, group: Ints) -> None:
        self._reader, self._group, self._lock = reader, group, threading.Lock()
        self._key = reader.key, int(group[0])
        self._pieces: Iterator[pa.Table] | None = None
        self._next_row = 0

    @classmethod
    def of(cls, reader: RowGroups, group: Ints) -> "_Cursor":
        return decoded_chunks.get((reader.key, int(group[0]))) or cls(reader, group)

    def piece(self, start: int, waste: Waste) -> Pool:
        """The one with this first row. It and those on the way to it go into the cache."""
        with self._lock:
            found: Pool | None = decoded_chunks.get((*self._key, start))  # By another thread.
            while found is None:
                if self._pieces is None or self._next_row > start:
                    self._pieces, self._next_row = self._reader.pieces(self._group), 0
                first, piece = self._next_row, self._advance(self._pieces, waste)
                found = piece if first == start else None
            return found

    def _advance(self, pieces: Iterator[pa.Table], waste: Waste) -> Pool:
        self._pieces = None  # After an error, they would seem to have ended.
        rows, step = (
            self._reader.directory.counts[self._group[0]],
            self._reader.piece_rows(self._group),
        )
        table = next(pieces)
        if len(table) != min(
            step, rows - self._next_row
        ):  # Too few rows: the rest raises for that.
            table = pa.concat_tables([table, *pieces])
        piece, size = Pool([table]), table.get_total_buffer_size()
        waste.decoded += size
        decoded_chunks.put((*self._key, self._next_row), piece, size)
        self._next_row += len(table)
        if self._next_row < rows:
            self._pieces = pieces
            decoded_chunks.put(self._key, self, _CURSOR_BYTES)
        return piece


def _naming_damage(
    read: Callable[[RowGroups, Ints, Ints], list[pa.Table]],
    reader: RowGroups,
    groups: Ints,
    rows: Ints,
) -> list[pa.Table]:
    try:
        return read(reader, groups, rows)
    except DamagedGroupError as error:
        directory = reader.directory
        row = int(rows[rows.searchsorted(directory.edges[error.group])])
        place = reader.storage.name, row, int(directory.extents[0][error.group])
        raise CorruptRecordError(f"{error.problem}. {remedy('damaged')}", *place) from None


def _columns(tables: list[pa.Table], order: Ints, count: int) -> dict[str, pa.ChunkedArray]:
    if not tables:
        return {}
    is_in_order = len(order) == count and (order[1:] > order[:-1]).all()
    table = joined(tables) if is_in_order else Pool(tables).take(order)
    return dict(zip(table.column_names, table.columns, strict=True))
