"""`torchrecords verify`. It reads every byte, trusts no index and writes none."""

import tempfile
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from .._catalog.opening import Opener
from .._catalog.parallel import for_each_file
from .._codecs.checkpoints import CUT_SHORT
from .._codecs.compression import CODECS
from .._codecs.inflated import Inflated
from .._containers.array_record import Directory, damaged_markers, detected
from .._containers.base import Contents
from .._errors import CorruptRecordError, printable
from .._index.scan import NOT_CLOSED, OTHER_FORMAT, Report, Spools, scan_file
from .._storage.access import open_file
from .._storage.base import StoredFile
from .._storage.location import Location
from .common import counted, files_and_opener, say, say_json


class _Findings(NamedTuple):
    records: int
    damaged_ranges: list[list[int]]
    problem: str | None = None


def run(arguments: Namespace) -> int:
    files, opener = files_and_opener(arguments)
    opener = replace(opener, format=opener.format.salvaging())
    results = for_each_file(files, partial(_verify, opener), arguments.workers)
    failed = [result for result in results if not result["ok"]]
    records = sum(result["records"] for result in results)
    if arguments.json:
        say_json({"ok": not failed, "records": records, "files": results})
        return bool(failed)
    for result in failed:
        for start, end in result["damaged_ranges"]:
            say(f"{result['path']}: bytes {start:,} to {end:,} are damaged")
        if result["problem"]:
            say(f"{result['path']}: {result['problem']}")
    say(
        f"{counted(records, 'sound record')} in {counted(len(results), 'file')}; {_verdict(failed)}"
    )
    return bool(failed)


def _verdict(failed: list[dict[str, Any]]) -> str:
    problems = [result["problem"] or "" for result in failed]
    others = sum(problem.startswith(OTHER_FORMAT) for problem in problems)
    unfinished = sum(problem.endswith(NOT_CLOSED) for problem in problems)
    parts = []
    if damaged := len(failed) - others - unfinished:
        parts.append(f"damage in {counted(damaged, 'file')}")
    if unfinished:
        parts.append(counted(unfinished, "unfinished file"))
    if others:
        parts.append(f"{counted(others, 'file')} of another kind")
    return " and ".join(parts) or "no damage"


def _verify(opener: Opener, location: Location, report: Report) -> dict[str, Any]:
    file = open_file(location)
    try:
        found = _examine(replace(opener, format=detected(opener.format, file.head)), file, report)
    except CorruptRecordError as error:
        problem = str(error).removeprefix(f"{printable(file.name)}: ")
        found = _Findings(error.record or 0, [], problem)
    return {
        "path": file.name,
        "ok": not found.damaged_ranges and not found.problem,
        "records": found.records,
        "damaged_ranges": found.damaged_ranges,
        "problem": found.problem,
    }


def _examine(opener: Opener, file: StoredFile, report: Report) -> _Findings:
    slot = opener.slot(file)
    if not slot:
        records, directory = opener.contents(file, None)
        if not isinstance(directory, Directory):
            return _Findings(records, [])
        if directory.fault:
            return _Findings(records, [], directory.fault)
        return _Findings(records, sorted([*directory.damage, *damaged_markers(file)]))
    with closing(Spools(tempfile.gettempdir())) as spools:
        summary = scan_file(file, slot.compression, slot.kind, spools, report)
        sections = spools.mapped()
    if not opener.format.framed:
        plain = Inflated(file, CODECS[slot.compression], *summary.extent, sections)
        return _Findings(opener.format.contents(plain, b"", Contents(0)).records, [])
    if summary.fault.startswith(OTHER_FORMAT):
        return _Findings(0, [], summary.fault)
    if "damage" not in sections:
        cause = f", {NOT_CLOSED}" if summary.fault.endswith(CUT_SHORT) else ""
        return _Findings(len(sections["offsets"]) // 8 - 1, [], summary.fault + cause or None)
    damage = sections["damage"].view("<i8").reshape(-1, 2).tolist()
    return _Findings(len(sections["extents"]) // 16, damage, summary.fault or None)
