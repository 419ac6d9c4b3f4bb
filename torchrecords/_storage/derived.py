"""Files that appear under their names whole or not at all, and no more readable than before."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .location import Location
from .permissions import PRIVATE, audience_of, create
from .publish import discard, flush_to_disk, naming
from .staging import local_draft, move


@contextmanager
def publishing(
    target: Location, sources: Iterable[Location], durable: bool = False
) -> Iterator[str]:
    """Yields an empty local file, which becomes `target` if the block succeeds.

    Neither is more readable than any of `sources`, or than a file that it replaces. A `durable`
    one is on the disk before it has its name.
    """
    draft = local_draft(target)
    try:
        with naming(target.name):
            if target.remote:
                create(draft, PRIVATE)
            else:
                replaced = [target] if os.path.exists(target.address) else []
                create(draft, audience_of([*sources, *replaced], os.path.dirname(draft)))
            yield draft
            if durable:
                flush_to_disk(draft)
        move(Location.of(draft), target)
    finally:
        discard(draft)
