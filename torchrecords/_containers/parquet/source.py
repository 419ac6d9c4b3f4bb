"""Our storage as a file for pyarrow."""

import io
from bisect import bisect_right

import numpy as np

from ..._kernels.arrays import Ints, offsets_of
from ..._storage import Ranges, Storage, gather
from ..._timing import READING, stage


class Source(io.RawIOBase):
    """pyarrow asks for one column chunk after the other, so `fetch` gets them all beforehand."""

    def __init__(self, storage: Storage) -> None:
        self.failure: BaseException | None = None  # Of the storage, which is no sign of damage.
        self._storage, self._position = storage, 0
        self._starts: list[int] = []
        self._offsets, self._fetched = [0], memoryview(b"")

    def fetch(self, starts: Ints, sizes: Ints) -> None:
        order = np.argsort(starts)
        starts, offsets = starts[order], offsets_of(sizes[order])
        ranges = Ranges(np.zeros_like(starts), starts, sizes[order], offsets[:-1])
        with stage(READING):
            self._fetched = gather([self._storage], ranges).data
        self._starts, self._offsets = starts.tolist(), offsets.tolist()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._storage.size)[whence]
        return self._position

    def read(self, size: int = -1) -> memoryview | bytes:
        start = self._position
        self._position += size
        if (chunk := bisect_right(self._starts, start) - 1) >= 0:
            offset = self._offsets[chunk] + start - self._starts[chunk]
            if offset + size <= self._offsets[chunk + 1]:
                return self._fetched[offset : offset + size]
        try:
            with stage(READING):
                data = self._storage.read(start, size)
            self._storage.confirm()
        except BaseException as error:
            self.failure = error
            raise
        return data
