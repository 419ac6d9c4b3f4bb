"""Many files as one numbered sequence of records."""

import copy
import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._codecs.compression import parse_compression
from .._codecs.inflated import Meter
from .._containers.base import Container, ReadCost
from .._containers.ranges import RangeContainer
from .._containers.records import Place, Records
from .._containers.request import Request, request_for
from .._errors import CorruptRecordError, RecordError, RowError, at_record
from .._kernels.arrays import Allocator, Ints, new_buffer, offsets_of
from .._kernels.frames import MAX_RECORD
from .._storage import Files, Location, OverwrittenError, StorageSettings, made_once, reading
from .catalog import Catalog, OpenedCatalog
from .damage import warn_of_damage
from .edges import joined_edges, saved_edges
from .extents import ExtentTable
from .finding import locate_shards
from .listed import ListedCatalog
from .manifest import Manifest
from .opening import Opener, Shard
from .parallel import for_each_file
from .shards import OpenShards
from .source import RecordSource, SourceFile, describe_files

_T = TypeVar("_T")

_LARGE = 8 << 20  # Plain bytes of compressed data, and bytes inflated in vain, worth a warning.
_FILES_SAMPLED = 8


def open_table(
    files: Files,
    container: Container,
    settings: StorageSettings,
    compression_type: str | None = "auto",
) -> "RecordTable":
    """The table of `files`, as the public API takes them."""
    opener = Opener(container, settings, parse_compression(compression_type), at_random=True)
    return RecordTable(locate_shards(files, container, settings), opener)


class RecordTable(RecordSource):
    """Indexed files. With a manifest, and in a pickled copy, each is opened when it is needed."""

    def __init__(self, locations: Sequence[Location], opener: Opener, quiet: bool = False) -> None:
        opener = replace(opener, settings=opener.settings.for_files(locations))
        self.locations, self._opener, self.meter = locations, opener, Meter()
        self._container = opener.container
        self._catalog: Catalog
        shards: list[Shard] = []
        if isinstance(locations, Manifest):
            self._catalog = ListedCatalog(locations, opener)
            self._notes = frozenset(locations.file.header.notes)
        else:
            shards = for_each_file(locations, lambda at, tell: opener.open(at, tell, self.meter))
            require_one_schema(self._container, [(s.name, s.contents.schema) for s in shards])
            self._catalog = OpenedCatalog(locations, [shard.entry for shard in shards])
            self._notes = frozenset(note for shard in shards for note in shard.contents.notes)
        if not quiet:
            warn_of_damage(shards)
        self._length, in_place = int(self.counts.sum()), not opener.settings.keeps_all
        compressed = self._catalog.plain_sizes[self._catalog.compressed()]
        self.compressed_bytes = int(compressed.sum()) if in_place else 0
        self._is_remote = in_place and len(self._catalog.remote()) > 0
        extents = self._extent_table  # Now, so that forked workers share it.
        for file, shard in enumerate(shards):
            if not (extents and extents.add(file, shard)):
                self._shards.keep(file, shard)

    def __getstate__(self) -> dict[str, Any]:
        derived = "_firsts", "_edges", "_shards", "_extent_table"
        return {**{k: v for k, v in vars(self).items() if k not in derived}, "meter": Meter()}

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return describe_files(self.locations[0].name, len(self.locations))

    @property
    def counts(self) -> Ints:
        """How many records each file has."""
        return self._catalog.counts

    @made_once
    def cost(self) -> ReadCost:
        plain_bytes = int(self._catalog.plain_sizes.sum())
        cost = self._container.cost(plain_bytes, self._length, self._some_directories)
        compressed = cost.compressed or self.compressed_bytes > 0
        return cost._replace(compressed=compressed, remote=self._is_remote)

    @property
    def schema(self) -> Any:
        return self.shard(int((self.counts > 0).argmax())).contents.schema

    @property
    def notes(self) -> frozenset[str]:
        return self._notes

    def pool(self, parts: list[Records]) -> Callable[[Ints], Records]:
        return self._container.pool(parts)

    @property
    def overlaps(self) -> bool:
        return self._container.overlaps

    def identity(self) -> str:
        options = self._container.identity()
        words = [*self._catalog.fingerprints(), *self.counts.tolist(), *options]
        return hashlib.sha256(" ".join(map(str, words)).encode()).hexdigest()

    def read(self, numbers: Ints, allocate: Allocator = new_buffer) -> Records:
        if not len(numbers):
            return Records.of([])
        request = self._request(numbers)
        if table := self._extent_table:
            records = table.read(numbers, request, allocate, self._shards.open)
            if records is not None:
                return records
        return self._attempt(
            request, partial(self._container.read, request=request, allocate=allocate)
        )

    def sizes(self, numbers: Ints) -> Ints:
        if not len(numbers):
            return numbers
        table = self._extent_table
        if table and table.add_unknown(self._request(numbers).files, self._shards.open):
            return table.sizes(numbers).clip(0, MAX_RECORD)
        return self._look_up(self._container.sizes, numbers).clip(0, MAX_RECORD)

    def knows_lengths(self, key: str) -> bool:
        return bool(key) and key == self._container.counted_key

    def lengths(self, numbers: Ints) -> Ints:
        return self._look_up(self._container.lengths, numbers) if len(numbers) else numbers

    def locate(self, number: int) -> Place:
        request = self._request(np.array([number]))
        index = self.shard(request.files[0]).index
        if index and not index.was_sound:
            self._shards.mend(request.files[0])
        return self._attempt(request, lambda files: self._place(files[0], int(request.local[0])))

    def edges(self) -> Ints | None:
        return self._edges if self.cost.unit_bytes else None

    def only(self, keys: Hashable) -> "RecordTable":
        container = self._opener.container.only(keys)
        if container is self._container:
            return self
        narrower = copy.copy(self)
        vars(narrower).update(meter=self.meter, _shards=self._shards, _container=container)
        vars(narrower).pop("cost", None)
        return narrower

    def files(self) -> list[SourceFile]:
        return self._shards.described()

    def joined(self) -> SourceFile | None:
        return self._catalog.joined(self._opener.settings.index_dir, self._opener.layout)

    def wastes_inflated_bytes(self) -> bool:
        wasted = self.meter.inflated > _LARGE + 4 * self.meter.asked
        return wasted and self.compressed_bytes >= _LARGE

    def shard(self, file: int) -> Shard:
        return self._shards.get(file)

    @made_once
    def _firsts(self) -> Ints:
        return offsets_of(self.counts)

    @made_once
    def _edges(self) -> Ints:
        if isinstance(manifest := self.locations, Manifest):
            saved = saved_edges(manifest.location, manifest.file)
            if saved is not None:
                return saved
        shards = self._shards.get_all(list(range(len(self.counts))))
        each = [self._container.edges(shard.directory) for shard in shards]
        return joined_edges(self.counts.tolist(), each)

    @made_once
    def _reads_in_order(self) -> bool:
        """Only single records of plain local files cost the same in any order."""
        in_groups = not isinstance(self._container, RangeContainer)
        return in_groups or self._is_remote or self.compressed_bytes > 0

    @made_once
    def _shards(self) -> OpenShards:
        long_runs = self._is_remote or self.compressed_bytes > 0
        return OpenShards(self._catalog, self._opener, self.meter, long_runs)

    @made_once
    def _extent_table(self) -> ExtentTable | None:
        return ExtentTable.if_it_pays(self._catalog, self._container, self._firsts)

    def _some_directories(self) -> list[Any]:
        filled = np.flatnonzero(self.counts)
        chosen = filled[:: -(-len(filled) // _FILES_SAMPLED) or 1].tolist()
        return [shard.directory for shard in self._shards.get_all(chosen)]

    def _request(self, numbers: Ints) -> Request:
        return request_for(numbers, self._firsts, self._reads_in_order)

    def _look_up(self, question: Callable[[list[Any], Ints, Ints], Ints], numbers: Ints) -> Ints:
        """A number for each record, from the directories alone."""
        request = self._request(numbers)

        def ask(files: list[Shard]) -> Ints:
            return question([file.directory for file in files], request.which, request.local)

        return request.as_asked(self._attempt(request, ask))

    def _place(self, shard: Shard, number: int) -> Place:
        starts, _ = self._container.extents(
            [shard.directory], np.zeros(1, np.int64), np.array([number])
        )
        place = Place(shard.name, number, int(starts[0]))
        if hint := self._container.position(shard.directory, number):
            place.hint = hint
        return place

    def _attempt(self, request: Request, work: Callable[[list[Shard]], _T]) -> _T:
        """Do `work` on the request's files. If an index or a cache is at fault, mend and retry."""
        mended: set[int] = set()
        while True:
            shards = self._shards.get_all(request.files)
            try:
                with reading([file for shard in shards for file in shard.mapped]):
                    try:
                        return work(shards)
                    except RowError as fault:
                        row = request.as_asked(np.arange(len(request.local)))[fault.row]
                        shard, number = shards[request.which[row]], int(request.local[row])
                        raise fault.placed(self._place(shard, number)) from None
            except OverwrittenError:  # An index that is still being copied counts as damaged.
                for file, shard in zip(request.files, shards, strict=True):
                    if any(mapped.has_changed() for mapped in shard.mapped):
                        self._shards.mend(file)
            except RecordError as error:
                pairs = zip(request.files, shards, strict=True)
                suspects = {file: shard for file, shard in pairs if shard.name == error.path}
                self._mend_or_raise(suspects, mended, error)

    def _mend_or_raise(
        self, suspects: dict[int, Shard], mended: set[int], error: RecordError
    ) -> None:
        """Each file is mended once. After that, the data is at fault or has changed."""
        faulty = [f for f, shard in suspects.items() if f not in mended and shard.may_be_mended()]
        for file in faulty:
            self._shards.mend(file)
            mended.add(file)
        if faulty:
            return
        try:
            for shard in suspects.values():
                shard.file.confirm()
        except RecordError as change:
            error = at_record(change, error.record or 0, error.offset or 0)
        raise error from None


def require_one_schema(container: Container, schemas: Sequence[tuple[str, Any]]) -> None:
    """`schemas` has each file's name and its `Contents.schema`, which is None if it has none."""
    known = [(name, schema) for name, schema in schemas if schema is not None]
    for name, schema in known[1:]:
        if schema != known[0][1]:
            raise CorruptRecordError(container.difference(known[0][1], schema), name)
