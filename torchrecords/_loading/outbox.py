"""The memory through which one worker's messages reach its parent, in the order they are put.

The worker copies a message in, the parent copies it out, and the place is used again. Only the
worker holds the file, so the memory goes when the worker does, however it ends.
"""

import mmap
import pickle
import struct
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._platform import lasting_handle, map_growing, memory_file, single_use_handle, write_at
from .._timing import TRANSFER, stage

_RECEIVED = struct.Struct("Q")  # At the file's start: the number of the last message copied out.


class _Message(NamedTuple):
    number: int
    start: int
    stop: int


class Outbox:
    def __init__(self) -> None:
        self._file = memory_file()
        self._memory = map_growing(self._file.fileno(), mmap.PAGESIZE)
        self._handle = lasting_handle(self._file.fileno())
        self._waiting: deque[_Message] = deque()
        self._sent = 0

    def put(self, pieces: Sequence[memoryview]) -> tuple[Any, ...]:
        """Stores a pickle, given as runs of bytes. Returns the arguments for `receive`."""
        size = sum(map(len, pieces))
        at = start = self._free_place(size)
        if start + size > len(self._memory):
            # Pages cost nothing until they are written.
            self._memory = map_growing(self._file.fileno(), 2 * (start + size))
        for piece in pieces:
            self._memory[at : at + len(piece)] = piece
            at += len(piece)
        handle = self._handle or single_use_handle(self._file.fileno())
        self._sent += 1
        self._waiting.append(_Message(self._sent, start, at))
        return handle, self._sent, start

    def _free_place(self, size: int) -> int:
        (received,) = _RECEIVED.unpack_from(self._memory)
        while self._waiting and self._waiting[0].number <= received:
            self._waiting.popleft()
        start = mmap.PAGESIZE
        for message in sorted(self._waiting, key=lambda message: message.start):
            if start + size <= message.start:
                break
            start = message.stop
        return start


def receive(handle: Any, number: int, start: int) -> Any:
    try:
        descriptor = handle.detach()
    except OSError as error:
        raise RuntimeError(
            f"A DataLoader worker's batch is out of reach ({error}). The worker may have been "
            "killed, for instance for lack of memory."
        ) from None
    with stage(TRANSFER), open(descriptor, "rb") as file:
        file.seek(start)
        try:
            return pickle.load(file)
        finally:
            write_at(descriptor, _RECEIVED.pack(number), 0)
