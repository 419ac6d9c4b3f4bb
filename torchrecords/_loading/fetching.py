"""Reading and parsing a worker's samples ahead of the loop, a bounded number of bytes at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from .._datasets.advice import reader_that_advises
from .._kernels.arrays import Bytes, Ints, new_buffer
from .._timing import COLLATING, PLANNING, stage
from .._views.alike import Alike
from .._views.keys import Keys
from .._views.mapped import has_map
from .._views.protocol import View
from .._views.rows import Rows
from .._views.stored import is_stored, stored_views
from .._views.walk import Loadable, build
from .readahead import Pool
from .window_buffer import WindowBuffer

# Small batches are fetched several at a time: each hand-over of the GIL costs about as much as
# parsing a hundred records, and a fetch has dozens of them for each source.
_MOST_SAMPLES = 16_384
_MOST_WHOLE_FILES = 32  # Their sizes are not known before they are read.
_BYTES = 8 << 20
_BYTES_FOR_EACH_SOURCE, _MOST_BYTES = 256 << 10, 32 << 20
_THREADS_AT_FULL_SIZE = 4

Job = Callable[[], "Rows | list[Job]"]  # Or the smaller jobs that one too large gives way to.


class _TooLargeError(Exception):
    pass


class Fetcher:
    def __init__(self, view: View, epoch: int, batch: int, pool: Pool, alike: Alike | None) -> None:
        self._view, self._epoch, self._batch, self._pool = view, epoch, batch, pool
        self._alike, leaves = alike, stored_views(view)
        more_sources = 0 if alike else len(leaves) - 1
        budget = min(_MOST_BYTES, _BYTES + _BYTES_FOR_EACH_SOURCE * more_sources)
        self._budget = budget * min(1, _THREADS_AT_FULL_SIZE / max(1, pool.size))
        has_runs = all(leaf.source.cost.has_runs for leaf in leaves)
        self._most = _MOST_SAMPLES if has_runs else _MOST_WHOLE_FILES
        # Spans only refer to their frames, and so keep those alive after their window has gone.
        if view.cost().unit_bytes:
            self._most = min(self._most, int(_MOST_BYTES / max(1, view.cost().sample_bytes)))
        # A batch of spans may need far more than it keeps, and is then put together from pieces.
        self._least = 1 if view.cost().unit_bytes else batch
        self._sample_bytes: float | None = None  # Stored or decoded, in the latest fetch.
        self._runs_user_code = has_map(view)

    def size(self) -> int:
        """How many samples to fetch next: whole batches, and one until their size is known."""
        fitting = int(self._budget / max(1, self._sample_bytes)) if self._sample_bytes else 0
        return self._batch * max(1, min(self._most, fitting) // self._batch)

    def job(self, numbers: Callable[[], Ints], window: WindowBuffer | None, first: int = 0) -> Job:
        """`first` is where the samples start among the window's."""
        return partial(self._fetch, numbers, window, first)

    def results(self, jobs: Iterable[Job]) -> Iterator[Rows]:
        for result in self._pool.in_order(jobs, self._pool.size + 1, self._runs_user_code):
            if isinstance(result, list):
                yield from self.results(result)
            else:
                yield result

    def _fetch(
        self, which: Callable[[], Ints], window: WindowBuffer | None, first: int
    ) -> Rows | list[Job]:
        with stage(PLANNING):
            numbers, used = which(), 0

        def charge(size: int) -> None:
            nonlocal used
            used += size
            if used > 2 * self._budget and len(numbers) > self._least:
                raise _TooLargeError

        def allocate(size: int) -> Bytes:
            charge(size)
            return new_buffer(size)

        def read(view: Loadable, keys: Keys) -> Rows | None:
            if is_stored(view):
                charge(view.decoder.default_bytes() * len(keys))
            rows = window.read(view, keys, charge) if window else None
            return from_files(view, keys) if rows is None else rows

        def built(keys: Keys) -> Rows:
            if self._alike and window and (records := window.records(first, len(keys))) is not None:
                defaults = self._alike.example.decoder.default_bytes() * len(keys)
                charge(int(records.sizes.sum()) + defaults)
                return self._alike.build(keys, records)
            return build(self._view, keys, read)

        from_files = reader_that_advises(self._view, allocate)
        try:
            with stage(COLLATING):
                rows = built(Keys.of(numbers, self._epoch))
        except _TooLargeError:
            self._sample_bytes, each = used / len(numbers), self._piece_size(len(numbers), used)
            starts = range(0, len(numbers), each)
            return [self.job(numbers[at : at + each].copy, window, first + at) for at in starts]
        self._sample_bytes = max(used, rows.size(), 1) / len(numbers)
        return rows

    def _piece_size(self, count: int, size: int) -> int:
        each = count // math.ceil(size / self._budget)
        step = self._batch if each >= self._batch else self._least
        return max(1, each // step) * step
