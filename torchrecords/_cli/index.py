"""`torchrecords index`."""

import os
from argparse import Namespace
from functools import partial

from .._arguments import ambient_rank
from .._formats.base import RECORDS
from .._index.scan import Report
from .._index.text import export_text, import_text
from .._sources.build import index_file
from .._sources.damage import warn_of_damage
from .._sources.opening import Opener, Shard
from .._sources.parallel import for_each_file
from .._storage.access import open_file
from .._storage.listing import TEXT_INDEX_SUFFIXES
from .._storage.location import Location
from .common import counted, files_and_opener, say


def run(arguments: Namespace) -> None:
    files, opener = files_and_opener(arguments)
    if arguments.import_text and len(files) > 1 and not os.path.isdir(arguments.import_text):
        raise ValueError("For several files, --import-text takes a folder of text indexes.")
    places = {file.address: file for file in files}.values()
    if arguments.export_text and len({_text_path(opener, file) for file in places}) < len(places):
        raise ValueError("Two files have one name, so their text indexes would collide.")
    rank, ranks = ambient_rank()
    share = files[rank::ranks]
    shards = for_each_file(share, partial(_index, opener, arguments), arguments.workers)
    warn_of_damage(shards)
    folders = dict.fromkeys(os.path.dirname(shard.index.path) for shard in shards if shard.index)
    records = counted(sum(shard.records for shard in shards), "record")
    where = f"indexed in {', '.join(folders)}" if folders else "no index needed"
    say(f"{f'rank {rank}: ' * (ranks > 1)}{records} in {counted(len(shards), 'file')}, {where}")


def _index(opener: Opener, arguments: Namespace, location: Location, report: Report) -> Shard:
    if not arguments.import_text and not arguments.export_text:
        return index_file(opener, arguments.force, location, report)
    file = open_file(location)
    slot = opener.slot(file)
    if not slot or slot.compression or (arguments.import_text and slot.kind != RECORDS):
        raise ValueError(
            f"{location.name}: text indexes are for uncompressed TFRecord files, and cannot be "
            "imported with --on-corrupt skip."
        )
    if arguments.import_text:
        scan = partial(import_text, file, _find_text(arguments.import_text, location))
        slot.build(scan, slot.chosen or slot.beside)
    shard = index_file(opener, arguments.force and not arguments.import_text, location, report)
    if arguments.export_text and shard.index:
        export_text(shard.index, _text_path(opener, location))
    return shard


def _text_path(opener: Opener, file: Location) -> str:
    place = (opener.index_dir or file.joined("..")).joined(f"{file.basename}.idx")
    if place.remote:
        raise ValueError("For remote files, --export-text needs a local --index-dir.")
    return place.address


def _find_text(path: str, file: Location) -> str:
    if not os.path.isdir(path):
        return path
    stems = file.basename, os.path.splitext(file.basename)[0]
    tried = [os.path.join(path, stem + suffix) for stem in stems for suffix in TEXT_INDEX_SUFFIXES]
    return next(filter(os.path.exists, tried), tried[0])
