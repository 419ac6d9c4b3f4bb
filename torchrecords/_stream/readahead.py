"""Work done ahead on threads that end with the loop."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")


def read_ahead(
    work: Callable[[_In], _Out], items: Iterable[_In], threads: int, depth: int
) -> Generator[_Out, None, None]:
    """`map(work, items)`, with up to `depth` results under way besides the one in use."""
    if not threads:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads, "torchrecords-read")
    pending: deque[Future[_Out]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
