"""What the commands share: opening what the arguments name, and printing."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from .._catalog.build import make_opener, tfrecord_format
from .._catalog.manifest import locate_shards
from .._catalog.opening import Opener
from .._containers.base import Format
from .._containers.fixed import FixedFormat
from .._errors import printable
from .._storage.location import Location


def files_and_opener(arguments: Namespace) -> tuple[Sequence[Location], Opener]:
    format: Format = tfrecord_format(arguments.on_corrupt)
    if arguments.record_bytes is not None:
        layout = arguments.header_bytes, arguments.footer_bytes, arguments.hop_bytes
        on_remainder = "drop" if arguments.drop_remainder else "raise"
        format = FixedFormat(arguments.record_bytes, *layout, on_remainder)
    compression = arguments.compression_type
    opener = make_opener(
        format,
        None if compression.lower() == "none" else compression,
        arguments.index_dir,
        arguments.storage_options,
    )
    return locate_shards(arguments.files, arguments.storage_options, format), opener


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
