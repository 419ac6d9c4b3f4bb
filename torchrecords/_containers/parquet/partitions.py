"""Columns that are in a file's path, as Hive and Spark write them: day=3/country=NZ/part-0."""

import os
import re
from urllib.parse import unquote

from ..._storage import Location, is_url, split_url
from .notes import Note

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"-?[0-9]{1,18}")


def partition_of(location: Location) -> dict[str, str | None]:
    """From the key=value folders right above the file. One further up is no part of the data."""
    if is_url(location.name):
        url = split_url(location.name)
        folders = (unquote(url.path) if url.is_web else url.path).split("/")[:-1]
    else:
        folders = os.path.abspath(location.address).split(os.sep)[:-1]
    pairs = []
    for folder in reversed(folders):
        key, equals, value = folder.partition("=")
        if not key or not equals:
            break
        pairs.append((unquote(key), None if value == _NULL else unquote(value)))
    return dict(reversed(pairs))


def notes_on(partition: dict[str, str | None]) -> set[str]:
    return {
        (Note.NULLS if value is None else Note.TEXT).about((key,))
        for key, value in partition.items()
        if value is None or not _INTEGER.fullmatch(value)
    }
