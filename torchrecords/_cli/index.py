"""`torchrecords index`."""

import os
from argparse import Namespace
from collections.abc import Sequence
from functools import partial

from .._arguments import ambient_rank
from .._catalog.build import index_file, index_files
from .._catalog.manifest import Manifest, read_manifest
from .._catalog.opening import Opener, Shard
from .._catalog.scanning import Report
from .._catalog.table import RecordTable
from .._catalog.text_index import export_text, import_text
from .._containers.tfrecord import TEXT_INDEX_SUFFIXES, TFRecordContainer
from .._platform import absolute_path
from .._schemas.schema import Schema, schema_of
from .._storage import Location, open_file
from .common import counted, files_and_opener, say


def run(arguments: Namespace) -> None:
    files, opener = files_and_opener(arguments)
    texts = arguments.import_text
    if texts and len(files) > 1 and not os.path.isdir(absolute_path(texts)):
        raise ValueError("For several files, --import-text takes a folder of text indexes.")
    places = {file.address: file for file in files}.values()
    if arguments.export_text and len({_text_path(opener, f).address for f in places}) < len(places):
        raise ValueError("Two files have one name, so their text indexes would collide.")
    rank, ranks = ambient_rank()
    manifest = None
    if arguments.manifest and rank == 0:
        manifest = Location.of(arguments.manifest, arguments.storage_options)
    # Whoever writes the manifest goes on to the others' files, and mostly finds their indexes.
    share = files if manifest else files[rank::ranks]
    work = partial(_index, opener, arguments)
    indexed = index_files(share, opener.container, work, manifest, arguments.workers)
    folders = dict.fromkeys(os.path.dirname(file.index_path) for file in indexed if file.index_path)
    records = counted(sum(file.entry.records for file in indexed), "record")
    where = f"indexed in {', '.join(folders)}" if folders else "no index needed"
    if manifest:
        where += f", listed in {manifest.name}"
    if arguments.column or arguments.lengths:
        if manifest:
            files = share = read_manifest(manifest)
        elif isinstance(files, Manifest) and rank == 0:
            share = files
        _save_columns(share, files, opener, arguments)
        where += f", with {counted(len({*arguments.column}) + len({*arguments.lengths}), 'column')}"
    who = f"rank {rank}: " if ranks > 1 else ""
    say(f"{who}{records} in {counted(len(indexed), 'file')}, {where}")


def _save_columns(
    share: Sequence[Location], files: Sequence[Location], opener: Opener, arguments: Namespace
) -> None:
    if not share:
        return
    schema = _schema(share, opener)

    def save(key: str, lengths: bool) -> None:
        job = key, lengths, arguments.force, arguments.workers
        found = schema.save_column(*job)
        if not found and len(share) < len(files):  # Another rank's files may have it.
            found = _schema(files, opener).save_column(*job)
        if not found:
            raise ValueError(
                f"No record has a value for {key!r}. `torchrecords info` lists the features."
            )
        schema.join_column(key, lengths)

    for key in dict.fromkeys(arguments.column):
        save(key, lengths=False)
    for key in dict.fromkeys(arguments.lengths):
        save(key, lengths=True)


def _schema(files: Sequence[Location], opener: Opener) -> Schema:
    return schema_of(opener.container, RecordTable(files, opener, quiet=True))


def _index(opener: Opener, arguments: Namespace, location: Location, report: Report) -> Shard:
    if not arguments.import_text and not arguments.export_text:
        return index_file(opener, arguments.force, location, report)
    file = open_file(location)
    slot = opener.slot(file)
    is_plain = isinstance(opener.container, TFRecordContainer) and slot and not slot.compression
    if not slot or not is_plain or (arguments.import_text and opener.container.skip_damage):
        raise ValueError(
            f"{location.name}: text indexes are for uncompressed TFRecord files, and cannot be "
            "imported with --on-corrupt skip."
        )
    if arguments.import_text:
        scan = partial(import_text, file, _find_text(arguments.import_text, location))
        slot.build(scan, slot.shared)
    shard = index_file(opener, arguments.force and not arguments.import_text, location, report)
    if arguments.export_text and shard.index:
        export_text(shard.index, location, _text_path(opener, location))
    return shard


def _text_path(opener: Opener, file: Location) -> Location:
    place = (opener.settings.index_dir or file.joined("..")).joined(f"{file.basename}.idx")
    if place.remote:
        raise ValueError("For remote files, --export-text needs a local --index-dir.")
    return place


def _find_text(path: str, file: Location) -> str:
    path = absolute_path(path)
    if not os.path.isdir(path):
        return path
    stems = file.basename, os.path.splitext(file.basename)[0]
    tried = [absolute_path(stem + end, path) for stem in stems for end in TEXT_INDEX_SUFFIXES]
    return next(filter(os.path.exists, tried), tried[0])
