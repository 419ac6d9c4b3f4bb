"""A window's records in memory: raw, or parsed where many samples are cut from each."""

import math
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise

import numpy as np

from .._containers.records import Records
from .._kernels import search_sorted
from .._kernels.arrays import Buffer, Bytes, Ints, distinct, new_buffer, offsets_of
from .._order.geometry import Window
from .._schemas.columns import concatenate
from .._views.protocol import Keys, View
from .._views.reused import Parsed, Reused
from .._views.rows import Joined, Rows, are_alike
from .._views.stored import Stored
from .._views.walk import Loadable, build, needs
from .readahead import Pool

_PART_BYTES = 4 << 20  # A window is read in parts: side by side, and checked while still in cache.
_LARGE_PART_BYTES = 16 << 20
_LARGEST_SPARE = 128 << 20
_TABLE_BYTES = 16  # For each record: its start and its size.
_START_BITS = 40  # Those above them say which buffer a start is in.

# The blocks of the last two windows. Fresh memory has to be faulted in and zeroed, which in a
# virtual machine can take as long as reading and parsing what goes into it.
_spares: deque[Bytes] = deque(maxlen=2)


class Contents:
    """What must be held to deliver some samples, and how many bytes that is as stored."""

    def __init__(self, view: View, window: Window, epoch: int) -> None:
        self.samples, self.places = window.samples, window.places
        wanted: dict[Loadable, list[Ints]] = defaultdict(list)
        for inner, numbers in needs(view, Keys.of(window.ascending, epoch)):
            if len(numbers) and (isinstance(inner, Reused) or inner.source.cost.has_runs):
                wanted[inner].append(numbers)
        self.numbers = {inner: _union(parts) for inner, parts in wanted.items()}
        self.sizes = {inner: _sizes(inner, numbers) for inner, numbers in self.numbers.items()}
        self.size = sum(int(own.sum()) + _TABLE_BYTES * len(own) for own in self.sizes.values())


def _union(parts: list[Ints]) -> Ints:
    numbers = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return numbers if (numbers[1:] > numbers[:-1]).all() else distinct(numbers)


def _sizes(view: Loadable, numbers: Ints) -> Ints:
    if isinstance(view, Stored):
        return view.source.sizes(numbers)
    beneath = needs(view.children[0], Keys.of(numbers))
    total = sum(int(_sizes(inner, own).sum()) for inner, own in beneath)
    return np.full(len(numbers), total // len(numbers))


def within_bytes(view: View, window: Window, epoch: int, window_bytes: int) -> Iterator[Contents]:
    """Windows are planned by the mean record. One of much larger records is held in pieces."""
    cost = view.cost()
    # Where samples share records, a window also holds the rest of those that its blocks cut.
    limit = 2 * window_bytes + 4 * cost.grain if cost.grain else 1.25 * window_bytes

    def pieces(whole: Contents) -> Iterator[Contents]:
        count = min(math.ceil(whole.size / window_bytes), len(whole.samples))
        if whole.size > limit and count > 1:
            cuts = np.linspace(0, len(whole.samples), count + 1).astype(int).tolist()
            windows = (_between(whole, slice(*pair)) for pair in pairwise(cuts))
            parts = [Contents(view, part, epoch) for part in windows]
            if not cost.grain or sum(part.size for part in parts) < 2 * whole.size:
                for part in parts:
                    yield from pieces(part)
                return
        yield whole

    return pieces(Contents(view, window, epoch))


def _between(whole: Contents, rows: slice) -> Window:
    return Window.of(whole.samples[rows], None if whole.places is None else whole.places[rows])


class WindowBuffer:
    """It starts to load when it is made."""

    def __init__(self, contents: Contents, pool: Pool) -> None:
        self.samples, self.places = contents.samples, contents.places
        stored = [view for view in contents.sizes if isinstance(view, Stored)]
        raw = [contents.sizes[view] for view in stored if not view.source.cost.decoded]
        slab = _Slab(sum(int(own.sum()) + _TABLE_BYTES * len(own) for own in raw))
        self._held: dict[Loadable, _Raw | _Decoded | _Columns] = {}
        for view, numbers in contents.numbers.items():
            parts = _parts(view, numbers, contents.sizes[view])
            if isinstance(view, Stored) and view.source.cost.decoded:
                self._held[view] = _Decoded(view, numbers, parts, pool)
            elif isinstance(view, Stored):
                self._held[view] = _Raw(view, numbers, parts, slab, pool)
            else:
                self._held[view] = _Columns(view, numbers, parts, pool)
        self._runs = {view: _Runs(numbers) for view, numbers in contents.numbers.items()}
        self._loads = [load for held in self._held.values() for load in held.loads]

    def is_loaded(self) -> bool:
        return all(load.done() for load in self._loads)

    def wait(self) -> None:
        for load in self._loads:
            load.result()

    def read(self, view: Loadable, keys: Keys, charge: Callable[[int], None]) -> Rows | None:
        """None for what is not held. `charge` is told how many bytes are about to be decoded."""
        held = self._held.get(view)
        if held is None:
            return None
        return held.read(keys, self._runs[view].rows_of(keys.numbers), charge)


class _Runs:
    """Finds numbers in an ascending list, by its runs of neighbours. Those few stay in cache."""

    def __init__(self, numbers: Ints) -> None:
        rows = _run_starts(numbers)
        self._firsts = numbers[rows]
        self._shifts = rows - self._firsts

    def rows_of(self, numbers: Ints) -> Ints:
        runs = np.empty(len(numbers), np.int64)
        search_sorted(self._firsts, np.ascontiguousarray(numbers), runs)
        rows: Ints = numbers + self._shifts.take(runs)
        return rows


def _run_starts(numbers: Ints) -> Ints:
    return np.append(0, np.flatnonzero(np.diff(numbers) != 1) + 1)


def _part_bytes(view: Loadable, sizes: Ints) -> int:
    if isinstance(view, Stored):
        # A remote part's requests run side by side anyway. More parts only compete for the GIL.
        return _LARGE_PART_BYTES if view.cost().remote else _PART_BYTES
    # Parsing a part has a fixed cost of about a millisecond, which an episode or two do not repay.
    are_episodes = sizes[0] > _PART_BYTES // 4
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
        self, view: Stored, numbers: Ints, parts: list[slice], slab: "_Slab", pool: Pool
    ) -> None:
        self._view = view
        self._table = slab.allocate(_TABLE_BYTES * len(numbers)).view(np.int64).reshape(-1, 2)
        self._slab = slab
        self._elsewhere: dict[int, Buffer] = {}  # The buffers that a source made itself, by part.
        self.loads = [
            pool.submit(partial(self._load, number, numbers[part], self._table[part]))
            for number, part in enumerate(parts, 1)
        ]

    def _load(self, part: int, numbers: Ints, rows: Ints) -> None:
        records = self._view.source.read(numbers, self._slab.allocate)
        offset = self._slab.offset_of(records.buffer)
        if offset is None:
            self._elsewhere[part], offset = records.buffer, part << _START_BITS
        rows[:, 0], rows[:, 1] = records.starts + offset, records.sizes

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
        loads = [pool.submit(partial(view.source.read, numbers[part]), True) for part in parts]

        def join() -> Callable[[Ints], Records]:
            pieces = [load.result() for load in loads]
            loads.clear()
            return view.source.pool(pieces)

        self.loads = [pool.submit(join)]

    def read(self, keys: Keys, rows: Ints, charge: Callable[[int], None]) -> Rows:
        records = self.loads[0].result()(rows)
        charge(int(records.sizes.sum()))
        return self._view.decode(records, keys)


class _Columns:
    def __init__(self, view: Reused, numbers: Ints, parts: list[slice], pool: Pool) -> None:
        self._view = view
        loads = [pool.submit(partial(build, view, Keys.of(numbers[part])), True) for part in parts]

        def join() -> object:
            pieces = [load.result() for load in loads]
            loads.clear()
            columns = [piece.column for piece in pieces if isinstance(piece, Parsed)]
            if are_alike(columns):
                return concatenate(columns)
            return Joined.end_to_end(pieces).columns((), others=True)  # Which names the misfit.

        self.loads = [pool.submit(join)]

    def read(self, keys: Keys, rows: Ints, charge: Callable[[int], None]) -> Rows:
        return Parsed(self.loads[0].result(), rows, self._view, keys)


def _lend(size: int) -> Bytes:
    """At least `size` bytes, which become a spare once no view of them is left."""
    block = new_buffer(0)
    with suppress(IndexError):
        block = _spares.pop()
    if len(block) < size:
        block = new_buffer(int(1.1 * size))  # Windows vary a little.
    loan = np.frombuffer(block.data, np.uint8)
    if len(block) <= _LARGEST_SPARE:
        weakref.finalize(loan, _spares.append, block).atexit = False
    return loan


class _Slab:
    """One block for all of a window's parts. Separate ones would linger in their threads' heaps."""

    def __init__(self, size: int) -> None:
        self.memory = _lend(size + size // 64) if size else new_buffer(0)
        self._free, self._lock = self.memory, threading.Lock()

    def offset_of(self, buffer: Bytes) -> int | None:
        """Where a buffer starts in `memory`, if it lies there."""
        offset: int = buffer.ctypes.data - self.memory.ctypes.data
        return offset if 0 <= offset < len(self.memory) else None

    def allocate(self, size: int) -> Bytes:
        with self._lock:
            if size > len(self._free):
                return new_buffer(size)
            taken, self._free = self._free[:size], self._free[size + -size % 8 :]
            return taken
