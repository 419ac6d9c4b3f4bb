"""A window's records in memory: raw, or parsed where many samples are cut from each."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from itertools import pairwise
from typing import Any, cast

import numpy as np

from .._containers.records import Records
from .._kernels.arrays import Buffer, Ints, offsets_of
from .._schemas.columns import concatenate
from .._timing import PARSING, PLANNING, result_of, stage
from .._views.alike import Alike
from .._views.keys import Keys
from .._views.reused import Parsed, Reused
from .._views.rows import Joined, Rows, are_alike
from .._views.stored import Stored, is_stored
from .._views.walk import Loadable, build
from .readahead import Pool
from .slab import Slab
from .window_contents import TABLE_BYTES, Contents

_PART_BYTES = 8 << 20  # A window is read in parts: side by side, and checked while still in cache.
_LARGE_PART_BYTES = 16 << 20
_EPISODE_BYTES = 1 << 20
_START_BITS = 40  # Those above them say which buffer a start is in.


class WindowBuffer:
    """It starts to load when it is made."""

    def __init__(self, contents: Contents, pool: Pool, alike: Alike | None) -> None:
        self.samples, self.places = contents.samples, contents.places
        stored = [view for view in contents.sizes if is_stored(view)]
        raw = [contents.sizes[view] for view in stored if not view.source.cost.decoded]
        slab = Slab(sum(int(own.sum()) + TABLE_BYTES * len(own) for own in raw))
        self._held: dict[Loadable, _Raw | _Decoded | _Columns] = {}
        for view, numbers in contents.numbers.items():
            parts = _parts(view, numbers, contents.sizes[view])
            if is_stored(view) and view.source.cost.decoded:
                self._held[view] = _Decoded(view, numbers, parts, pool)
            elif is_stored(view):
                self._held[view] = _Raw(view, numbers, parts, slab, pool)
            else:
                self._held[view] = _Columns(cast(Reused, view), numbers, parts, pool)
        self._runs = {view: _Runs(numbers) for view, numbers in contents.numbers.items()}
        self._loads: list[Future[Any]] = [
            load for held in self._held.values() for load in held.loads
        ]
        self._slab = slab
        self._in_order: Future[Ints | None] | None = None
        if alike:
            self._in_order = pool.submit(partial(self._table_in_order, alike, contents.epoch))
            self._loads = [*self._loads, self._in_order]

    def is_loaded(self) -> bool:
        return all(load.done() for load in self._loads)

    def wait(self) -> None:
        for load in self._loads:
            result_of(load)

    def read(self, view: Loadable, keys: Keys, charge: Callable[[int], None]) -> Rows | None:
        """None for what is not held. `charge` is told how many bytes are about to be decoded."""
        held = self._held.get(view)
        if held is None:
            return None
        return held.read(keys, self._runs[view].rows_of(keys.numbers), charge)

    def records(self, first: int, count: int) -> Records | None:
        """The record of each of some samples, if they are of datasets that are parsed alike."""
        table = result_of(self._in_order) if self._in_order else None
        if table is None:
            return None
        return Records(self._slab.memory, *table[first : first + count].T.copy())

    def _table_in_order(self, alike: Alike, epoch: int) -> Ints | None:
        table = np.empty((len(self.samples), 2), np.int64)
        with stage(PLANNING):
            for view, numbers, rows in alike.origins(Keys.of(self.samples, epoch)):
                held = self._held[view]
                own = held.table_in_slab() if isinstance(held, _Raw) else None
                if own is None:
                    return None
                table[rows] = own.take(self._runs[view].rows_of(numbers), axis=0)
        return table


class _Runs:
    """Finds numbers in an ascending list, by its runs of neighbours. Those few stay in cache."""

    def __init__(self, numbers: Ints) -> None:
        rows = _run_starts(numbers)
        self._firsts = numbers[rows]
        self._shifts = rows - self._firsts

    def rows_of(self, numbers: Ints) -> Ints:
        runs = np.searchsorted(self._firsts, numbers, "right") - 1
        rows: Ints = numbers + self._shifts.take(runs)
        return rows


def _run_starts(numbers: Ints) -> Ints:
    return np.append(0, np.flatnonzero(np.diff(numbers) != 1) + 1)


def _part_bytes(view: Loadable, sizes: Ints) -> int:
    if is_stored(view):
        # A remote part's requests run side by side anyway. More parts only compete for the GIL.
        return _LARGE_PART_BYTES if view.cost().remote else _PART_BYTES
    # Parsing a part has a fixed cost of about a millisecond, which an episode or two do not repay.
    are_episodes = sizes[0] > _EPISODE_BYTES
    return _LARGE_PART_BYTES if are_episodes and not view.cost().remote else _PART_BYTES


def _parts(view: Loadable, numbers: Ints, sizes: Ints) -> list[slice]:
    size, starts = _part_bytes(view, sizes), offsets_of(sizes)[:-1]
    cuts = np.searchsorted(starts, np.arange(size, starts[-1] + 1, size))
    if (edges := view.edges()) is not None:  # A cut inside a unit of storage decodes it twice.
        cuts = np.searchsorted(numbers, edges[np.searchsorted(edges, numbers[cuts - 1], "right")])
    elif view.cost().compressed:  # A cut inside a run of neighbours inflates some bytes twice.
        ends = np.append(_run_starts(numbers)[1:], len(numbers))
        cuts = ends[np.searchsorted(ends, cuts)]
    return [slice(*pair) for pair in pairwise(sorted({0, *cuts.tolist(), len(numbers)}))]


class _Raw:
    def __init__(
        self, view: Stored, numbers: Ints, parts: list[slice], slab: Slab, pool: Pool
    ) -> None:
        self._view = view
        self._table = slab.allocate(TABLE_BYTES * len(numbers)).view(np.int64).reshape(-1, 2)
        self._slab = slab
        self._elsewhere: dict[int, Buffer] = {}  # The buffers that a source made itself, by part.
        self.loads = [
            pool.submit(partial(self._load, number, numbers[part], self._table[part]))
            for number, part in enumerate(parts, 1)
        ]

    def _load(self, part: int, numbers: Ints, rows: Ints) -> None:
        records = self._view.records(numbers, self._slab.allocate)
        offset = self._slab.offset_of(records.buffer)
        if offset is None:
            self._elsewhere[part], offset = records.buffer, part << _START_BITS
        rows[:, 0], rows[:, 1] = records.starts + offset, records.sizes

    def table_in_slab(self) -> Ints | None:
        """Each record's start and size, once it is loaded, unless some lie elsewhere."""
        for load in self.loads:
            result_of(load)
        return None if self._elsewhere else self._table

    def read(self, keys: Keys, rows: Ints, charge: Callable[[int], None]) -> Rows:
        starts, sizes = self._table.take(rows, axis=0).T.copy()
        charge(int(sizes.sum()))
        if not self._elsewhere:  # No decoder keeps or changes a buffer that holds other bytes too.
            return self._view.decode(Records(self._slab.memory, starts, sizes), keys)
        others = (self._elsewhere.get(part, b"") for part in range(1, len(self.loads) + 1))
        parts, starts = np.divmod(starts, 1 << _START_BITS)
        records = Records.gathered([self._slab.memory, *others], parts, starts, sizes)
        return self._view.decode(records, keys)


class _Decoded:
    """Records that their source gives as columns, such as the rows of Parquet files."""

    def __init__(self, view: Stored, numbers: Ints, parts: list[slice], pool: Pool) -> None:
        self._view = view
        loads = [pool.submit(partial(view.records, numbers[part]), True) for part in parts]

        def join() -> Callable[[Ints], Records]:
            pieces = [result_of(load) for load in loads]
            loads.clear()
            return view.source.pool(pieces)

        self.loads = [pool.submit(join)]

    def read(self, keys: Keys, rows: Ints, charge: Callable[[int], None]) -> Rows:
        records = result_of(self.loads[0])(rows)
        charge(int(records.sizes.sum()))
        return self._view.decode(records, keys)


class _Columns:
    def __init__(self, view: Reused, numbers: Ints, parts: list[slice], pool: Pool) -> None:
        self._view = view

        def parse(part: slice) -> Rows:
            with stage(PARSING):
                return build(view, Keys.of(numbers[part]))

        loads = [pool.submit(partial(parse, part), user_code=True) for part in parts]

        def join() -> object:
            pieces = [result_of(load) for load in loads]
            loads.clear()
            columns = [piece.column for piece in pieces if isinstance(piece, Parsed)]
            if are_alike(columns):
                return concatenate(columns)
            return Joined.end_to_end(pieces).columns(view.names, True)  # Or names the misfit.

        self.loads = [pool.submit(join)]

    def read(self, keys: Keys, rows: Ints, charge: Callable[[int], None]) -> Rows:
        return Parsed(result_of(self.loads[0]), rows, self._view, keys)
