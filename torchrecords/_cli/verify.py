"""`torchrecords verify`. It reads every byte, trusts no index and writes none."""

import tempfile
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from .._errors import CorruptRecordError
from .._formats.tfrecord import looks_like
from .._index.scan import Report, Spools, scan_file
from .._sources.opening import Opener
from .._sources.parallel import for_each_file
from .._storage.access import open_file
from .._storage.base import StoredFile
from .._storage.location import Location
from .common import counted, files_and_opener, say, say_json


def run(arguments: Namespace) -> int:
    files, opener = files_and_opener(arguments)
    opener = replace(opener, format=opener.format.salvaging())
    results = for_each_file(files, partial(_verify, opener), arguments.workers)
    damaged = [result for result in results if not result["ok"]]
    records = sum(result["records"] for result in results)
    if arguments.json:
        say_json({"ok": not damaged, "records": records, "files": results})
        return bool(damaged)
    for result in damaged:
        for start, end in result["damaged_ranges"]:
            say(f"{result['path']}: bytes {start:,} to {end:,} are damaged")
        if result["problem"]:
            say(f"{result['path']}: {result['problem']}")
    verdict = f"damage in {counted(len(damaged), 'file')}" if damaged else "no damage"
    say(f"{counted(records, 'sound record')} in {counted(len(results), 'file')}; {verdict}")
    return bool(damaged)


def _verify(opener: Opener, location: Location, report: Report) -> dict[str, Any]:
    file = open_file(location)
    try:
        records, ranges, problem = _examine(opener, file, report)
    except CorruptRecordError as error:
        records, ranges, problem = error.record or 0, [], str(error).removeprefix(f"{file.name}: ")
    return {
        "path": file.name,
        "ok": not ranges and not problem,
        "records": records,
        "damaged_ranges": ranges,
        "problem": problem,
    }


def _examine(
    opener: Opener, file: StoredFile, report: Report
) -> tuple[int, list[list[int]], str | None]:
    slot = opener.slot(file)
    if not slot:
        return opener.count(file, None), [], None
    with closing(Spools(tempfile.gettempdir())) as spools:
        summary = scan_file(file, slot.compression, slot.kind, spools, report)
        if not opener.format.framed:
            return opener.format.count(file.name, summary.plain_size, b"", 0), [], None
        sections = spools.mapped()
    if "damage" not in sections:
        return len(sections["offsets"]) // 8 - 1, [], summary.fault or None
    records = len(sections["extents"]) // 16
    what = not records and not slot.compression and looks_like(file.head)
    problem = f"it looks like {what}" if what else summary.fault or None
    return records, sections["damage"].view("<i8").reshape(-1, 2).tolist(), problem
