"""Decoding and the user's code, run ahead of the loop on threads wherever that changes nothing."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from .._batching.generators import global_states
from .._batching.rows import decoded
from .._timing import COLLATING, stage
from .._views.rows import Rows
from .readahead import Pool

_T = TypeVar("_T")

Finish = Callable[[Rows], Iterable[_T]]


def worked_ahead(
    pieces: Iterator[Rows], finish: Finish[_T], pool: Pool, may_draw: bool, in_order: bool
) -> Iterator[_T]:
    """All that `finish` makes of each piece.

    With `in_order` it runs on the iterating thread, and the pool only decodes pictures. The same
    holds if it `may_draw` from a global generator and does so for the first piece: on threads, a
    seed would not repeat the run.
    """
    if may_draw and pool.size and not in_order and (first := next(pieces, None)) is not None:
        before = global_states()
        outcome = _outcome(finish, first)
        in_order = global_states() != before
        del first
        yield from _until_a_failure([outcome])
    if in_order:
        for piece in pool.in_order((partial(decoded, p) for p in pieces), pool.size + 1, True):
            yield from finish(piece)
    else:
        jobs = (partial(_outcome, finish, piece) for piece in pieces)
        yield from _until_a_failure(pool.in_order(jobs, pool.size + 1, user_code=True))


def _outcome(finish: Finish[_T], rows: Rows) -> tuple[list[_T], Exception | None]:
    """The items before any failure, and that failure."""
    items: list[_T] = []
    try:
        with stage(COLLATING):
            items.extend(finish(rows))
    except Exception as error:
        return items, error
    return items, None


def _until_a_failure(outcomes: Iterable[tuple[list[_T], Exception | None]]) -> Iterator[_T]:
    for items, error in outcomes:
        yield from items
        if error:
            raise error
