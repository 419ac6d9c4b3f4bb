"""Running several reads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")

_REQUESTS_AT_ONCE = 32


def run_all(jobs: Sequence[Callable[[], _T]], remote: bool) -> list[_T]:
    """The results in order. Remote jobs mostly wait, so they run side by side."""
    if not remote or len(jobs) < 2:
        return [job() for job in jobs]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE, "torchrecords-fetch") as pool:
        return list(pool.map(lambda job: job(), jobs))
