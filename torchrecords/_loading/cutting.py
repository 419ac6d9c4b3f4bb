"""Cutting rows, which arrive in pieces of any size, where batches end."""

from collections.abc import Iterable, Iterator

from .._views.rows import Joined, Rows


def cut(fetches: Iterable[Rows], size: int, several: bool = False) -> Iterator[Rows]:
    """Pieces of `size` rows, or of several times that. One may span fetches."""
    begun: list[Rows] = []
    missing = size
    for rows in fetches:
        at, count = 0, len(rows)
        while count - at >= missing:
            stop = count - (count - at) % size if several and not begun else at + missing
            yield Joined.end_to_end([*begun, rows.between(at, stop)])
            begun, at, missing = [], stop, size
        if at < count:
            begun.append(rows.between(at, count))
            missing -= count - at
    if begun:
        yield Joined.end_to_end(begun)


def split_after(fetches: Iterator[Rows], count: int | None) -> list[Iterator[Rows]]:
    """The first `count` rows and the others, to be read in that order. None splits nothing."""
    if count is None or count <= 0:
        return [fetches]
    left_over: list[Rows] = []

    def head(missing: int) -> Iterator[Rows]:
        for rows in fetches:
            if len(rows) > missing:
                left_over.append(rows.between(missing, len(rows)))
            yield rows.between(0, min(missing, len(rows)))
            if (missing := missing - len(rows)) <= 0:
                return

    def tail() -> Iterator[Rows]:
        yield from left_over
        yield from fetches

    return [head(count), tail()]
