"""`torchrecords info`."""

import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from .._catalog.catalog import Entry
from .._catalog.manifest import Manifest
from .._catalog.opening import Opener
from .._catalog.parallel import for_each_file
from .._catalog.scanning import Report
from .._catalog.table import RecordTable
from .._codecs.compression import needs_plain_copy
from .._schemas.schema import Description, FeatureSummary, schema_of
from .._storage import Location, open_file
from . import tfds
from .common import counted, files_and_opener, say, say_json, say_table

_MOST_FILES_SHOWN = 20


def run(arguments: Namespace) -> None:
    if folder := tfds.find(arguments):
        (say_json if arguments.json else tfds.show)(tfds.describe(folder))
        return
    locations, opener = files_and_opener(arguments)
    table, files = _open(locations, opener)
    found = schema_of(opener.container, table).describe(arguments.max_records)
    report = {
        "format": opener.container.name,
        "dataset": opener.container.dataset,
        **{key: sum(f[key] for f in files) for key in ("records", "bytes", "uncompressed_bytes")},
        "files": files,
        "payload": found.payload,
        "records_sampled": found.looked_at,
        "features": _as_json(found.features),
        "sequence_features": _as_json(found.sequence_features),
        "code": found.code,
    }
    if arguments.json:
        say_json(report)
    else:
        _say_files(report, opener.container.compressible)
        _say_records(found, len(table))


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
        _about(location, shard.entry, state) | opener.container.describe(shard.directory)
        for location, shard, state in zip(locations, shards, states, strict=True)
    ]


def _about(location: Location, entry: Entry, index: str) -> dict[str, Any]:
    return {
        "path": location.name,
        "records": entry.records,
        "bytes": entry.size,
        "uncompressed_bytes": entry.plain_size,
        "compression": entry.compression or None,
        "index": index,
    }


def _index_state(opener: Opener, location: Location, report: Report) -> str:
    """Before this command builds any."""
    slot = opener.slot(open_file(location))
    if not slot:
        return "not needed"
    if index := slot.find(thorough=True):
        return "in the cache" if index.path == slot.cached.address else "up to date"
    exists = any(os.path.exists(place.address) for place in (slot.beside, slot.cached))
    return "stale or damaged" if exists else "missing"


def _as_json(features: Mapping[str, FeatureSummary]) -> dict[str, Any]:
    return {
        name: {key: value for key, value in about._asdict().items() if value or key != "steps"}
        for name, about in features.items()
    }


def _say_files(report: dict[str, Any], is_compressed_whole: bool) -> None:
    files = report["files"]
    size = f"{report['bytes']:,} bytes"
    if any(file["compression"] for file in files):
        size += f" ({report['uncompressed_bytes']:,} uncompressed)"
    say(f"{counted(report['records'], 'record')} in {counted(len(files), 'file')}, {size}")
    groups = ""
    if most := max(file.get("group_size", 0) for file in files):
        groups = f", with up to {counted(most, 'record')} in a chunk"
    say(f"{report['format']}{groups}. Read it with tr.{report['dataset']}.")
    if is_compressed_whole and any(needs_plain_copy(file["compression"]) for file in files):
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


def _say_records(found: Description, total: int) -> None:
    if found.note:
        say(found.note)
        return
    what = found.payload if found.payload.endswith("s") else f"{found.payload}s"
    if not found.looked_at:
        say(f"{what}, as the files declare them:")
    elif found.looked_at == total:
        say(f"{what}, judging by every record:")
    else:
        say(f"{what}, judging by a sample of {found.looked_at:,} of the {total:,} records.")
        say(f"A rare key or length may be missed: --max-records {total} looks at all.")
    say()
    rows = [
        [name, about.type or "unset", _lengths(about), f"{about.present:.1%}"]
        for name, about in [*found.features.items(), *found.sequence_features.items()]
    ]
    say_table([["feature", "type", "length", "present"], *rows])
    for line in f"\n{found.code}".split("\n") if found.code else ():
        say(line)


def _lengths(about: FeatureSummary) -> str:
    def span(low: int, high: int) -> str:
        return f"{low:,}" if low == high else f"{low:,} to {high:,}"

    steps = f"{span(*about.steps)} steps of " if about.steps else ""
    return steps + span(*about.length)
