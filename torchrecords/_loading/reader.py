"""Reading one worker's share of one rank's epoch: from the plan, through windows, to rows."""

import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import TypeVar

from .._kernels.arrays import Ints
from .._order.plan import Plan
from .._timing import PLANNING, WAITING, stage
from .._views.alike import Alike
from .._views.protocol import View
from .._views.rows import Rows
from .fetching import Fetcher, Job
from .readahead import Pool, Pools
from .window_buffer import WindowBuffer
from .window_contents import Contents, within_bytes

_T = TypeVar("_T")

_REMOTE_PARTS_AT_ONCE = 16
_PATIENCE = 0.1  # Seconds to wait for an old window's memory, before a third window takes more.


@dataclass(frozen=True)
class Reader:
    view: View
    plan: Plan
    rank: int
    worker: int
    window_bytes: int

    def rows(self, taken: int, pools: Pools) -> Iterator[Rows]:
        """The worker's samples after `taken` of its batches, in pieces of any size."""
        if self._uses_windows():
            return self._through_windows(taken, pools, lambda window: None)
        fetcher = self._fetcher(pools, None)
        return fetcher.results(self._jobs_from_files(fetcher, taken))

    def placed_rows(self, pools: Pools) -> Iterator[tuple[Rows, Ints, Ints]]:
        """For a worker that makes parts: rows, their numbers, and their places among the rank's."""
        windows: deque[tuple[Ints, Ints]] = deque()

        def note(window: WindowBuffer) -> None:
            assert window.places is not None
            windows.append((window.samples, window.places))

        for rows in self._through_windows(0, pools, note):
            (numbers, places), count = windows.popleft(), len(rows)
            if count < len(numbers):
                windows.appendleft((numbers[count:], places[count:]))
            yield rows, numbers[:count], places[:count]

    def _uses_windows(self) -> bool:
        cost, shuffle = self.view.cost(), self.plan.shuffle
        if shuffle == "global":
            return cost.compressed or cost.remote
        return shuffle == "window" or cost.wants_windows

    def _fetcher(self, pools: Pools, alike: Alike | None) -> Fetcher:
        return Fetcher(self.view, self.plan.start.epoch, self.plan.batch, pools.main, alike)

    def _jobs_from_files(self, fetcher: Fetcher, taken: int) -> Iterator[Job]:
        first = self.plan.first_item(self.rank, self.worker, taken)
        count = self.plan.count(self.rank, self.worker)
        while first < count:
            stop = min(first + fetcher.size(), count)
            yield fetcher.job(partial(self.plan.samples, self.rank, self.worker, first, stop), None)
            first = stop

    def _through_windows(
        self, taken: int, pools: Pools, note: Callable[[WindowBuffer], None]
    ) -> Iterator[Rows]:
        threads, alike = pools.main.size, Alike.within(self.view)
        fetcher = self._fetcher(pools, alike)
        is_remote = threads > 0 and self.view.cost().remote
        parts = pools.add(_REMOTE_PARTS_AT_ONCE if is_remote else threads, "window")
        planner, loader = (pools.add(min(1, threads), name) for name in ("plan", "load"))
        planned = _one_ahead(self._contents(taken), planner)
        windows = _one_ahead(self._windows(planned, parts, alike), loader)
        return fetcher.results(self._jobs_by_window(fetcher, windows, note))

    def _contents(self, taken: int) -> Iterator[Contents]:
        for window in self.plan.windows(self.rank, self.worker, taken):
            yield from within_bytes(self.view, window, self.plan.start.epoch, self.window_bytes)

    def _windows(
        self, planned: Iterator[Contents], parts: Pool, alike: Alike | None
    ) -> Iterator[WindowBuffer]:
        # A local window may inflate on from where the one before ends. Remote ones overlap to hide
        # their latency, but the first has the network to itself, as training waits for it.
        may_overlap = False
        latest: deque[weakref.ref[WindowBuffer]] = deque()
        for contents in planned:
            if len(latest) == 2:  # The last fetches from the older window are still under way.
                _wait_until_freed(latest.popleft())
            window = WindowBuffer(contents, parts, alike)
            latest.append(weakref.ref(window))
            yield window
            if not may_overlap:
                window.wait()
            may_overlap = self.view.cost().remote
            del window

    def _jobs_by_window(
        self,
        fetcher: Fetcher,
        windows: Iterator[WindowBuffer],
        note: Callable[[WindowBuffer], None],
    ) -> Iterator[Job]:
        # Plain local files can serve the first batches while the first window is still loading.
        may_go_ahead, done = not self.view.cost().wants_windows, 0
        for window in windows:
            note(window)
            at = 0
            while at < len(window.samples):
                may_go_ahead = may_go_ahead and not window.is_loaded()
                if not may_go_ahead:
                    window.wait()
                size = fetcher.size() - (done + at) % self.plan.batch
                yield fetcher.job(
                    window.samples[at : at + size].copy, None if may_go_ahead else window, at
                )
                at += size
            done += len(window.samples)
            del window  # The next step starts to load another in its place.


def _wait_until_freed(window: "weakref.ref[WindowBuffer]") -> None:
    """It polls, as this very thread may have to free it: in the collector, or without the GIL."""
    deadline = time.monotonic() + _PATIENCE
    with stage(WAITING):
        while window() is not None and time.monotonic() < deadline:
            time.sleep(0.001)


def _one_ahead(items: Iterator[_T], pool: Pool) -> Iterator[_T]:
    """The pool's one thread plans the next item while this one is in use."""

    def plan_next() -> _T | None:
        with stage(PLANNING):
            return next(items, None)

    return iter(pool.in_order(repeat(plan_next), depth=1).__next__, None)
