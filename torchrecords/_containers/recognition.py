"""Asking the registry: which format a file has, and which one a manifest names."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from .._codecs.compression import AUTO, CODECS
from .._codecs.cursor import first_bytes
from .._storage import Location, StoredFile, read_head
from .base import Container
from .contents import HEAD_BYTES
from .foreign import apparent_compression
from .registry import CONTAINERS


def container_named(name: str) -> type[Container] | None:
    return next((container for container in CONTAINERS if container.name == name), None)


def recognise(file: StoredFile, candidates: Sequence[type[Container]]) -> type[Container] | None:
    """The first candidate that knows the file: as it is stored, inflated, or by its pair."""
    alone = [container for container in candidates if not container.paired_suffix]
    if found := _recognising(alone, file.name, file.head):
        return found
    if codec := CODECS.get(apparent_compression(file, AUTO)):
        with suppress(ImportError):  # Whoever goes on to read the file names the missing codec.
            if found := _recognising(alone, file.name, first_bytes(file, codec, HEAD_BYTES)):
                return found
    return next((c for c in candidates if c.paired_suffix and _is_half_of_a_pair(c, file)), None)


def other_format(container: Container, file: StoredFile) -> str | None:
    """If the file is known to be of another format: what it is, and how to read it."""
    own = type(container)
    if own.paired_suffix and file.name.endswith(own.suffixes):
        return None  # Its bytes may be anything, and its pair is about to be checked.
    others = [other for other in CONTAINERS if other is not own and container.refuses(other)]
    found = recognise(file, [own, *others]) if others else None
    if found is None or found is own:
        return None
    return f"{found.name} data: read it with {found.dataset}"


def companion_of(container: type[Container], data: Location) -> Location:
    return data.joined(
        "..", data.basename.removesuffix(container.suffixes[0]) + container.paired_suffix
    )


def _recognising(
    candidates: Iterable[type[Container]], name: str, head: bytes
) -> type[Container] | None:
    return next((container for container in candidates if container.recognises(name, head)), None)


def _is_half_of_a_pair(container: type[Container], file: StoredFile) -> bool:
    if file.name.endswith(container.suffixes):
        with suppress(FileNotFoundError):
            companion = companion_of(container, file.location)
            return container.recognises(companion.name, read_head(companion, HEAD_BYTES))
    return container.recognises(file.name, file.head)
