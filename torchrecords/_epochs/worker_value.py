"""A value, such as an epoch, whose changes reach a process's persistent workers."""

import itertools
import mmap
import os
import pickle
import struct
import weakref
import zlib
from collections.abc import Mapping
from io import FileIO
from multiprocessing.context import get_spawning_popen
from typing import Any, Generic, NamedTuple, TypeVar

from torch.utils.data import get_worker_info

from .._platform import at_fork, map_growing, memory_file, single_use_handle

_Value = TypeVar("_Value")

_FULL_BOARD = 1 << 20


class _Header(NamedTuple):
    """Where a value's pickle lies on its board."""

    changes: int
    start: int
    size: int
    crc: int


_HEADER = struct.Struct("4Q")


class Change(NamedTuple):
    """A value that its owner has set since it started a process."""

    number: int
    value: Any


Changes = Mapping[int, Change]  # By the key of each value.
NO_CHANGES: Changes = {}


class _Board:
    """Shared memory for many values, so that none needs a descriptor of its own."""

    def __init__(self, file: FileIO, writer: int) -> None:
        self.writer, self.used = writer, 0
        self._file = file
        self._memory = map_growing(file.fileno(), 2 * _FULL_BOARD)
        weakref.finalize(self, file.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherited_board, (single_use_handle(self._file.fileno()), self.writer)

    def reserve(self, size: int) -> int:
        """No place is used twice: a worker may still read a value that its parent has dropped."""
        self.used += size
        return self.used - size

    def read(self, start: int, size: int) -> bytes:
        return self._reaching(start + size)[start : start + size]

    def write(self, start: int, data: bytes) -> None:
        self._reaching(start + len(data))[start : start + len(data)] = data

    def _reaching(self, stop: int) -> mmap.mmap:
        if stop > len(self._memory):
            self._memory = map_growing(self._file.fileno(), 1 << stop.bit_length())
        return self._memory


def _inherited_board(handle: Any, writer: int) -> _Board:
    return _Board(FileIO(handle.detach(), "r+"), writer)


_boards: "weakref.WeakSet[_Board]" = weakref.WeakSet()
_values: "weakref.WeakValueDictionary[int, WorkerValue[Any]]" = weakref.WeakValueDictionary()
_keys = itertools.count(1)


def _board_with_room() -> _Board:
    for board in _boards:
        if board.writer == os.getpid() and board.used < _FULL_BOARD:
            return board
    _boards.add(board := _Board(memory_file(), os.getpid()))
    return board


class WorkerValue(Generic[_Value]):
    """Only a DataLoader's workers follow it, and only from the process that started them.

    A deep copy, a pickle and any other child process, such as a forked rank, get a value of their
    own. What a worker sets stays in that worker, until its parent sets another.
    """

    def __init__(self, value: _Value) -> None:
        self._value = value
        self.key = 0  # Once it is shared, the same here and in workers.
        self._changes = 0
        self._begun_with: Changes | None = None
        self._board: _Board | None = None  # Taken when a process is about to start.
        self._header_at = self._start = self._room = 0
        _values[id(self)] = self

    def get(self) -> _Value:
        self._follow_parent()
        return self._value

    def get_for_iteration(self, changes: Changes = NO_CHANGES) -> _Value:
        """The first iteration of a pass gets the value that the parent had as it began the pass.

        A worker may come to it late, when the parent has set the next. `changes` are those up to
        the pass, which has one such object.
        """
        if changes is self._begun_with or not get_worker_info():
            return self.get()
        self._begun_with = changes
        if (change := changes.get(self.key)) and change.number > self._changes:
            self._changes, self._value = change
        return self._value

    def set(self, value: _Value) -> None:
        self._follow_parent()  # Or an earlier change of the parent's would replace this one.
        self._value = value
        if self._owns_board():
            self._changes += 1
            self._write()

    def latest_change(self) -> Change | None:
        is_changed = self._changes and self._owns_board()
        return Change(self._changes, self._value) if is_changed else None

    def share(self) -> None:
        """Called before this process starts another."""
        if not self._owns_board() and not get_worker_info():
            self._board, self.key = _board_with_room(), next(_keys)
            self._header_at, self._room = self._board.reserve(_HEADER.size), 0
            self._write()

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen() is None:
            return {**vars(self), "_board": None, "key": 0}
        self.share()
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _values[id(self)] = self

    def _owns_board(self) -> bool:
        return self._board is not None and self._board.writer == os.getpid()

    def _write(self) -> None:
        assert self._board
        encoded = pickle.dumps(self._value)
        if len(encoded) > self._room:
            self._room = 2 * len(encoded)
            self._start = self._board.reserve(self._room)
        self._board.write(self._start, encoded)
        header = _Header(self._changes, self._start, len(encoded), zlib.crc32(encoded))
        self._board.write(self._header_at, _HEADER.pack(*header))

    def _follow_parent(self) -> None:
        while self._board and get_worker_info():
            header = _Header(*_HEADER.unpack(self._board.read(self._header_at, _HEADER.size)))
            if header.changes == self._changes:
                return
            encoded = self._board.read(header.start, header.size)
            if zlib.crc32(encoded) == header.crc:  # Otherwise the parent is writing.
                self._value, self._changes = pickle.loads(encoded), header.changes


def live_values() -> list[WorkerValue[Any]]:
    return [value for reference in _values.valuerefs() if (value := reference())]


def _share_all() -> None:
    for value in live_values():
        value.share()


at_fork(before=_share_all)
