"""`torchrecords info`."""

import os
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from typing import Any

from .._catalog.array_record import detecting, records_of
from .._catalog.catalog import Entry
from .._catalog.manifest import Manifest
from .._catalog.opening import Opener
from .._catalog.parallel import for_each_file
from .._catalog.table import RecordTable
from .._codecs.compression import needs_plain_copy
from .._containers.array_record import Directory
from .._index.scan import Report
from .._kernels.examples import FEATURE_LISTS
from .._schemas.guess import ARGUMENTS, all_guesses
from .._schemas.survey import Survey, survey
from .._storage.access import open_file
from .._storage.location import Location
from . import tfds
from .common import counted, files_and_opener, say, say_json, say_table

_MOST_FILES_SHOWN = 20
_NOT_EXAMPLES = {
    "other": "The payloads are not Examples. Read them as bytes, and parse them in transform=.",
    "empty": "There are no features to show.",
    "fixed-length": "Fixed-length records have no features. Describe one with dtype=.",
}


def run(arguments: Namespace) -> None:
    if folder := tfds.find(arguments):
        (say_json if arguments.json else tfds.show)(tfds.describe(folder))
        return
    locations, opener = files_and_opener(arguments)
    opener = detecting(opener, locations[0])
    table, files = _open(locations, opener)
    fixed = not opener.format.framed
    found = Survey() if fixed else survey(records_of(table, opener), arguments.max_records)
    report = {
        **{key: sum(f[key] for f in files) for key in ("records", "bytes", "uncompressed_bytes")},
        "files": files,
        "payload": "fixed-length" if fixed else _payload(found),
        "records_sampled": found.looked_at,
        **{argument: _describe(found, section) for section, argument in ARGUMENTS.items()},
        "code": _code(found),
    }
    (say_json if arguments.json else _say)(report)


def _open(
    locations: Sequence[Location], opener: Opener
) -> tuple[RecordTable, list[dict[str, Any]]]:
    """The table, and what to say of each file. A manifest is taken at its word."""
    if isinstance(locations, Manifest):
        table, files = RecordTable(locations, opener), []
        for number, records in enumerate(table.counts.tolist()):
            # The counts of fixed-length files follow from the options.
            entry = locations.file.entry(number)._replace(records=records)
            files.append(_about(locations[number], entry, "not checked"))
        return table, files
    states = for_each_file(locations, partial(_index_state, opener))
    table = RecordTable(locations, opener)
    shards = map(table.shard, range(len(locations)))
    return table, [
        _about(location, shard.entry, state, shard.directory)
        for location, shard, state in zip(locations, shards, states, strict=True)
    ]


def _about(location: Location, entry: Entry, index: str, chunks: object = None) -> dict[str, Any]:
    about = {
        "path": location.name,
        "records": entry.records,
        "bytes": entry.size,
        "uncompressed_bytes": entry.plain_size,
        "compression": entry.compression or None,
        "index": index,
    }
    if isinstance(chunks, Directory):
        about |= {"uncompressed_bytes": chunks.decoded_bytes, "compression": chunks.codec}
        about["group_size"] = chunks.group
    return about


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
            "type": " or ".join(seen.type_names) or None,
            "length": span(seen.lengths),
            **({"steps": span(seen.steps)} if section == FEATURE_LISTS else {}),
            "present": seen.present / found.looked_at,
        }
        for name, seen in found.section(section).items()
    }


def _code(found: Survey) -> str:
    lines = []
    for section, guesses in all_guesses(found).items():
        if guesses:
            lines.append(f"{ARGUMENTS[section]}={{")
            lines += [
                f"    {name!r}: {guess.code},"
                if guess
                else f"    # {name!r} has different types in different records."
                for name, guess in guesses.items()
            ]
            lines.append("}")
    return "\n".join(lines)


def _say(report: dict[str, Any]) -> None:
    files = report["files"]
    size = f"{report['bytes']:,} bytes"
    if any(file["compression"] for file in files):
        size += f" ({report['uncompressed_bytes']:,} uncompressed)"
    say(f"{counted(report['records'], 'record')} in {counted(len(files), 'file')}, {size}")
    if "group_size" in files[0]:
        group = counted(max(file["group_size"] for file in files), "record")
        say(f"ArrayRecord, with up to {group} in a chunk. Read it with tr.ArrayRecordDataset.")
    elif any(needs_plain_copy(file["compression"]) for file in files):
        say("A dataset reads this compression through a plain copy, so it needs cache_dir=.")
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
    sampled, total = report["records_sampled"], report["records"]
    if sampled == total:
        say(f"{report['payload']}s, judging by every record:")
    else:
        say(f"{report['payload']}s, judging by a sample of {sampled:,} of the {total:,} records.")
        say(f"A rare key or length may be missed: --max-records {total} looks at all.")
    say()
    rows = [
        [name, about["type"] or "unset", _lengths(about), f"{about['present']:.1%}"]
        for argument in ARGUMENTS.values()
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
