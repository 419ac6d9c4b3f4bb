"""From `files`, as the public API takes it, to the files of one format."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .._containers.base import Container
from .._containers.contents import HEAD_BYTES
from .._containers.recognition import container_named, recognise
from .._containers.registry import CONTAINERS
from .._errors import RecordError, printable
from .._storage import (
    FileRules,
    Files,
    Location,
    Path,
    StorageSettings,
    is_folder,
    list_matches,
    locate_files,
    open_file,
    read_head,
    spelled,
)
from .._storage.listing.braces import expand_braces
from .manifest import Manifest, is_manifest, manifest_at

_FILES_LOOKED_AT = 3  # The first may be empty or damaged.


def locate_shards(
    files: Files, container: Container, settings: StorageSettings
) -> Sequence[Location]:
    """The files of a manifest that is named outright and alone; else those that `files` names."""
    given = _as_list(files)
    if container.paired_suffix:
        patterns = [pattern for path in given for pattern in expand_braces(spelled(path))]
        given = [_data_path(pattern, container, settings) for pattern in patterns]
    rules = FileRules(
        container.suffixes,
        container.companions,
        lambda name, head: is_manifest(head) or container.is_stray(name, head),
        container.partitioned,
    )
    locations = locate_files(given, settings, rules)
    if container.paired_suffix:
        _refuse_lone_companions(given, locations, container, settings)
    if len(locations) == 1 and locations == list(map(settings.locate, given)):
        with suppress(FileNotFoundError):  # Opening it as data says so best.
            return manifest_at(locations[0]) or locations
    return locations


def detect_format(
    files: Files, settings: StorageSettings, skip_damage: bool = False
) -> tuple[Container, Sequence[Location]]:
    """The first format in the registry that recognises one of its first files, and those files.

    If none does, it is the registry's first, whose errors then say what is wrong.
    """
    given = _as_list(files)
    for kind in CONTAINERS:
        container = kind(skip_damage=skip_damage)
        # What the listing for another format leaves out is of no interest.
        with warnings.catch_warnings(record=True) as left_out:
            warnings.simplefilter("always")
            try:
                locations = locate_shards(given, container, settings)
                found = _format_of(locations, kind)
            except (OSError, ValueError, RecordError):
                continue
        if found:
            for warning in left_out:
                warnings.warn(warning.message, stacklevel=3)
            return found(skip_damage=skip_damage), locations
    container = CONTAINERS[0](skip_damage=skip_damage)
    return container, locate_shards(given, container, settings)


def _format_of(locations: Sequence[Location], kind: type[Container]) -> type[Container] | None:
    if isinstance(locations, Manifest):
        return container_named(locations.file.header.format)
    for file in map(open_file, locations[:_FILES_LOOKED_AT]):
        if recognise(file, [kind]) or (not file.size and file.name.endswith(kind.suffixes)):
            return kind
    return None


def _as_list(files: Files) -> list[Path]:
    given: Any = [files] if isinstance(files, str | bytes | os.PathLike) else files
    # A set's order differs from rank to rank.
    return list(sorted(map(spelled, given)) if isinstance(given, set | frozenset) else given)


def _data_path(path: str, container: Container, settings: StorageSettings) -> str:
    """A pair of files may be named by either of them, or by what their names share."""
    suffix = container.suffixes[0]
    if path.endswith(container.paired_suffix):
        return path.removesuffix(container.paired_suffix) + suffix
    if path.endswith(container.suffixes):
        return path
    halves = (path + ending for ending in (suffix, container.paired_suffix))
    exists = (list_matches(half, settings.client_options) for half in halves)
    return path + suffix if any(exists) else path


def _refuse_lone_companions(
    given: list[Path], found: list[Location], container: Container, settings: StorageSettings
) -> None:
    """A folder or a glob finds only the data files, and would miss a pair that has lost its own."""
    suffix, paired = container.suffixes[0], container.paired_suffix
    addresses = {location.address for location in found}
    for place in map(settings.locate, given):
        if place.address in addresses:
            continue
        pattern = place.joined("*").address if is_folder(place) else place.address
        pattern = pattern.removesuffix(suffix) + paired
        for path in sorted(list_matches(pattern, settings.client_options)):
            companion, data = settings.locate(path), path.removesuffix(paired) + suffix
            is_lone = data not in addresses and not list_matches(data, settings.client_options)
            if is_lone and container.recognises(companion.name, read_head(companion, HEAD_BYTES)):
                raise FileNotFoundError(
                    f"{printable(companion.name)} needs {printable(settings.locate(data).name)} "
                    "beside it, which is missing. Copy both files."
                )
