"""The first few records of a file that has to be scanned, read with no index."""

import tempfile
from contextlib import closing, suppress

import numpy as np

from .._codecs.checkpoints import InflateScan
from .._codecs.compression import CODECS
from .._containers.base import ReadCost
from .._containers.records import Place, Records
from .._containers.scanned import Findings, ScannedContainer
from .._errors import CorruptRecordError, RowError
from .._kernels.arrays import Allocator, Ints, new_buffer
from .._storage import StoredFile
from .scanning import Spools, scan_inflating
from .source import RecordSource


class _EnoughError(Exception):
    """Ends a scan early."""


class _FirstFindings(Findings):
    def __init__(self, name: str, spools: Spools, most: int) -> None:
        super().__init__(name, spools, skip_damage=False)
        self.extents: list[tuple[int, int]] = []
        self._most = most

    def records(self, starts: Ints, ends: Ints) -> None:
        super().records(starts, ends)
        room = self._most - len(self.extents)
        self.extents += zip(starts[:room].tolist(), ends[:room].tolist(), strict=True)
        if len(self.extents) == self._most:
            raise _EnoughError


class Beginning(RecordSource):
    """Up to `most` records. Damage counts as one more, and reading that one raises its error."""

    def __init__(
        self, file: StoredFile, container: ScannedContainer, compression: str, most: int
    ) -> None:
        self._name, self._container = file.name, container
        self._error: CorruptRecordError | None = None
        codec = CODECS.get(compression)
        with closing(Spools(tempfile.gettempdir())) as spools:
            found = _FirstFindings(file.name, spools, most)
            try:
                with suppress(_EnoughError):
                    if codec:
                        scan_inflating(container, InflateScan(file, codec, spools), found)
                    else:
                        container.scan(file, found)
            except CorruptRecordError as error:
                self._error = error
            plain = InflateScan(file, codec, spools) if codec else file
            self._starts = [start for start, _ in found.extents]
            self._stored = [plain.read(start, end - start) for start, end in found.extents]

    def __len__(self) -> int:
        return len(self._stored) + (self._error is not None)

    @property
    def cost(self) -> ReadCost:
        return ReadCost(sum(map(len, self._stored)) / max(1, len(self._stored)))

    def identity(self) -> str:
        return self._name

    def read(self, numbers: Ints, allocate: Allocator = new_buffer) -> Records:
        stored = Records.of([self._stored[self._sound(number)] for number in numbers.tolist()])
        try:
            return self._container.unwrap(stored.buffer, stored.starts, stored.sizes)
        except RowError as error:
            raise error.placed(self.locate(int(numbers[error.row]))) from None

    def sizes(self, numbers: Ints) -> Ints:
        return np.array([len(self._stored[self._sound(n)]) for n in numbers.tolist()], np.int64)

    def locate(self, number: int) -> Place:
        return Place(self._name, number, self._starts[self._sound(number)])

    def _sound(self, number: int) -> int:
        if self._error and number == len(self._stored):
            raise self._error
        return number
