"""A view's samples as records, in order, made on several threads."""

import os
import threading
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import _platform
from .._batching.generators import global_states
from .._batching.rows import LEFT_OUT, decoded, each_sample
from .._errors import RowError
from .._schemas.decoder import Path
from .._storage import in_background
from .._timing import result_of
from .._views.keys import Keys
from .._views.mapped import has_map, runs_in_order
from .._views.protocol import View
from .._views.walk import build
from .draft import framed
from .fields import Fields, encoded, merged

_PIECE_BYTES, _MOST_PER_PIECE = 2 << 20, 4096
_MOST_THREADS = 32


class Piece(NamedTuple):
    """The records of some consecutive samples. A sample that a map leaves out has none."""

    samples: range
    records: list[bytes]
    fields: Fields | None
    lengths: dict[Path, list[int]]  # Of each value that has one axis.


def pieces_of(view: View, epoch: int, shards: Sequence[range]) -> Generator[Piece, None, None]:
    """No piece spans two shards. Closing the iterator stops the threads at their next sample."""
    threads = 1 if runs_in_order(view) else _thread_count()
    by_bytes = int(_PIECE_BYTES / max(1, view.cost().sample_bytes))
    size = max(1, min(by_bytes, _MOST_PER_PIECE, sum(map(len, shards)) // (8 * threads)))
    stopped = threading.Event()
    jobs = (
        partial(_encode, view, epoch, shard[start : start + size], stopped)
        for shard in shards
        for start in range(0, max(1, len(shard)), size)
    )
    if has_map(view) and (first := next(jobs, None)):
        before = global_states()
        piece = first()
        if global_states() != before:  # On threads, a seed would not repeat the map's draws.
            threads = 1
        yield piece
    if threads == 1:
        yield from (job() for job in jobs)
        return
    running: deque[Future[Piece]] = deque()
    try:
        for job in jobs:
            running.append(in_background(job))
            if len(running) > threads:
                yield result_of(running.popleft())
        while running:
            yield result_of(running.popleft())
    finally:
        stopped.set()


def _thread_count() -> int:
    ranks_here = int(os.environ.get("LOCAL_WORLD_SIZE") or 1)
    return max(1, min(_MOST_THREADS, _platform.usable_cores() // ranks_here))


def _encode(view: View, epoch: int, samples: range, stopped: threading.Event) -> Piece:
    if not samples:
        return Piece(samples, [], None, {})
    rows = decoded(build(view, Keys.of(np.arange(samples.start, samples.stop), epoch)))
    records, fields, lengths = [], None, dict[Path, list[int]]()
    for row, sample in enumerate(each_sample(rows)):
        if stopped.is_set():
            raise CancelledError
        if sample is LEFT_OUT:
            continue
        try:
            payload, own = encoded(sample)
            fields = merged(fields, own)
        except RowError as error:
            raise rows.located(error.at(row)) from None
        records.append(framed(payload))
        for path, field in own.items():
            if len(field.shape) == 1:
                lengths.setdefault(path, []).append(field.shape[0] or 0)
    return Piece(samples, records, fields, lengths)
