"""From a Parquet file to its contents: which row groups it has, and which of them are sound."""

from dataclasses import replace

import numpy as np

from ..._errors import CorruptRecordError, without_path
from ..._kernels.arrays import Array, Ints, offsets_of
from ..base import remedy
from ..contents import Contents, Damage, Fault, FaultKind, Opening
from .directory import MAGIC, Directory, Keys
from .file_schema import FileSchema
from .footer import (
    Footer,
    UnsupportedError,
    chunks_of,
    notes_on_nulls,
    read_footer,
    require_distinct_names,
    row_counts,
)
from .groups import DamagedGroupError, RowGroups, keep_footer
from .partitions import notes_on, partition_of


def contents_of(file: Opening, keys: Keys, skip_damage: bool) -> Contents:
    try:
        footer = read_footer(file.plain)
        counts = row_counts(file.plain, footer)
        require_distinct_names(footer.schema, keys)
    except UnsupportedError as error:
        raise CorruptRecordError(str(error), file.plain.name) from None
    except CorruptRecordError as error:
        if not skip_damage:
            raise
        return Contents(0, Directory.empty(), fault=Fault(FaultKind.DAMAGED, without_path(error)))
    folders = partition_of(file.location)
    schema = FileSchema.of(footer.schema, list(folders), keys)
    partition = {key: folders[key] for key in schema.partition_keys}
    # Every column is checked, so that rows have the same numbers whichever columns are read.
    leaves = schema.leaves_under(None if skip_damage else keys)
    groups = np.flatnonzero(counts)
    *chunks, null_counts = chunks_of(footer, groups, leaves)
    directory = Directory(
        schema,
        groups,
        offsets_of(counts[groups]),
        np.array(leaves, np.int64),
        *chunks,
        footer.size,
        partition,
        _codec(footer),
    )
    keep_footer(directory, footer)
    damage = _damage(file, directory, skip_damage)
    if damage:
        directory = _without(directory, np.array(list(damage)))
    notes = {*notes_on_nulls(footer, schema, leaves, null_counts), *notes_on(partition)}
    rows = int(directory.edges[-1])
    # A file with no rows need not agree with the others: pandas gives its columns no types.
    agreed = schema if rows else None
    return Contents(rows, directory, agreed, list(damage.values()), notes=frozenset(notes))


def _codec(footer: Footer) -> str | None:
    metadata = footer.metadata
    if not metadata.num_row_groups or not metadata.num_columns:
        return None
    codec: str = metadata.row_group(0).column(0).compression.lower()
    return None if codec == "uncompressed" else codec


def _damage(file: Opening, directory: Directory, skip_damage: bool) -> dict[int, Damage]:
    """By place in the directory. Without `skip_damage` only the footer is looked at."""
    end, starts, sizes = (
        file.plain.size - directory.footer_size,
        directory.starts,
        directory.stored_sizes,
    )
    outside: Array = ((starts < len(MAGIC)) | (sizes <= 0) | (sizes > end - starts)).any(axis=1)
    problems = {
        group: f"row group {directory.groups[group]} lies outside the file's data"
        for group in np.flatnonzero(outside).tolist()
    }
    firsts, ends = (edges.clip(0, end).tolist() for edges in directory.extents)
    if not skip_damage:
        for group, problem in problems.items():
            place = int(directory.edges[group]), firsts[group]
            raise CorruptRecordError(f"{problem}. {remedy('damaged')}", file.plain.name, *place)
        return {}
    reader = RowGroups(file.plain, directory, None, verify=True)
    for run in reader.in_runs(np.flatnonzero(~outside)):
        while len(run):
            try:
                reader.check(run)
                break
            except DamagedGroupError as error:
                problems[error.group] = error.problem
                run = run[run > error.group]
    return {
        group: Damage(firsts[group], ends[group], problems[group]) for group in sorted(problems)
    }


def _without(directory: Directory, groups: Ints) -> Directory:
    kept = np.delete(np.arange(len(directory.groups)), groups)
    return replace(
        directory,
        groups=directory.groups[kept],
        edges=offsets_of(directory.counts[kept]),
        starts=directory.starts[kept],
        stored_sizes=directory.stored_sizes[kept],
        decoded_sizes=directory.decoded_sizes[kept],
    )
