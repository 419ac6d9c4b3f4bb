"""Building indexes ahead of time, beside the data."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from .._arguments import integer, one_of
from .._codecs.compression import parse_compression
from .._containers.base import Contents, Format
from .._containers.fixed import FixedFormat
from .._containers.foreign import NPY_MAGIC
from .._containers.npy import npy_header_size
from .._containers.tfrecord import TFRecordFormat
from .._errors import printable
from .._index.scan import Report, scan_file
from .._storage.access import open_file, read_whole
from .._storage.listing import Files
from .._storage.location import Location, Path, StorageOptions, is_url, spelled
from .._storage.staging import require_writable_kind, write_whole
from .array_record import detecting
from .catalog import Entry
from .damage import warn_of_damage
from .listed import format_name, skips_damage
from .manifest import home_of, is_manifest, listed_name, locate_shards
from .manifest_file import Listed, encode_manifest
from .opening import Opener, Shard, plain_bytes
from .parallel import for_each_file

_ANY_LAYOUT = FixedFormat(1)  # Neither checkpoints nor a manifest depend on the size of a record.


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
    if cache_bytes is not None:
        cache_bytes = integer("cache_bytes", cache_bytes, 1)
        if cache_dir is None:
            raise ValueError("cache_bytes is the size of cache_dir: pass that too.")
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
    contents = Contents(0) if opener.format is _ANY_LAYOUT else opener.contents(file, index)
    file.head = b""
    return Shard(file, file, index, *contents)


class Indexed(NamedTuple):
    """What is kept of a file once it is indexed. There may be too many to keep open."""

    entry: Entry
    index_path: str | None
    npy_header: int


def index_files(
    locations: Sequence[Location],
    opener: Opener,
    work: Callable[[Location, Report], Shard],
    manifest: Location | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> list[Indexed]:
    """Index the files with `work`, and then list them in `manifest`."""
    names, earlier = [], b""
    if manifest:  # What can be refused is refused before the hours of scanning.
        require_writable_kind(manifest)
        earlier = _manifest_at(manifest)
        names = [listed_name(location, manifest) for location in locations]
    salvaged: dict[str, Shard] = {}

    def index(location: Location, report: Report) -> Indexed:
        shard = work(location, report)
        if skips_damage(opener.format):
            salvaged[location.address] = shard
        npy_header = _npy_header(shard) if manifest and not opener.format.framed else 0
        return Indexed(shard.entry, shard.index.path if shard.index else None, npy_header)

    indexed = for_each_file(locations, index, workers, progress)
    warn_of_damage([salvaged[file.address] for file in locations if file.address in salvaged])
    if manifest:
        pairs = zip(names, indexed, strict=True)
        files = [Listed(name, file.entry, file.npy_header) for name, file in pairs]
        format, checked = format_name(opener.format), skips_damage(opener.format)
        data = encode_manifest(format, checked, home_of(manifest), files)
        if data != earlier:  # A new time stamp would outdate its columns.
            write_whole(data, manifest)
    return indexed


def _manifest_at(manifest: Location) -> bytes:
    """What is about to be replaced, which must not be data."""
    with suppress(FileNotFoundError):
        file = open_file(manifest)
        if file.size and not is_manifest(file.head):
            raise FileExistsError(
                f"{printable(manifest.name)} exists and is no manifest, so it is not replaced. "
                "Choose another name, or remove it."
            )
        return read_whole(manifest)
    return b""


def _npy_header(shard: Shard) -> int:
    head = plain_bytes(shard.file, shard.index).read(0, 16)
    size = npy_header_size(head) if head.startswith(NPY_MAGIC) else 0
    return min(size, shard.entry.plain_size, 2**32 - 1)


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
    manifest: Path | None = None,
    storage_options: StorageOptions = None,
) -> list[str]:
    """Index each file that lacks a sound index, and return where the indexes are.

    They go into `index_dir`, else into `.torchrecords/` beside the data, or into the user's cache
    if the data's folder is read-only. Fixed-length files need one only if they are compressed.

    `manifest` is a path or URL for one file that lists them all. A dataset that is given it as
    `files` opens no shard until it reads from it.
    """
    format: Format = tfrecord_format(on_corrupt)
    if fixed_length:
        one_of("on_corrupt, for fixed-length files,", on_corrupt, "raise")
        format = _ANY_LAYOUT
    opener = make_opener(format, compression_type, index_dir, storage_options)
    locations = locate_shards(files, storage_options, format)
    opener = detecting(opener, locations[0])
    work = partial(index_file, opener, force)
    target = None if manifest is None else Location.of(manifest, storage_options)
    indexed = index_files(locations, opener, work, target, workers, progress)
    return [file.index_path for file in indexed if file.index_path]
