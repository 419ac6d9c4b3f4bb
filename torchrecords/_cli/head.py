"""`torchrecords head`."""

import base64
import math
import os
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from .._catalog.beginning import Beginning
from .._catalog.opening import Opener
from .._catalog.source import RecordSource
from .._catalog.table import RecordTable
from .._containers.scanned import ScannedContainer
from .._errors import RowError
from .._schemas.schema import schema_of
from .._storage import Location, open_file, publishing
from . import tfds
from .common import counted, files_and_opener, say, say_json

_IMAGES = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG\r\n\x1a\n",
    "gif": rb"GIF8[79]a",
    "webp": rb"(?s)RIFF....WEBP",
    "tiff": rb"II\*\0|MM\0\*",
    "bmp": rb"(?s)BM....\0\0\0\0",
}
_MOST_VALUES, _MOST_CHARACTERS = 8, 80


def run(arguments: Namespace) -> None:
    if folder := tfds.find(arguments):
        arguments.files = tfds.first_shards(folder)
    locations, opener = files_and_opener(arguments)
    if arguments.records:
        found = _chosen(RecordTable(locations, opener), arguments.records)
    else:
        found = islice(_first(locations, opener, arguments.count), arguments.count)
    shown = []
    for count, (source, number) in enumerate(found):
        place, record = source.locate(number), source.read(np.array([number]))
        try:
            values = schema_of(opener.container, source).shown(record)
        except RowError as error:
            raise error.placed(place) from None
        entry = {**place._asdict(), "bytes": int(record.sizes[0])}
        entry |= _AsJson(arguments.save_images, count, Location.of(place.path)).entry(values)
        if arguments.json:
            shown.append(entry)
        else:
            _say(entry)
    if arguments.json:
        say_json({"records": shown})


def _chosen(table: RecordSource, numbers: list[int]) -> Iterator[tuple[RecordSource, int]]:
    for number in numbers:
        if not -len(table) <= number < len(table):
            raise ValueError(f"There is no record {number}: the files have {len(table):,}.")
        yield table, number % len(table)


def _first(
    locations: Sequence[Location], opener: Opener, count: int
) -> Iterator[tuple[RecordSource, int]]:
    """A file's first records need no index, however large it is."""
    container = opener.container
    for location in locations:
        source: RecordSource
        if isinstance(container, ScannedContainer) and not container.skip_damage:
            file = open_file(location)
            opener.refuse_other_format(file)
            compression = container.compression_of(file, opener.compression)
            source = Beginning(file, container, compression, count)
        else:
            source = RecordTable([location], opener)
        yield from ((source, number) for number in range(len(source)))


class _AsJson:
    """One record's values as JSON holds them. Images are saved on the way, if a folder is given."""

    def __init__(self, folder: str | None, count: int, data: Location) -> None:
        self._folder, self._count, self._data, self._images = folder, count, data, 0

    def entry(self, groups: dict[str, Any]) -> dict[str, Any]:
        return {
            group: {str(name): self._of(str(name), value) for name, value in values.items()}
            if isinstance(values, dict)
            else self._of(group, values)
            for group, values in groups.items()
        }

    def _of(self, name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): self._of(name, inner) for key, inner in value.items()}
        if isinstance(value, np.ndarray) and not value.ndim:
            value = value[()]
        if isinstance(value, list | tuple | np.ndarray):
            return [self._of(name, inner) for inner in value]
        if isinstance(value, float | np.floating):
            return float(str(value)) if math.isfinite(value) else str(value)
        if isinstance(value, np.integer | np.bool_):
            return value.item()
        if isinstance(value, bytes):
            return self._of_bytes(name, value)
        return value if isinstance(value, int | str | None) else str(value)

    def _of_bytes(self, name: str, value: bytes) -> Any:
        image = next((kind for kind, sign in _IMAGES.items() if re.match(sign, value)), None)
        text = value.decode(errors="replace")
        if not image and text.encode() == value:
            return text
        about = _Binary(bytes=len(value), base64=base64.b64encode(value).decode(), image=image)
        if image and self._folder:
            about["saved"] = self._save(self._folder, name, value, image)
        return about

    def _save(self, folder: str, name: str, data: bytes, extension: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", name)[:80]  # The name comes from the file.
        path = os.path.join(folder, f"{self._count}-{self._images}-{stem}.{extension}")
        self._images += 1
        with publishing(Location.of(path), [self._data]) as draft, open(draft, "wb") as out:
            out.write(data)
        return path


class _Binary(dict[str, Any]):
    """Stands for bytes that are not text, and is told by its type from a record's own dicts."""


def _say(entry: dict[str, Any]) -> None:
    place = f"record {entry['record']} at byte {entry['offset']:,}"
    say(f"{entry['path']}: {place}, {counted(entry['bytes'], 'byte')}")
    for name, feature in entry.get("features", {}).items():
        values = feature["values"]
        say(f"  {name}: {feature['type'] or 'unset'}[{len(values)}] {_brief(values)}")
    for name, feature in entry.get("feature_lists", {}).items():
        steps = feature["steps"]
        say(
            f"  {name}: {feature['type'] or 'unset'}, {counted(len(steps), 'step')} {_brief(steps)}"
        )
    for name, value in entry.get("fields", {}).items():
        say(f"  {name}: {_brief(value)}")
    if "payload" in entry:
        say(f"  {_brief(entry['payload'])}")


def _brief(value: Any) -> str:
    if isinstance(value, list):
        shown = ", ".join(map(_brief, value[:_MOST_VALUES]))
        return f"[{shown}, ...]" if len(value) > _MOST_VALUES else f"[{shown}]"
    if isinstance(value, str):
        shown = repr(value[:_MOST_CHARACTERS])
        return f"{shown}..." if len(value) > _MOST_CHARACTERS else shown
    if not isinstance(value, dict):
        return str(value)
    if not isinstance(value, _Binary):
        pairs = [
            f"{_brief(key)}: {_brief(inner)}" for key, inner in islice(value.items(), _MOST_VALUES)
        ]
        return f"{{{', '.join(pairs)}{', ...' if len(value) > _MOST_VALUES else ''}}}"
    size = counted(value["bytes"], "byte")
    if value["image"]:
        saved = f", saved as {value['saved']}" if "saved" in value else ""
        return f"<{value['image'].upper()} image, {size}{saved}>"
    start = base64.b64decode(value["base64"][:20])
    more = " ..." if value["bytes"] > len(start) else ""
    return f"<{size}: {start.hex(' ')}{more}>"
