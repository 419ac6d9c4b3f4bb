"""Where a loader's threads spend their time. Outside a loader, nothing is counted.

A thread is in one stage at a time: the time of a stage inside another counts only for the inner.
"""

import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from time import perf_counter
from typing import Any, TypeVar

_T = TypeVar("_T")

READING, DECOMPRESSING, PARSING = "reading", "decompressing", "parsing"
PLANNING, DECODING, COLLATING, TRANSFER = "planning", "decoding", "collating", "transfer"
WAITING = "waiting"  # For another thread or process, whose own stage says what for.

# Python sees a Ctrl-C only after a wait if it lands on another thread, or on Windows.
LONGEST_SLEEP = 0.5
_POLL_SECONDS = 0.002

Span = Callable[[str], AbstractContextManager[Any]]


class Timings:
    """Those of one iteration in one process."""

    def __init__(self) -> None:
        self.span: Span | None = None  # While a profiler runs, this shows it a stage.
        self._clocks: dict[int, Clock] = {}

    def clock(self) -> "Clock":
        """The calling thread's."""
        thread = threading.get_ident()
        return self._clocks.get(thread) or self._clocks.setdefault(thread, Clock(self))

    def by_thread(self) -> list[dict[str, float]]:
        """The seconds in each stage that has ended."""
        return [dict(clock.seconds) for clock in list(self._clocks.values())]

    def oldest_stage(self) -> str:
        """The one that some thread has been working in for longest."""
        clocks = list(self._clocks.values())
        busy = [(clock.since, clock.stage) for clock in clocks if clock.stage != WAITING]
        return min(busy, default=(0, WAITING))[1]


class Clock:
    """One thread's. Only that thread changes it."""

    __slots__ = ("seconds", "since", "stage", "timings")

    def __init__(self, timings: Timings) -> None:
        self.timings, self.stage, self.since = timings, WAITING, perf_counter()
        self.seconds: defaultdict[str, float] = defaultdict(float)

    def switch(self, stage: str) -> str:
        """Returns the stage that this ends."""
        now, ended = perf_counter(), self.stage
        self.seconds[ended] += now - self.since
        self.stage, self.since = stage, now
        return ended


class _Running(threading.local):
    clock: Clock | None = None


running = _Running()


class stage:
    """A block that counts towards the stage with this name. It can be entered again and again."""

    __slots__ = ("_clock", "_name", "_outer", "_span")

    def __init__(self, name: str) -> None:
        self._name, self._clock = name, running.clock

    def __enter__(self) -> None:
        if clock := self._clock:
            self._outer = clock.switch(self._name)
            self._span = span = clock.timings.span and clock.timings.span(self._name)
            if span:
                span.__enter__()

    def __exit__(self, *failure: Any) -> None:
        if clock := self._clock:
            if self._span:
                self._span.__exit__(*failure)
            clock.switch(self._outer)


def carried(job: Callable[[], _T]) -> Callable[[], _T]:
    """The job, counting towards this thread's timings on whichever thread it runs."""
    if running.clock is None:
        return job
    timings = running.clock.timings

    def counted() -> _T:
        outer, running.clock = running.clock, timings.clock()
        try:
            return job()
        finally:
            running.clock = outer

    return counted


def result_of(future: "Future[_T]") -> _T:
    """A profiler sees only its own thread, so the wait is shown as the stage that holds it up."""
    if future.done() or (clock := running.clock) is None:
        return _awaited(future)
    timings = clock.timings
    with stage(WAITING):
        while (span := timings.span) is not None and not future.done():
            awaited = timings.oldest_stage()
            with nullcontext() if awaited == WAITING else span(awaited):
                while not future.done() and timings.oldest_stage() == awaited:
                    futures.wait([future], _POLL_SECONDS)
        return _awaited(future)


def _awaited(future: "Future[_T]") -> _T:
    while not future.done():
        with suppress(futures.TimeoutError):
            future.exception(LONGEST_SLEEP)
    return future.result()
