"""Many files as one numbered sequence of records."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._codecs.inflated import Inflated, Meter
from .._errors import CorruptRecordError, RecordError, RowError
from .._formats.records import Place, Records
from .._kernels.arrays import Allocator, Array, Ints, new_buffer, offsets_of, runs_of
from .._kernels.frames import FRAMING, MAX_RECORD
from .._storage.access import gather
from .._storage.base import Ranges
from .._storage.listing import Files, locate_files
from .._storage.location import Location, StorageOptions
from .damage import warn_of_damage
from .opening import Opener, Shard
from .parallel import for_each_file
from .source import ReadCost, RecordSource, SourceFile, describe_files

_LARGE = 8 << 20  # Plain bytes of compressed data, and bytes inflated in vain, worth a warning.


class _Request(NamedTuple):
    """Record numbers in the order of reading: by file, and by offset where a seek is dear."""

    files: list[int]
    which: Ints  # Of those files.
    local: Ints  # The number in that file.
    rows: Ints | None = None  # Where each stood in the order asked, if that was another.

    def as_asked(self, values: Array) -> Array:
        if self.rows is None:
            return values
        asked = np.empty_like(values)
        asked[self.rows] = values
        return asked

    def as_read(self, values: Ints) -> Ints:
        return values if self.rows is None else values[self.rows]


class RecordTable(RecordSource):
    """Indexed files. A pickled copy opens each file again when it needs it."""

    def __init__(self, locations: Sequence[Location], opener: Opener, quiet: bool = False) -> None:
        self.locations, self._opener = locations, opener
        self.meter = Meter()
        shards = for_each_file(locations, lambda at, report: opener.open(at, report, self.meter))
        if not quiet:
            warn_of_damage(shards)
        self._shards: list[Shard | None] = list(shards)
        self._fingerprints = [shard.file.fingerprint for shard in shards]
        self._versions = [shard.file.version for shard in shards]
        self._sizes = np.array([shard.storage.size for shard in shards], np.int64)
        self.counts = np.array([shard.records for shard in shards], np.int64)
        self._firsts = offsets_of(self.counts)
        self.compressed_bytes = sum(s.storage.size for s in shards if type(s.storage) is Inflated)
        self._cost = ReadCost(
            opener.format.mean_record(int(self._sizes.sum()), len(self)),
            self.compressed_bytes > 0,
            any(shard.storage.remote for shard in shards),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_shards": [None] * len(self._shards), "meter": Meter()}

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def __repr__(self) -> str:
        return describe_files(self.locations[0].name, len(self.locations))

    @property
    def cost(self) -> ReadCost:
        return self._cost

    def identity(self) -> str:
        layout = self._opener.format.layout()
        layout.pop("footer_bytes", None)  # The counts reflect it.
        words = [*self._fingerprints, *self.counts.tolist(), *layout.values()]
        return hashlib.sha256(" ".join(map(str, words)).encode()).hexdigest()

    def read(self, numbers: Ints, allocate: Allocator = new_buffer) -> Records:
        if not len(numbers):
            return Records.of([])
        request = self._request(numbers)
        while True:
            shards = [self._shards[file] or self._open(file) for file in request.files]
            try:
                return self._read(shards, request, allocate)
            except RecordError as error:
                pairs = zip(request.files, shards, strict=True)
                self._repair_or_raise([p for p in pairs if p[1].file.name == error.path], error)

    def sizes(self, numbers: Ints) -> Ints:
        request = self._request(numbers)
        _, sizes = self._extents([self.shard(file) for file in request.files], request)
        return request.as_asked(sizes).clip(0, MAX_RECORD)

    def locate(self, number: int) -> Place:
        request = self._request(np.array([number]))
        shard = self.shard(request.files[0])
        if shard.index and not shard.index.was_sound:
            shard = self._open(request.files[0], thorough=True)
        starts, _ = self._extents([shard], request)
        return Place(shard.file.name, int(request.local[0]), int(starts[0]))

    def files(self) -> list[SourceFile]:
        format, index_dir = self._opener.format, self._opener.index_dir
        layout = f"{format.index_kind('')} {list(format.layout().values())}"
        known = self.locations, self.counts.tolist(), self._fingerprints, self._versions
        return [
            SourceFile(location, index_dir, records, fingerprint, version, layout)
            for location, records, fingerprint, version in zip(*known, strict=True)
        ]

    def inflates_in_vain(self) -> bool:
        wasted = self.meter.inflated > _LARGE + 4 * self.meter.asked
        return wasted and self.compressed_bytes >= _LARGE

    def shard(self, file: int) -> Shard:
        return self._shards[file] or self._open(file)

    def _request(self, numbers: Ints) -> _Request:
        first, last = np.searchsorted(
            self._firsts, [numbers.min(), numbers.max()], "right"
        ).tolist()
        if first == last and not self.cost.compressed and not self.cost.remote:
            return _Request([first - 1], np.zeros_like(numbers), numbers - self._firsts[first - 1])
        order = np.argsort(numbers)
        numbers = numbers[order]
        files = np.searchsorted(self._firsts, numbers, "right") - 1
        runs = runs_of(files)
        which = np.repeat(np.arange(len(runs) - 1), np.diff(runs))
        return _Request(files[runs[:-1]].tolist(), which, numbers - self._firsts[files], order)

    def _extents(self, shards: list[Shard], request: _Request) -> tuple[Ints, Ints]:
        directories = [shard.directory for shard in shards]
        return self._opener.format.extents(directories, request.which, request.local)

    def _read(self, shards: list[Shard], request: _Request, allocate: Allocator) -> Records:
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
            buffer = gather(storages, ranges, allocate)
            return self._opener.format.unwrap(buffer, targets, asked_sizes)
        except RowError as fault:
            row = int(request.as_asked(np.arange(len(which)))[fault.row])
            place = storages[which[row]].name, int(request.local[row]), int(starts[row])
            raise fault.placed(place) from None
        except RecordError as fault:
            named = np.array([storage.name == fault.path for storage in storages])[which]
            row, error = int((named & (starts + sizes > (fault.offset or 0))).argmax()), fault
        raise error._at(int(request.local[row]), int(starts[row]))

    def _repair_or_raise(self, suspects: list[tuple[int, Shard]], error: RecordError) -> None:
        """A failed read may be the index's fault, which is mended, or the data's."""
        damaged = [file for file, shard in suspects if shard.index and not shard.index.is_sound()]
        for file in damaged:
            self._open(file, thorough=True)
        if damaged:
            return
        try:
            for _, shard in suspects:
                shard.file.confirm()
        except RecordError as change:
            error = change._at(error.record or 0, error.offset or 0)
        raise error from None

    def _open(self, file: int, thorough: bool = False) -> Shard:
        shard = self._opener.reopen(
            self.locations[file], self._fingerprints[file], self.counts[file], self.meter, thorough
        )
        self._shards[file] = shard
        return shard


def open_table(files: Files, opener: Opener, options: StorageOptions) -> RecordTable:
    """The table of `files`, as the public API takes them."""
    return RecordTable(locate_files(files, options, opener.format.is_stray), opener)
