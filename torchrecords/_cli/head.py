"""`torchrecords head`."""

import base64
import math
import os
import re
import tempfile
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np

from .._catalog.array_record import detecting, records_of
from .._catalog.opening import Opener
from .._catalog.source import RecordSource
from .._catalog.table import RecordTable
from .._codecs.checkpoints import InflateScan
from .._codecs.compression import CODECS
from .._containers.records import Place, Records
from .._containers.tfrecord import Scannable, TFRecordFormat, in_order
from .._errors import CorruptRecordError, RowError
from .._index.scan import Spools, explained
from .._kernels.examples import BYTES_LIST, CONTEXT
from .._schemas.dtypes import KIND_NAMES
from .._schemas.example import ExampleDecoder
from .._schemas.spec import Feature
from .._schemas.survey import kinds_in
from .._storage.access import open_file
from .._storage.location import Location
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
    locations, opener = files_and_opener(arguments)
    if arguments.records:
        found = _chosen(_open(locations, detecting(opener, locations[0])), arguments.records)
    else:
        found = (record for location in locations for record in _first(location, opener))
        found = islice(found, arguments.count)
    shown = []
    for count, (place, payload) in enumerate(found):
        values = _Values(arguments.save_images, count)
        entry = {**place._asdict(), "bytes": len(payload)}
        entry |= values.of_record(payload, opener.format.framed)
        if arguments.json:
            shown.append(entry)
        else:
            _say(entry)
    if arguments.json:
        say_json({"records": shown})


def _open(locations: Sequence[Location], opener: Opener) -> RecordSource:
    return records_of(RecordTable(locations, opener), opener)


def _chosen(table: RecordSource, numbers: list[int]) -> Iterator[tuple[Place, bytes]]:
    for number in numbers:
        if not -len(table) <= number < len(table):
            raise ValueError(f"There is no record {number}: the files have {len(table):,}.")
        yield _record(table, number % len(table))


def _record(table: RecordSource, number: int) -> tuple[Place, bytes]:
    return table.locate(number), table.read(np.array([number])).payloads()[0]


def _first(location: Location, opener: Opener) -> Iterator[tuple[Place, bytes]]:
    """A TFRecord file's first records need no index, however large it is."""
    opener = detecting(opener, location)
    if opener.format != TFRecordFormat():
        table = _open([location], opener)
        yield from (_record(table, number) for number in range(len(table)))
        return
    file = open_file(location)
    codec = CODECS.get(opener.format.compression_of(file, opener.compression))
    with closing(Spools(tempfile.gettempdir())) as spools:
        source: Scannable = InflateScan(file, codec, spools) if codec else file
        yield from in_order(source, file.name)
        if isinstance(source, InflateScan) and source.fault:
            raise CorruptRecordError(explained(source.fault, True), file.name, None, source.size)


class _Values:
    """One record's values as JSON holds them. Images are saved on the way, if a folder is given."""

    def __init__(self, folder: str | None, count: int) -> None:
        self._folder, self._count, self._images = folder, count, 0

    def of_record(self, payload: bytes, may_be_example: bool) -> dict[str, Any]:
        records = Records.of([payload])
        sections: dict[str, Any] = {}
        try:
            for (section, name), kinds in sorted(
                ((may_be_example and kinds_in(records, 0)) or {}).items()
            ):
                kind = max(kinds, default=BYTES_LIST)
                spec = {name: Feature(bytes if kind == BYTES_LIST else KIND_NAMES[kind], (None,))}
                specs = (spec, {}) if section == CONTEXT else ({}, spec)
                column = ExampleDecoder(*specs)(records)[name]
                steps = column if section == CONTEXT else column.values
                rows = np.split(steps.values, steps.offsets[1:-1])[: len(steps)]
                values = [[self._of(name, value) for value in row.tolist()] for row in rows]
                entry = {"values": values[0]} if section == CONTEXT else {"steps": values}
                group = sections.setdefault(
                    "features" if section == CONTEXT else "feature_lists", {}
                )
                group[name] = {"type": KIND_NAMES[kind] if kinds else None, **entry}
        except RowError:
            sections = {}
        return sections or {"payload": self._of("payload", payload)}

    def _of(self, name: str, value: bytes | float | int) -> Any:
        if isinstance(value, float):
            return float(str(np.float32(value))) if math.isfinite(value) else str(value)
        if isinstance(value, int):
            return value
        image = next((kind for kind, sign in _IMAGES.items() if re.match(sign, value)), None)
        text = value.decode(errors="replace")
        if not image and text.encode() == value:
            return text
        about = {"bytes": len(value), "base64": base64.b64encode(value).decode(), "image": image}
        return (
            {**about, "saved": self._save(name, value, image)} if image and self._folder else about
        )

    def _save(self, name: str, data: bytes, extension: str) -> str:
        assert self._folder
        os.makedirs(self._folder, exist_ok=True)
        stem = re.sub(r"[^A-Za-z0-9]+", "_", name)[:80]  # The name comes from the file.
        path = os.path.join(self._folder, f"{self._count}-{self._images}-{stem}.{extension}")
        self._images += 1
        with open(path, "wb") as out:
            out.write(data)
        return path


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
    size = counted(value["bytes"], "byte")
    if value["image"]:
        saved = f", saved as {value['saved']}" if "saved" in value else ""
        return f"<{value['image'].upper()} image, {size}{saved}>"
    start = base64.b64decode(value["base64"][:20])
    more = " ..." if value["bytes"] > len(start) else ""
    return f"<{size}: {start.hex(' ')}{more}>"
