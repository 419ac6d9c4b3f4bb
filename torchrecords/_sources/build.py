"""Building indexes ahead of time, beside the data."""

import os
from functools import partial

from .._arguments import one_of
from .._codecs.compression import parse_compression
from .._formats.base import Format
from .._formats.fixed import FixedFormat
from .._formats.tfrecord import TFRecordFormat
from .._index.scan import Report, scan_file
from .._storage.access import open_file
from .._storage.listing import Files, locate_files
from .._storage.location import Location, Path, StorageOptions, is_url, spelled
from .damage import warn_of_damage
from .opening import Opener, Shard
from .parallel import for_each_file


def make_opener(
    format: Format,
    compression_type: str | None = "auto",
    index_dir: Path | None = None,
    storage_options: StorageOptions = None,
    cache_dir: Path | None = None,
    mmap: bool = False,
    cache_bytes: int | None = None,
    *,
    at_random: bool = False,
) -> Opener:
    """An Opener from arguments as the public API takes them."""
    if cache_dir is not None and is_url(spelled(cache_dir)):
        raise ValueError("cache_dir must be a local folder, not a URL.")
    return Opener(
        format,
        parse_compression(compression_type),
        None if index_dir is None else Location.of(index_dir, storage_options),
        None if cache_dir is None else os.path.abspath(spelled(cache_dir)),
        mmap,
        cache_bytes,
        at_random,
    )


def tfrecord_format(on_corrupt: str, verify: bool = True) -> TFRecordFormat:
    return TFRecordFormat(verify, one_of("on_corrupt", on_corrupt, "raise", "skip") == "skip")


def index_file(opener: Opener, force: bool, location: Location, report: Report) -> Shard:
    """Make sure of a sound index in `index_dir`, else beside the file, else in the cache."""
    file = open_file(location)
    index = None
    if slot := opener.slot(file):
        wanted = slot.chosen or slot.beside
        index = None if force else slot.load_published(wanted)
        scan = partial(scan_file, file, slot.compression, slot.kind, report=report)
        index = index or slot.build(scan, wanted)
    contents = opener.contents(file, index)
    file.head = b""
    return Shard(file, file, index, *contents)


def build_index(
    files: Files,
    *,
    compression_type: str | None = "auto",
    index_dir: Path | None = None,
    workers: int | None = None,
    progress: bool | None = None,
    on_corrupt: str = "raise",
    force: bool = False,
    fixed_length: bool = False,
    storage_options: StorageOptions = None,
) -> list[str]:
    """Index each file that lacks a sound index, and return where the indexes are.

    They go into `index_dir`, else into `.torchrecords/` beside the data, or into the user's cache
    if the data's folder is read-only. Fixed-length files need one only if they are compressed.
    """
    format: Format = tfrecord_format(on_corrupt)
    if fixed_length:
        one_of("on_corrupt, for fixed-length files,", on_corrupt, "raise")
        format = FixedFormat(1)  # Checkpoints do not depend on the size of a record.
    opener = make_opener(format, compression_type, index_dir, storage_options)
    work = partial(index_file, opener, force)
    locations = locate_files(files, storage_options, format.is_stray)
    shards = for_each_file(locations, work, workers, progress)
    warn_of_damage(shards)
    return [shard.index.path for shard in shards if shard.index]
