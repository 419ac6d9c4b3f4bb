"""Building indexes and manifests ahead of time, beside the data."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from .._arguments import one_of
from .._codecs.compression import parse_compression
from .._containers.base import Container, skips_damage
from .._containers.fixed import AnyFixedLength
from .._errors import printable
from .._kernels.arrays import Ints
from .._storage import (
    Files,
    Location,
    Path,
    StorageOptions,
    StorageSettings,
    open_file,
    publishing,
    read_whole,
    require_writable_kind,
)
from .catalog import Entry
from .damage import warn_of_damage
from .edges import joined_edges, save_edges
from .finding import detect_format, locate_shards
from .manifest import home_of, is_manifest, listed_name
from .manifest_file import Listed, ManifestFile, encode_manifest
from .opening import Opener, Shard
from .parallel import for_each_file
from .scanning import Report, scan_file
from .table import require_one_schema


def index_file(opener: Opener, force: bool, location: Location, report: Report) -> Shard:
    """Make sure of a sound index in `index_dir`, else beside the file, else in the cache."""
    file = open_file(location)
    slot = opener.slot(file)
    index = slot.find_shared() if slot and not force else None
    if not index:
        opener.refuse_other_format(file)
        if slot:
            scan = partial(scan_file, file, opener.container, slot.compression, report=report)
            index = slot.build(scan, slot.shared)
    return opener.shard(file, index, report)


class Indexed(NamedTuple):
    """What is kept of a file once it is indexed. There may be too many to keep open."""

    entry: Entry
    index_path: str | None
    header_size: int
    edges: Ints | None
    schema: Any
    notes: frozenset[str]


def index_files(
    locations: Sequence[Location],
    container: Container,
    work: Callable[[Location, Report], Shard],
    manifest: Location | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> list[Indexed]:
    """Index the files with `work`, and then list them in `manifest`."""
    names, earlier = [], b""
    if manifest:  # What can be refused is refused before the hours of scanning.
        require_writable_kind(manifest)
        earlier = _manifest_to_replace(manifest)
        names = [listed_name(location, manifest) for location in locations]
    damaged: dict[str, Shard] = {}

    def index(location: Location, report: Report) -> Indexed:
        shard = work(location, report)
        if shard.contents.damage or shard.contents.fault:
            damaged[location.address] = shard
        path = shard.index.path if shard.index else None
        header_size = container.header_size(shard) if manifest else 0
        edges = container.edges(shard.directory) if manifest else None
        return Indexed(
            shard.entry, path, header_size, edges, shard.contents.schema, shard.contents.notes
        )

    indexed = for_each_file(locations, index, workers, progress)
    warn_of_damage([damaged[file.address] for file in locations if file.address in damaged])
    if manifest:
        schemas = [(at.name, file.schema) for at, file in zip(locations, indexed, strict=True)]
        require_one_schema(container, schemas)
        data = _encoded(container, manifest, names, indexed)
        if data != earlier:  # A new time stamp would outdate its columns.
            local = [location for location in locations if not location.remote]
            with publishing(manifest, local, durable=True) as draft, open(draft, "wb") as out:
                out.write(data)
        if any(file.edges is not None for file in indexed):
            counts = [file.entry.records for file in indexed]
            edges = joined_edges(counts, [file.edges for file in indexed])
            save_edges(manifest, ManifestFile(data), edges)
    return indexed


def _encoded(
    container: Container, manifest: Location, names: list[str], indexed: list[Indexed]
) -> bytes:
    pairs = zip(names, indexed, strict=True)
    files = [Listed(name, file.entry, file.header_size) for name, file in pairs]
    notes = {note for file in indexed for note in file.notes}
    return encode_manifest(container.name, container.skip_damage, home_of(manifest), files, notes)


def _manifest_to_replace(manifest: Location) -> bytes:
    """What is there now, which must not be data."""
    with suppress(FileNotFoundError):
        file = open_file(manifest)
        if file.size and not is_manifest(file.head):
            raise FileExistsError(
                f"{printable(manifest.name)} exists and is no manifest, so it is not replaced. "
                "Choose another name, or remove it."
            )
        return read_whole(manifest)
    return b""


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
    if the data's folder is read-only. The format is told from the first files, except that of
    fixed-length files, which need an index only if they are compressed.

    `manifest` is a path or URL for one file that lists them all. A dataset that is given it as
    `files` opens no shard until it reads from it.
    """
    settings, skip_damage = StorageSettings.of(storage_options, index_dir), skips_damage(on_corrupt)
    container: Container
    if fixed_length:
        one_of("on_corrupt, for fixed-length files,", on_corrupt, "raise")
        container = AnyFixedLength()
        locations = locate_shards(files, container, settings)
    else:
        container, locations = detect_format(files, settings, skip_damage)
    opener = Opener(container, settings, parse_compression(compression_type))
    work = partial(index_file, opener, force)
    target = None if manifest is None else settings.locate(manifest)
    indexed = index_files(locations, container, work, target, workers, progress)
    return [file.index_path for file in indexed if file.index_path]
