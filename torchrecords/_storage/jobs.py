"""Running several jobs at once, on threads that never keep the process alive."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

from .._timing import LONGEST_SLEEP, carried

_T = TypeVar("_T")

_REQUESTS_AT_ONCE = 32


def in_background(job: Callable[[], _T]) -> "Future[_T]":
    """Python joins an executor's threads when it exits, however long their server takes."""
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="torchrecords-request", daemon=True).start()
    return future


def run_all(jobs: Sequence[Callable[[], _T]], remote: bool) -> list[_T]:
    """The results in order. Remote jobs mostly wait, so they run side by side."""
    return run_on_threads(jobs, _REQUESTS_AT_ONCE if remote else 1)


def run_on_threads(
    jobs: Sequence[Callable[[], _T]], threads: int, stopped: threading.Event | None = None
) -> list[_T]:
    """The results in order, or the error of the first job that failed.

    After an error or Ctrl-C no more jobs start. Those that watch `stopped` get a moment to tidy up.
    """
    if min(threads, len(jobs)) < 2:
        return [job() for job in jobs]
    waiting = deque(enumerate(map(carried, jobs)))
    results: dict[int, _T] = {}
    errors: dict[int, BaseException] = {}
    finished: SimpleQueue[None] = SimpleQueue()

    def work() -> None:
        while not errors:
            try:
                number, job = waiting.popleft()
            except IndexError:
                return
            try:
                results[number] = job()
            except BaseException as error:
                errors[number] = error
            finished.put(None)

    workers = []
    try:
        for _ in range(min(threads, len(jobs))):
            workers.append(threading.Thread(target=work, name="torchrecords-job", daemon=True))
            workers[-1].start()
        for number in range(len(jobs)):
            while number not in results and number not in errors:
                with suppress(Empty):
                    finished.get(timeout=LONGEST_SLEEP)
            if number in errors:
                raise errors[number]
        return [results[number] for number in range(len(jobs))]
    finally:
        waiting.clear()
        if stopped:
            stopped.set()
            deadline = time.monotonic() + 2
            for worker in filter(threading.Thread.is_alive, workers):
                worker.join(max(0, deadline - time.monotonic()))
