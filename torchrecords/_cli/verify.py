"""`torchrecords verify`. It reads every byte, trusts no index and writes none."""

import tempfile
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from .._catalog.index_file import LOOKS_LIKE, Index, write_index
from .._catalog.opening import Opener
from .._catalog.parallel import for_each_file
from .._catalog.scanning import NOT_CLOSED, Report, Spools, scan_file
from .._containers.contents import Damage, Fault, FaultKind
from .._containers.recognition import other_format, recognise
from .._containers.registry import CONTAINERS
from .._errors import CorruptRecordError, without_path
from .._storage import Location, StoredFile, map_file, open_file
from .common import counted, files_and_opener, say, say_json


class _Verdict(NamedTuple):
    path: str
    records: int
    damage: list[Damage]
    fault: Fault | None = None

    @property
    def kind(self) -> FaultKind | None:
        """None for a sound file."""
        return FaultKind.DAMAGED if self.damage else self.fault.kind if self.fault else None

    @property
    def problem(self) -> str | None:
        if self.fault and self.kind is FaultKind.UNFINISHED:
            return f"{self.fault.text}, {NOT_CLOSED}"
        return self.fault.text if self.fault else None

    def as_json(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "ok": not self.kind,
            "records": self.records,
            "damaged_ranges": [[start, end] for start, end, _ in self.damage],
            "problem": self.problem,
        }


def run(arguments: Namespace) -> int:
    files, opener = files_and_opener(arguments)
    work = partial(_verify, opener, arguments.record_bytes is None)
    verdicts = for_each_file(files, work, arguments.workers)
    failed = [verdict for verdict in verdicts if verdict.kind]
    records = sum(verdict.records for verdict in verdicts)
    if arguments.json:
        results = [verdict.as_json() for verdict in verdicts]
        say_json({"ok": not failed, "records": records, "files": results})
        return bool(failed)
    for verdict in failed:
        for start, end, problem in verdict.damage:
            because = f": {problem}" if problem else ""
            say(f"{verdict.path}: bytes {start:,} to {end:,} are damaged{because}")
        if verdict.problem:
            say(f"{verdict.path}: {verdict.problem}")
    say(f"{counted(records, 'sound record')} in {counted(len(files), 'file')}; {_summary(failed)}")
    return bool(failed)


def _summary(failed: list[_Verdict]) -> str:
    kinds, parts = [verdict.kind for verdict in failed], []
    if damaged := kinds.count(FaultKind.DAMAGED):
        parts.append(f"damage in {counted(damaged, 'file')}")
    if unfinished := kinds.count(FaultKind.UNFINISHED):
        parts.append(counted(unfinished, "unfinished file"))
    if others := kinds.count(FaultKind.OTHER_FORMAT):
        parts.append(f"{counted(others, 'file')} of another kind")
    return " and ".join(parts) or "no damage"


def _verify(opener: Opener, any_format: bool, location: Location, report: Report) -> _Verdict:
    file, container = open_file(location), opener.container
    if any_format and (own := recognise(file, [type(container), *CONTAINERS])):
        container = own()
    elif what := other_format(container, file):
        return _Verdict(file.name, 0, [], Fault(FaultKind.OTHER_FORMAT, LOOKS_LIKE + what))
    try:
        return _examine(replace(opener, container=container.salvaging()), file, report)
    except CorruptRecordError as error:
        fault = Fault(FaultKind.DAMAGED, without_path(error))
        return _Verdict(file.name, error.record or 0, [], fault)


def _examine(opener: Opener, file: StoredFile, report: Report) -> _Verdict:
    index = None
    if slot := opener.slot(file):
        with closing(Spools(tempfile.gettempdir())) as spools, tempfile.TemporaryFile() as out:
            summary = scan_file(file, opener.container, slot.compression, spools, report)
            write_index(out, summary, spools)
            out.flush()
            index = Index(map_file(out.fileno(), out.tell()))
    shard = opener.shard(file, index, report)
    fault = shard.contents.fault
    if fault and fault.kind is FaultKind.OTHER_FORMAT:
        return _Verdict(file.name, 0, [], fault)
    damage = sorted([*shard.contents.damage, *opener.container.other_damage(shard)])
    return _Verdict(file.name, shard.records, damage, fault)
