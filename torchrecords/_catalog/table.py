"""Many files as one numbered sequence of records."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from .._codecs.inflated import Meter
from .._containers.records import Place, Records
from .._errors import CorruptRecordError, RecordError, RowError, at_record
from .._kernels.arrays import Allocator, Ints, new_buffer, offsets_of
from .._kernels.frames import FRAMING, MAX_RECORD
from .._storage.base import Ranges
from .._storage.cache import Cache
from .._storage.listing import Files
from .._storage.location import Location, StorageOptions
from .._storage.mapping import OverwrittenError, reading
from .._storage.once import made_once
from .catalog import Catalog, OpenedCatalog
from .damage import warn_of_damage
from .extents import ExtentTable
from .large import read_records
from .listed import ListedCatalog
from .manifest import Manifest, locate_shards
from .opening import Opener, Shard
from .parallel import for_each_file
from .request import Request, request_for
from .shards import OpenShards
from .source import ReadCost, RecordSource, SourceFile, describe_files

_LARGE = 8 << 20  # Plain bytes of compressed data, and bytes inflated in vain, worth a warning.


class RecordTable(RecordSource):
    """Indexed files. With a manifest, and in a pickled copy, each is opened when it is needed."""

    def __init__(self, locations: Sequence[Location], opener: Opener, quiet: bool = False) -> None:
        if opener.cache_dir and opener.cache_bytes:
            opener = replace(opener, cache=Cache(opener.cache_dir, opener.cache_bytes, locations))
        self.locations, self._opener, self.meter = locations, opener, Meter()
        self._catalog: Catalog
        shards: list[Shard] = []
        if isinstance(locations, Manifest):
            self._catalog = ListedCatalog(locations, opener)
        else:
            shards = for_each_file(locations, lambda at, tell: opener.open(at, tell, self.meter))
            self._catalog = OpenedCatalog(locations, [shard.entry for shard in shards])
        if not quiet:
            warn_of_damage(shards)
        self._length, sizes = int(self.counts.sum()), self._catalog.plain_sizes
        in_place = not opener.makes_copies
        self.compressed_bytes = int(sizes[self._catalog.compressed()].sum()) if in_place else 0
        self._cost = ReadCost(
            opener.format.mean_record(int(sizes.sum()), self._length),
            self.compressed_bytes > 0,
            in_place and len(self._catalog.remote()) > 0,
        )
        extents = self._extent_table  # Now, so that forked workers share it.
        for file, shard in enumerate(shards):
            if not (extents and extents.add(file, shard)):
                self._shards.keep(file, shard)

    def __getstate__(self) -> dict[str, Any]:
        derived = "_firsts", "_shards", "_extent_table"
        return {**{k: v for k, v in vars(self).items() if k not in derived}, "meter": Meter()}

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return describe_files(self.locations[0].name, len(self.locations))

    @property
    def counts(self) -> Ints:
        return self._catalog.counts

    @property
    def cost(self) -> ReadCost:
        return self._cost

    def identity(self) -> str:
        layout = self._opener.format.layout()
        layout.pop("footer_bytes", None)  # The counts reflect it.
        words = [*self._catalog.fingerprints(), *self.counts.tolist(), *layout.values()]
        return hashlib.sha256(" ".join(map(str, words)).encode()).hexdigest()

    def read(self, numbers: Ints, allocate: Allocator = new_buffer) -> Records:
        return self.read_hollow(numbers, allocate, None)

    def read_hollow(self, numbers: Ints, allocate: Allocator, path: bytes | None) -> Records:
        if not len(numbers):
            return Records.of([])
        request, mended = self._request(numbers), set[int]()
        if (records := self._read_unopened(numbers, request, allocate)) is not None:
            return records
        while True:
            shards = self._shards.get_all(request.files)
            try:
                with reading([file for shard in shards for file in shard.mapped]):
                    return self._read(shards, request, allocate, path)
            except OverwrittenError:
                self._reopen_overwritten(request.files, shards)
            except RecordError as error:
                pairs = zip(request.files, shards, strict=True)
                suspects = {file: shard for file, shard in pairs if shard.file.name == error.path}
                self._mend_or_raise(suspects, mended, error)

    def sizes(self, numbers: Ints) -> Ints:
        if not len(numbers):
            return numbers
        request = self._request(numbers)
        if extents := self._extents_of_all(request.files):
            return extents.extents(numbers)[1].clip(0, MAX_RECORD)
        _, sizes = self._confirmed_extents(request)
        return request.as_asked(sizes).clip(0, MAX_RECORD)

    def locate(self, number: int) -> Place:
        request = self._request(np.array([number]))
        shard = self.shard(request.files[0])
        if shard.index and not shard.index.was_sound:
            shard = self._shards.mend(request.files[0])
        starts, _ = self._confirmed_extents(request)
        return Place(shard.file.name, int(request.local[0]), int(starts[0]))

    def files(self) -> list[SourceFile]:
        return self._catalog.files(self._opener.index_dir, self._opener.layout)

    def joined(self, exact: bool) -> SourceFile | None:
        return self._catalog.joined(self._opener.index_dir, self._opener.layout, exact)

    def inflates_in_vain(self) -> bool:
        wasted = self.meter.inflated > _LARGE + 4 * self.meter.asked
        return wasted and self.compressed_bytes >= _LARGE

    def shard(self, file: int) -> Shard:
        return self._shards.get(file)

    def shards(self, files: list[int]) -> list[Shard]:
        return self._shards.get_all(files)

    @made_once
    def _firsts(self) -> Ints:
        return offsets_of(self.counts)

    @made_once
    def _shards(self) -> OpenShards:
        long_runs = self._cost.compressed or self._cost.remote
        return OpenShards(self._catalog, self._opener, self.meter, long_runs)

    @made_once
    def _extent_table(self) -> ExtentTable | None:
        if not ExtentTable.suits(self._catalog):
            return None
        return ExtentTable(self._catalog, self._opener.format, self._firsts)

    def _request(self, numbers: Ints) -> Request:
        return request_for(numbers, self._firsts, self.cost.compressed or self.cost.remote)

    def _extents_of_all(self, files: list[int]) -> ExtentTable | None:
        """The extent table, if there is one and it can take all of these files."""
        table = self._extent_table
        return table if table and table.add_unknown(files, self._shards.open) else None

    def _read_unopened(
        self, numbers: Ints, request: Request, allocate: Allocator
    ) -> Records | None:
        """None where the files have to be opened, if only to say what is wrong with them."""
        if not (table := self._extents_of_all(request.files)):
            return None
        starts, sizes = table.extents(numbers)
        offsets = offsets_of(sizes)
        buffer, targets = allocate(int(offsets[-1])), offsets[:-1]
        ranges = Ranges(request.which, *map(request.as_read, (starts, sizes, targets)))
        if table.read(request.files, ranges, buffer):
            with suppress(RowError):
                return self._opener.format.unwrap(buffer, targets, sizes)
        table.forget(request.files)
        return None

    def _extents(self, shards: list[Shard], request: Request) -> tuple[Ints, Ints]:
        directories = [shard.directory for shard in shards]
        return self._opener.format.extents(directories, request.which, request.local)

    def _confirmed_extents(self, request: Request) -> tuple[Ints, Ints]:
        while True:
            shards = self._shards.get_all(request.files)
            try:
                with reading([file for shard in shards for file in shard.mapped]):
                    return self._extents(shards, request)
            except OverwrittenError:
                self._reopen_overwritten(request.files, shards)

    def _reopen_overwritten(self, files: list[int], shards: list[Shard]) -> None:
        """An index that is still being copied counts as damaged, and is built again."""
        for file, shard in zip(files, shards, strict=True):
            if any(mapped.has_changed() for mapped in shard.mapped):
                self._shards.mend(file)

    def _read(
        self, shards: list[Shard], request: Request, allocate: Allocator, path: bytes | None
    ) -> Records:
        storages, which = [shard.storage for shard in shards], request.which
        starts, sizes = self._extents(shards, request)
        # Nothing is allocated from a damaged index. Unsigned, a negative number is huge.
        room = np.array([storage.size for storage in storages])[which] - sizes
        wild = (sizes.view(np.uint64) > MAX_RECORD + FRAMING) | (starts < 0) | (starts > room)
        try:
            if wild.any():
                problem = "the index puts it outside the file. Run `torchrecords index --force`."
                raise RowError(int(request.as_asked(wild).argmax()), problem, CorruptRecordError)
            asked_sizes = request.as_asked(sizes)
            targets = offsets_of(asked_sizes)[:-1]
            ranges = Ranges(which, starts, sizes, request.as_read(targets))
            return read_records(
                storages, self._opener.format, ranges, targets, asked_sizes, allocate, path
            )
        except RowError as fault:
            row = int(request.as_asked(np.arange(len(which)))[fault.row])
            place = storages[which[row]].name, int(request.local[row]), int(starts[row])
            raise fault.placed(place) from None
        except RecordError as fault:
            named = np.array([storage.name == fault.path for storage in storages])[which]
            row, error = int((named & (starts + sizes > (fault.offset or 0))).argmax()), fault
        raise at_record(error, int(request.local[row]), int(starts[row]))

    def _mend_or_raise(
        self, suspects: dict[int, Shard], mended: set[int], error: RecordError
    ) -> None:
        """A failed read may be the fault of an index or a copy, which are mended once."""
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


def open_table(files: Files, opener: Opener, options: StorageOptions) -> RecordTable:
    """The table of `files`, as the public API takes them."""
    return RecordTable(locate_shards(files, options, opener.format), opener)
