"""`torchrecords info`."""

import os
from argparse import Namespace
from functools import partial
from typing import Any

from .._features.dtypes import KIND_NAMES
from .._features.survey import Sightings, Survey, survey
from .._index.scan import Report
from .._kernels.examples import CONTEXT, FEATURE_LISTS
from .._sources.opening import Opener
from .._sources.parallel import for_each_file
from .._sources.table import RecordTable
from .._storage.access import open_file
from .._storage.location import Location
from .common import counted, files_and_opener, say, say_json, say_table

_ARGUMENTS = {CONTEXT: "features", FEATURE_LISTS: "sequence_features"}
_MOST_FILES_SHOWN = 20
_NOT_EXAMPLES = {
    "other": "The payloads are not Examples. Read them as bytes, and parse them in transform=.",
    "empty": "There are no features to show.",
    "fixed-length": "Fixed-length records have no features. Describe one with dtype=.",
}


def run(arguments: Namespace) -> None:
    locations, opener = files_and_opener(arguments)
    states = for_each_file(locations, partial(_index_state, opener))
    table = RecordTable(locations, opener)
    files: list[dict[str, Any]] = []
    for number, state in enumerate(states):
        shard = table.shard(number)
        files.append(
            {
                "path": shard.file.name,
                "records": shard.records,
                "bytes": shard.file.size,
                "uncompressed_bytes": shard.storage.size,
                "compression": (shard.index and shard.index.summary.compression) or None,
                "index": state,
            }
        )
    fixed = not opener.format.framed
    found = Survey() if fixed else survey(table, arguments.max_records)
    report = {
        **{key: sum(f[key] for f in files) for key in ("records", "bytes", "uncompressed_bytes")},
        "files": files,
        "payload": "fixed-length" if fixed else _payload(found),
        "records_sampled": found.looked_at,
        **{argument: _describe(found, section) for section, argument in _ARGUMENTS.items()},
        "code": _code(found),
    }
    (say_json if arguments.json else _say)(report)


def _index_state(opener: Opener, location: Location, report: Report) -> str:
    """Before this command builds any."""
    slot = opener.slot(open_file(location))
    if not slot:
        return "not needed"
    if index := slot.find(thorough=True):
        return "in the cache" if index.path == slot.cached.address else "up to date"
    exists = any(os.path.exists(place.address) for place in (slot.beside, slot.cached))
    return "stale or damaged" if exists else "missing"


def _payload(found: Survey) -> str:
    if found.foreign is not None:
        return "other"
    if any(section == FEATURE_LISTS for section, _ in found.keys):
        return "SequenceExample"
    return "Example" if found.keys else "empty"


def _describe(found: Survey, section: int) -> dict[str, Any]:
    def span(numbers: set[int]) -> list[int]:
        return [min(numbers, default=0), max(numbers, default=0)]

    return {
        name: {
            "type": " or ".join(sorted(KIND_NAMES[kind] for kind in seen.kinds)) or None,
            "length": span(seen.lengths),
            **({"steps": span(seen.steps)} if section == FEATURE_LISTS else {}),
            "present": seen.present / found.looked_at,
        }
        for name, seen in found.section(section).items()
    }


def _code(found: Survey) -> str:
    def line(name: str, seen: Sightings) -> str:
        if len(seen.kinds) > 1:
            return f"    # {name!r} has different types in different records."
        dtype = seen.type_name if seen.type_name == "bytes" else f"torch.{seen.type_name}"
        return f"    {name!r}: tr.Feature({dtype}{f', {seen.shape}' * bool(seen.shape)}),"

    lines = []
    for section, argument in _ARGUMENTS.items():
        if keys := found.section(section):
            lines += [f"{argument}={{", *(line(*item) for item in keys.items()), "}"]
    return "\n".join(lines)


def _say(report: dict[str, Any]) -> None:
    files = report["files"]
    plain = f" ({report['uncompressed_bytes']:,} uncompressed)"
    say(
        f"{counted(report['records'], 'record')} in {counted(len(files), 'file')}, "
        f"{report['bytes']:,} bytes{plain * any(file['compression'] for file in files)}"
    )
    say()
    rows = [
        [f["path"], f"{f['records']:,}", f"{f['bytes']:,}", f["compression"] or "none", f["index"]]
        for f in files[:_MOST_FILES_SHOWN]
    ]
    say_table([["file", "records", "bytes", "compression", "index"], *rows])
    if len(files) > len(rows):
        say(f"... and {len(files) - len(rows):,} more, which --json lists")
    say()
    if report["payload"] in _NOT_EXAMPLES:
        say(_NOT_EXAMPLES[report["payload"]])
        return
    say(f"{report['payload']}s, judging by {counted(report['records_sampled'], 'record')}:")
    say()
    rows = [
        [name, about["type"] or "unset", _lengths(about), f"{about['present']:.1%}"]
        for argument in _ARGUMENTS.values()
        for name, about in report[argument].items()
    ]
    say_table([["feature", "type", "length", "present"], *rows])
    say()
    for line in report["code"].split("\n"):
        say(line)


def _lengths(about: dict[str, Any]) -> str:
    def span(low: int, high: int) -> str:
        return f"{low:,}" if low == high else f"{low:,} to {high:,}"

    steps = f"{span(*about['steps'])} steps of " if "steps" in about else ""
    return steps + span(*about["length"])
