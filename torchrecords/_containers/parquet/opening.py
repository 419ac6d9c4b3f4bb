"""From a Parquet file to its contents: which row groups it has, and which of them are sound."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._errors import CorruptRecordError, without_path
from ..._kernels.arrays import Ints, offsets_of
from ..base import remedy
from ..contents import Contents, Damage, Fault, FaultKind, Opening
from .chunks import chunks_of, notes_on_nulls
from .directory import MAGIC, Directory, Keys
from .file_schema import FileSchema
from .footer import UnsupportedError, read_footer, require_distinct_names, row_counts
from .groups import DamagedGroupError, RowGroups, keep_footer
from .partitions import notes_on, partition_of


def contents_of(file: Opening, keys: Keys, skip_damage: bool) -> Contents:
    try:
        directory, notes = _read_directory(file, keys, every_leaf=skip_damage)
    except UnsupportedError as error:
        raise CorruptRecordError(str(error), file.plain.name) from None
    except CorruptRecordError as error:
        if not skip_damage:
            raise
        return Contents(0, Directory.empty(), fault=Fault(FaultKind.DAMAGED, without_path(error)))
    if damage := _damage(file, directory, skip_damage):
        directory = _without(directory, np.array(list(damage)))
    rows = int(directory.edges[-1])
    # A file with no rows need not agree with the others: pandas gives its columns no types.
    schema = directory.schema if rows else None
    return Contents(rows, directory, schema, list(damage.values()), notes=frozenset(notes))


def _read_directory(file: Opening, keys: Keys, every_leaf: bool) -> tuple[Directory, set[str]]:
    """Skipping damage takes `every_leaf`, so that the rows do not depend on the chosen columns."""
    footer = read_footer(file.plain)
    counts = row_counts(file.plain, footer)
    require_distinct_names(footer.schema, keys)
    folders = partition_of(file.location)
    schema = FileSchema.of(footer.schema, list(folders), keys)
    partition = {key: folders[key] for key in schema.partition_keys}
    groups, leaves = np.flatnonzero(counts), schema.leaves_under(None if every_leaf else keys)
    chunks = chunks_of(file.plain, footer, groups.tolist(), leaves)
    directory = Directory(
        schema,
        groups,
        offsets_of(counts[groups]),
        np.array(leaves, np.int64),
        chunks.starts,
        chunks.stored_sizes,
        chunks.decoded_sizes,
        footer.size,
        partition,
        chunks.codec,
    )
    keep_footer(directory, footer)
    nulls = notes_on_nulls(footer, schema, leaves, chunks.null_counts)
    return directory, {*nulls, *notes_on(partition)}


def _damage(file: Opening, directory: Directory, skip_damage: bool) -> dict[int, Damage]:
    """By place in the directory. Without `skip_damage` only the footer is looked at."""
    end = file.plain.size - directory.footer_size
    starts, sizes = directory.starts, directory.stored_sizes
    outside = ((starts < len(MAGIC)) | (sizes <= 0) | (sizes > end - starts)).any(axis=1)
    problems = {
        group: f"row group {directory.groups[group]} lies outside the file's data"
        for group in np.flatnonzero(outside).tolist()
    }
    firsts, ends = (edges.clip(0, end).tolist() for edges in directory.extents)
    if skip_damage:
        problems.update(_undecodable(file, directory, np.flatnonzero(~outside)))
    elif problems:
        group = min(problems)
        place = file.plain.name, int(directory.edges[group]), firsts[group]
        raise CorruptRecordError(f"{problems[group]}. {remedy('damaged')}", *place)
    return {n: Damage(firsts[n], ends[n], problems[n]) for n in sorted(problems)}


def _undecodable(file: Opening, directory: Directory, groups: Ints) -> Iterator[tuple[int, str]]:
    reader = RowGroups(file.plain, directory, None, verify=True)
    for run in reader.in_runs(groups) if reader.has_columns else ():
        while len(run):
            try:
                for _ in reader.pieces(run):
                    file.report(run[0] / len(directory.groups))
                break
            except DamagedGroupError as error:
                yield error.group, error.problem
                run = run[run > error.group]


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
