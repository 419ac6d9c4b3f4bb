"""`loader.stats()`: measuring an iteration, and saying what its figures mean."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import torch

from .._errors import printable
from .._timing import (
    COLLATING,
    DECODING,
    DECOMPRESSING,
    PARSING,
    PLANNING,
    READING,
    TRANSFER,
    WAITING,
    Timings,
    running,
)

_ALWAYS_LISTED = (READING, DECOMPRESSING, PARSING, COLLATING, TRANSFER)
_NEGLIGIBLE_WAIT = 0.1  # Of the epoch's time.

_ADVICE = {
    READING: "Reading takes the longest: give remote files a cache_dir, and read small records "
    'from a slow disk with shuffle="window".',
    DECOMPRESSING: "Decompressing takes the longest: pass cache_dir to keep a plain copy, or give "
    "the loader more cores.",
    PARSING: "Parsing takes the longest: list only the features that you need, or add workers.",
    PLANNING: "Planning the order takes the longest: use larger batches, or add workers.",
    DECODING: "Decoding pictures takes the longest: crop them as they are decoded, with "
    "decode_image in a map, or give the loader more cores.",
    COLLATING: "Collating takes the longest: let the stream make whole batches, make any "
    "collate_fn faster, or add workers.",
    TRANSFER: "Sending batches from the workers takes the longest: use fewer workers, or none.",
}


@dataclass(frozen=True, repr=False)
class Stats:
    """Seconds in one epoch. It prints as a table."""

    elapsed: float  # From the start of the iteration to its latest batch.
    waited: float  # How much of that the loop spent waiting for batches.
    stages: dict[str, float]  # Summed over threads and workers. A map has its function's name.
    advice: str

    def __repr__(self) -> str:
        total = sum(self.stages.values()) or 1
        stages = sorted(self.stages.items(), key=lambda stage: -stage[1])
        rows = [(printable(name), seconds, seconds / total) for name, seconds in stages]
        rows.append(("the loop waited", self.waited, self.waited / (self.elapsed or 1)))
        width = max(len(name) for name, _, _ in rows)
        lines = [f"{name:{width}}  {seconds:9.3f}  {share:5.0%}" for name, seconds, share in rows]
        lines[-1] += f" of {self.elapsed:.3f} s"
        return "\n".join([f"{'stage':{width}}    seconds  share", *lines, self.advice])


class Stopwatch:
    """Times one iteration in one process, and keeps what its workers have reported."""

    def __init__(self) -> None:
        self.timings = Timings()
        self.of_workers: dict[tuple[int, int], list[dict[str, float]]] = {}  # By start and worker.
        self._started = self._latest = perf_counter()
        self._waited = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Stopwatch, ()  # A copy of a loader has iterated nothing.

    def next_of(self, items: Iterator[Any]) -> Any:
        """What this thread does meanwhile is collating, unless it enters another stage."""
        timings, outer = self.timings, running.clock
        timings.span = _span if torch.autograd.profiler._is_profiler_enabled else None  # noqa: SLF001
        clock = running.clock = timings.clock()
        clock.switch(COLLATING)
        asked = clock.since
        try:
            if timings.span is None:
                return next(items)
            with _span("next batch"):
                return next(items)
        finally:
            clock.switch(WAITING)
            running.clock, self._latest = outer, clock.since
            self._waited += clock.since - asked

    def stats(self) -> Stats:
        threads = self.timings.by_thread() + [t for own in self.of_workers.values() for t in own]
        stages = dict.fromkeys(_ALWAYS_LISTED, 0.0)
        for thread in threads:
            stages |= {name: stages.get(name, 0) + seconds for name, seconds in thread.items()}
        stages.pop(WAITING, None)
        elapsed = self._latest - self._started
        return Stats(elapsed, self._waited, stages, self._advice(elapsed, stages, threads))

    def _advice(self, elapsed: float, stages: dict[str, float], threads: list[Any]) -> str:
        if not self._waited:
            return "Nothing has been loaded yet."
        if self._waited < _NEGLIGIBLE_WAIT * elapsed:
            return "The loader keeps up: the training loop is what takes the time."
        slowest = max(stages, key=stages.__getitem__)
        # Many threads wait for a store side by side, and mostly ahead of the loop. So work that has
        # kept one thread busy for much of the loop's wait is the likelier cause.
        work = max(stages.keys() - {READING}, key=stages.__getitem__)
        if max(thread.get(work, 0) for thread in threads) > self._waited / 2:
            slowest = work
        return _ADVICE.get(slowest) or (
            f"The map {printable(slowest)} takes the longest: make it faster, or add workers, as "
            "threads run Python code only one at a time."
        )


def _span(name: str) -> Any:
    return torch.profiler.record_function(f"torchrecords: {name}")
