"""Local files under hidden names, which take their own names only when they are whole."""

import os
import tempfile
import uuid
from contextlib import suppress

from .. import _platform
from .location import Location
from .permissions import PRIVATE, Audience, create


def hidden_name() -> str:
    return f".torchrecords-{uuid.uuid4().hex}.tmp"


def new_draft(target: Location, audience: Audience, name: str = "") -> Location:
    """An empty file, beside a local `target`, and for a remote one in the temporary folder."""
    folder = tempfile.gettempdir() if target.remote else os.path.dirname(target.address)
    os.makedirs(folder, exist_ok=True)
    draft = Location.of(os.path.join(folder, name or hidden_name()))
    create(draft.address, PRIVATE if target.remote else audience)
    return draft


def discard(path: str) -> None:
    with suppress(OSError):
        _platform.remove_file(path)


def flush_to_disk(path: str) -> None:
    with open(path, "rb+") as file:
        os.fsync(file.fileno())
