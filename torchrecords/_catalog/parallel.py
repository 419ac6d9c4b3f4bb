"""Doing something to every file: on threads, shared among ranks, with a progress bar."""

import shutil
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from .._arguments import ambient_rank, integer
from .._platform import usable_cores
from .._storage import Location, run_on_threads
from .scanning import Report

_T = TypeVar("_T")


class _Progress:
    """The bar appears with the first scan, so opening indexed data prints nothing."""

    def __init__(self, total: int, shown: bool) -> None:
        self._total, self._shown = total, shown
        self._done = 0.0
        self._bar: Any = None
        self._lock = threading.Lock()

    def advance(self, files: float, scanning: bool) -> None:
        if not self._shown:
            return
        with self._lock:
            self._done = min(self._total, self._done + files)
            if scanning and self._bar is None:
                from tqdm import tqdm

                threadless = type("tqdm", (tqdm,), {"monitor_interval": 0})
                layout = (
                    "Indexing {percentage:3.0f}%|{bar}| {n:.1f}/{total} files, {remaining} left"
                )
                columns, rows = shutil.get_terminal_size()  # tqdm's own look-up can give 0.
                self._bar = threadless(
                    total=self._total, bar_format=layout, ncols=columns - 1, nrows=rows
                )
            if self._bar is not None:
                self._bar.update(self._done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _turns(count: int) -> list[int]:
    """This rank's own files first, then each other rank's from its far end.

    By the time a rank comes to another's file it usually finds the index there. It never waits.
    """
    rank, ranks = ambient_rank()
    others = (range((rank + step) % ranks, count, ranks) for step in range(1, ranks))
    return [*range(rank % ranks, count, ranks), *(n for share in others for n in reversed(share))]


def for_each_file(
    locations: Sequence[Location],
    work: Callable[[Location, Report], _T],
    workers: int | None = None,
    progress: bool | None = None,
) -> list[_T]:
    """The results in order. After an error or Ctrl-C, the other files stop at their next read."""
    if workers is None:
        workers = 16 if any(place.remote for place in locations) else min(8, usable_cores())
    workers = min(integer("workers", workers, 1), len(locations))
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty() and ambient_rank()[0] == 0
    stopped = threading.Event()

    def run(number: int) -> _T:
        done = 0.0

        def report(fraction: float) -> None:
            nonlocal done
            if stopped.is_set():
                raise CancelledError
            bar.advance(max(0, fraction - done), scanning=True)
            done = max(done, fraction)

        result = work(locations[number], report)
        bar.advance(1 - done, scanning=False)
        return result

    turns = _turns(len(locations))
    with closing(_Progress(len(locations), progress)) as bar:
        done = run_on_threads([partial(run, number) for number in turns], workers, stopped)
    results = dict(zip(turns, done, strict=True))
    return [results[number] for number in range(len(locations))]
