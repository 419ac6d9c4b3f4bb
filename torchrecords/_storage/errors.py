"""Errors that every kind of storage raises alike."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import StaleIndexError


def changed(path: str, how: str) -> StaleIndexError:
    return StaleIndexError(
        f"the file changed after it was opened: {how}. Restore it, or create the dataset again, "
        "and any manifest of it, to read it as it is now.",
        path,
    )


@contextmanager
def naming(path: str) -> Iterator[None]:
    """A failed write, as on a full disk, does not say what was being written. This adds it."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = path
        raise
