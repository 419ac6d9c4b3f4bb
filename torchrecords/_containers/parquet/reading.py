"""Reading the rows that a request names.

What is decoded and mostly wanted is then forgotten. Anything else is kept for a while, as the next
request may want its other rows.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ..._errors import CorruptRecordError
from ..._kernels.arrays import Ints, offsets_of, runs_of
from ..._storage import run_on_threads
from ..base import remedy
from ..contents import OpenFile
from ..decoded import Waste, decoded_chunks
from ..request import Request
from .directory import Keys
from .groups import PIECE_BYTES, RUN_BYTES, DamagedGroupError, RowGroups
from .tables import ArrowRecords, Pool, joined

_REMOTE_READS_AT_ONCE = 8

Job = Callable[[], list[pa.Table]]


def read_rows(
    files: Sequence[OpenFile], request: Request, keys: Keys, verify: bool, waste: Waste
) -> ArrowRecords:
    """The request's records ascend, and may repeat."""
    which, rows, places = request.which, request.local, request.rows
    is_new = np.append(True, (rows[1:] != rows[:-1]) | (which[1:] != which[:-1]))
    if places is not None or not is_new.all():
        which, rows, places = which[is_new], rows[is_new], request.as_asked(np.cumsum(is_new) - 1)
    jobs: list[Job] = []
    for file, (start, stop) in zip(files, pairwise(runs_of(which).tolist()), strict=True):
        jobs += _jobs(
            RowGroups(file.storage, file.directory, keys, verify), rows[start:stop], waste
        )
    threads = _REMOTE_READS_AT_ONCE if any(file.storage.remote for file in files) else 1
    tables = [table for tables in run_on_threads(jobs, threads) for table in tables]
    columns = {}
    if tables:
        table = joined(tables) if places is None else Pool(tables).take(places)
        columns = dict(zip(table.column_names, table.columns, strict=True))
    for key in files[0].directory.partition:
        if keys is None or key in keys:
            values = pa.array([file.directory.partition[key] for file in files], pa.large_string())
            columns[key] = values.take(request.as_asked(request.which))
    records = ArrowRecords.holding(pa.table(columns), len(request.local))
    waste.note_use(records.table.get_total_buffer_size(), files[0].name)
    return records


def _jobs(reader: RowGroups, rows: Ints, waste: Waste) -> Iterator[Job]:
    """Their tables, end to end, have these rows of one file."""
    if not reader.has_columns:
        return
    cuts = rows.searchsorted(reader.directory.edges)
    counts = np.diff(cuts)
    groups = np.flatnonzero(counts)
    is_small = reader.sizes[groups] <= PIECE_BYTES
    is_read_whole = is_small & (2 * counts[groups] > reader.directory.counts[groups])
    by_piece = partial(_by_piece, waste=waste)
    for start, stop in pairwise(runs_of(is_read_whole).tolist()):
        alike = groups[start:stop]
        read = _whole if is_read_whole[start] else by_piece
        for run in reader.in_runs(alike) if is_read_whole[start] else alike[:, None]:
            yield partial(_naming_damage, read, reader, run, rows[cuts[run[0]] : cuts[run[-1] + 1]])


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


def _whole(reader: RowGroups, groups: Ints, rows: Ints) -> list[pa.Table]:
    """Rows of small groups, which are decoded together."""
    firsts, offsets = reader.directory.edges[groups], offsets_of(reader.directory.counts[groups])
    tables = list(reader.pieces(groups))
    if len(rows) == offsets[-1]:
        return tables
    return [
        Pool(tables).take(rows + (offsets[:-1] - firsts)[firsts.searchsorted(rows, "right") - 1])
    ]


def _by_piece(reader: RowGroups, group: Ints, rows: Ints, waste: Waste) -> list[pa.Table]:
    """Rows of one group of any size."""
    count, size = reader.directory.counts[group[0]], reader.sizes[group[0]]
    rows, step, tables = rows - reader.directory.edges[group[0]], reader.piece_rows(group), []
    # A long request is a window's or a scan's, and the next one starts where it ends.
    is_short = len(rows) * (size / count) < PIECE_BYTES
    cursor = decoded_chunks.get((reader.key, int(group[0]))) or _Cursor(reader, group)
    cuts = np.append(rows.searchsorted(np.arange(0, count, step)), len(rows))
    with cursor.lock:
        for piece in np.flatnonzero(np.diff(cuts)).tolist():
            wanted = rows[cuts[piece] : cuts[piece + 1]] - piece * step
            pool = decoded_chunks.get((*cursor.key, piece))
            if pool is None:
                table = cursor.piece(piece, is_short, waste)
                if len(wanted) == len(table):
                    tables.append(table)
                    continue
                is_last = cuts[piece + 1] == len(rows)
                pool = cursor.keep(piece, table) if is_short or is_last else Pool([table])
            tables.append(pool.take(wanted))
    return tables


class _Cursor:
    """How far a group has been decoded. pyarrow can only go on from there, or start again."""

    def __init__(self, reader: RowGroups, group: Ints) -> None:
        self.key, self.lock = (reader.key, int(group[0])), threading.Lock()
        self._reader, self._group = reader, group
        self._rows, self._step = int(reader.directory.counts[group[0]]), reader.piece_rows(group)
        self._pieces: Iterator[pa.Table] | None = None
        self._next = 0

    def piece(self, number: int, keeps_passed: bool, waste: Waste) -> pa.Table:
        pieces, self._pieces = self._pieces, None  # After an error, they would seem to have ended.
        if pieces is None or self._next > number:
            pieces, self._next = self._reader.pieces(self._group), 0
        for passed in range(self._next, number + 1):
            table = self._next_of(pieces, passed)
            waste.decoded += table.get_total_buffer_size()
            if keeps_passed and passed < number:
                self.keep(passed, table)
        self._next = number + 1
        if self._next * self._step < self._rows:
            self._pieces = pieces
            decoded_chunks.put(self.key, self, RUN_BYTES)
        return table

    def keep(self, number: int, table: pa.Table) -> Pool:
        pool = Pool([table])
        decoded_chunks.put((*self.key, number), pool, table.get_total_buffer_size())
        return pool

    def _next_of(self, pieces: Iterator[pa.Table], number: int) -> pa.Table:
        """pyarrow splits a batch whose text passes 2 GiB. Too few rows in all raise an error."""
        tables, rows = [next(pieces)], min(self._step, self._rows - number * self._step)
        while sum(map(len, tables)) < rows:
            tables.append(next(pieces))
        return joined(tables)
