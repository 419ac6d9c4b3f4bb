"""Work done ahead on threads that end with the loop."""

import atexit
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

from .._timing import carried, result_of

_T = TypeVar("_T")

_PATIENCE = 1.0  # Seconds that closing waits for a job, which may be reading from a stalled server.
_PATIENCE_AT_EXIT = 60.0  # Python aborts if it ends while a thread is inside torch.
_PREFIX = "torchrecords"


class Pool:
    """Unlike a ThreadPoolExecutor, it can be closed from anywhere and never holds up Ctrl-C.

    That matters because the garbage collector closes an abandoned iterator on whatever thread it
    runs: perhaps one of these, or one that holds a lock which these are waiting for.
    """

    def __init__(self, threads: int, name: str, prepare: Callable[[], None] | None = None) -> None:
        self.size, self.is_closed = threads, False
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any], bool] | None] = SimpleQueue()
        self._in_user_code: set[threading.Thread] = set()
        self._threads = [
            threading.Thread(
                target=self._serve, args=[prepare], name=f"{_PREFIX}-{name}", daemon=True
            )
            for _ in range(threads)
        ]
        _pools.add(self)
        for thread in self._threads:
            thread.start()

    def submit(self, job: Callable[[], _T], user_code: bool = False) -> "Future[_T]":
        """With no threads, the job is done before this returns."""
        future: Future[_T] = Future()
        if self._threads and not self.is_closed:
            self._jobs.put((future, carried(job), user_code))
            if (
                self.is_closed
            ):  # The threads may have just left, and another pool's may wait for it.
                future.cancel()
        else:
            self._run(future, job)
        return future

    def in_order(
        self, jobs: Iterable[Callable[[], _T]], depth: int, user_code: bool = False
    ) -> Generator[_T, None, None]:
        """The jobs' results, with up to `depth` under way besides the one in use."""
        if not self._threads:
            yield from (job() for job in jobs)
            return
        pending: deque[Future[_T]] = deque()
        for future in self._submitted(jobs, user_code):
            pending.append(future)
            del future
            if len(pending) > depth:
                yield result_of(pending.popleft())
        while pending:
            yield result_of(pending.popleft())

    def _submitted(
        self, jobs: Iterable[Callable[[], _T]], user_code: bool
    ) -> Iterable["Future[_T]"]:
        """A failure to make a job takes its turn, after the results of those before it."""
        try:
            yield from (self.submit(job, user_code) for job in jobs)
        except Exception as error:
            failed: Future[_T] = Future()
            failed.set_exception(error)
            yield failed

    def stop(self) -> None:
        self.is_closed = True
        self._jobs.put(None)

    def wait(self, deadline: float, deadline_for_user_code: float) -> None:
        for thread in self._threads:
            until = deadline_for_user_code if thread in self._in_user_code else deadline
            thread.join(max(0, until - time.monotonic()))

    def _serve(self, prepare: Callable[[], None] | None) -> None:
        if prepare:
            prepare()
        while entry := self._jobs.get():
            future, job, user_code = entry
            if user_code:
                self._in_user_code.add(threading.current_thread())
            self._run(future, job)
            self._in_user_code.discard(threading.current_thread())
            del entry, future, job  # Or they would keep a window until the next job comes.
        self._jobs.put(None)

    def _run(self, future: "Future[_T]", job: Callable[[], _T]) -> None:
        if self.is_closed:
            future.cancel()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)
                if not self._threads and not isinstance(error, Exception):
                    raise


class Pools:
    """The threads of one iteration, which end with it."""

    def __init__(self, threads: int, prepare: Callable[[], None] | None) -> None:
        """Each thread calls `prepare` first."""
        self._pools: list[Pool] = []
        self._prepare = prepare
        self.main = self.add(threads, "read")

    def add(self, threads: int, name: str) -> Pool:
        self._pools.append(Pool(threads, name, self._prepare))
        return self._pools[-1]

    def __enter__(self) -> "Pools":
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        if self.main.is_closed:  # Python is exiting, and may have cleared this module's names.
            return
        if failure is None:
            # glibc gives a new thread the heap of the last that ended. In this order each pool gets
            # its own back in the next epoch; otherwise all heaps grow to the size of a window.
            for idle in reversed(self._pools):
                close([idle])
        close(self._pools)


_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()


def close(pools: Iterable[Pool], patience_with_user_code: float = _PATIENCE) -> None:
    pools = list(pools)
    for pool in pools:
        pool.stop()
    if not threading.current_thread().name.startswith(_PREFIX):
        now = time.monotonic()
        for pool in pools:
            pool.wait(now + _PATIENCE, now + patience_with_user_code)


atexit.register(close, _pools, _PATIENCE_AT_EXIT)
