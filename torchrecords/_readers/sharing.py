"""Containers: readers with the same container and shared name have one position."""

import os

from .position import ReaderPosition

_shared: dict[tuple[str, str], ReaderPosition] = {}


def share(position: ReaderPosition, container: str, shared_name: str) -> ReaderPosition:
    """The position registered under these names, which is this one if there was none."""
    if not shared_name:
        return position
    first = _shared.setdefault((container, shared_name), position)
    if _settings(first) != _settings(position):
        raise ValueError(
            f"The reader {shared_name!r} in container {container!r} has other files or options: "
            f"{_describe(first)}, not {_describe(position)}. Use another shared_name, or call "
            "reset_container first."
        )
    return first


def reset_container(container: str = "") -> None:
    """Forget a container's shared readers. Those in use carry on, apart from any made later."""
    for names in list(_shared):
        if names[0] == container:
            _shared.pop(names, None)


def _settings(position: ReaderPosition) -> object:
    places = [
        (os.path.normpath(place.address), place.options or {}) for place in position.locations
    ]
    return places, position.opener.container, position.opener.compression


def _describe(position: ReaderPosition) -> str:
    names = [location.name for location in position.locations]
    opener = position.opener
    return f"{len(names)} files {names[:3]}, {opener.container}, compression {opener.compression!r}"
