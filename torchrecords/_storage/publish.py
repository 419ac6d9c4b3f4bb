"""Files that appear under their names whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def draft_for(path: str) -> str:
    """An unused hidden name beside `path`, whose folder is made if need be."""
    folder = os.path.dirname(os.path.abspath(path))
    os.makedirs(folder, exist_ok=True)
    return os.path.join(folder, f".torchrecords-{uuid.uuid4().hex}.tmp")


def discard(draft: str) -> None:
    with suppress(OSError):
        os.unlink(draft)


def flush_to_disk(path: str) -> None:
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def naming(path: str) -> Iterator[None]:
    """A failed write, as on a full disk, does not say what was being written. This adds it."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = path
        raise


@contextmanager
def published(path: str) -> Iterator[str]:
    """Yields a name to write to, and renames it to `path` if the block succeeds."""
    draft = draft_for(path)
    try:
        with naming(path):
            yield draft
        os.replace(draft, path)
    finally:
        discard(draft)
