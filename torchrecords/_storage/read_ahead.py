"""A remote file for one pass that takes small steps, and some of them backwards."""

from .base import Storage

_BLOCK, _BLOCKS_KEPT = 1 << 20, 24


class ReadAhead(Storage):
    """It fetches whole megabytes and keeps the latest of them. For one thread at a time."""

    def __init__(self, file: Storage) -> None:
        self.name, self.size, self.remote = file.name, file.size, file.remote
        self._file = file
        self._blocks: dict[int, memoryview] = {}  # The least recently used first.

    def read(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self.size)
        if end <= offset:
            return b""
        starts = range(offset - offset % _BLOCK, end, _BLOCK)
        if missing := [start for start in starts if start not in self._blocks]:
            data = memoryview(self._file.read(missing[0], missing[-1] + _BLOCK - missing[0]))
            self._blocks |= {at: data[at - missing[0] :][:_BLOCK] for at in missing}
        pieces = []
        for start in starts:
            block = self._blocks[start] = self._blocks.pop(start)
            pieces.append(block[max(0, offset - start) : end - start])
        while len(self._blocks) > _BLOCKS_KEPT:
            del self._blocks[next(iter(self._blocks))]
        return b"".join(pieces)

    def confirm(self) -> None:
        self._file.confirm()
