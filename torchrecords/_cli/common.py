"""What the commands share: opening what the arguments name, and printing."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from .._catalog.finding import detect_format, locate_shards
from .._catalog.opening import Opener
from .._codecs.compression import parse_compression
from .._containers.base import Container, skips_damage
from .._containers.fixed import FixedLengthContainer
from .._errors import printable
from .._storage import Location, StorageSettings


def files_and_opener(arguments: Namespace) -> tuple[Sequence[Location], Opener]:
    settings = StorageSettings.of(arguments.storage_options, arguments.index_dir)
    container: Container
    if arguments.record_bytes is None:
        skip_damage = skips_damage(arguments.on_corrupt)
        container, locations = detect_format(arguments.files, settings, skip_damage)
    else:  # Nothing in such files tells their format.
        container = FixedLengthContainer(
            arguments.record_bytes,
            arguments.header_bytes,
            arguments.footer_bytes,
            arguments.hop_bytes,
            arguments.drop_remainder,
        )
        locations = locate_shards(arguments.files, container, settings)
    compression = parse_compression(arguments.compression_type)
    return locations, Opener(container, settings, "" if compression == "NONE" else compression)


def say(line: str = "") -> None:
    """Every line goes through here, as any of them may hold text from a file."""
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding))


def say_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def say_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else noun + 's'}"
