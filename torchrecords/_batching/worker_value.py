"""A small value, such as an epoch, whose changes reach a process's persistent workers."""

import mmap
import os
import pickle
import weakref
from io import FileIO
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd
from typing import Any, Generic, TypeVar

from torch.utils.data import get_worker_info

from .memory_file import memory_file

_Value = TypeVar("_Value")

_SLOT_BYTES = 4096
_SLOTS = 1024


class _Slots:
    """Shared memory for many values, so that none needs a descriptor of its own."""

    def __init__(self, file: FileIO, writer: int) -> None:
        self.writer, self.used = writer, 0
        self.memory = mmap.mmap(file.fileno(), _SLOTS * _SLOT_BYTES)
        self._file = file
        weakref.finalize(self, file.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherited_slots, (DupFd(self._file.fileno()), self.writer)


def _inherited_slots(descriptor: Any, writer: int) -> _Slots:
    return _Slots(FileIO(descriptor.detach(), "r+"), writer)


_with_room: "weakref.WeakSet[_Slots]" = weakref.WeakSet()
_values: "weakref.WeakValueDictionary[int, WorkerValue[Any]]" = weakref.WeakValueDictionary()


def _new_slot() -> tuple[_Slots, int]:
    """No slot is used twice: a worker may still read one whose value its parent has dropped."""
    slots = next((slots for slots in _with_room if slots.writer == os.getpid()), None)
    if slots is None:
        file = memory_file()
        file.truncate(_SLOTS * _SLOT_BYTES)
        slots = _Slots(file, os.getpid())
        _with_room.add(slots)
    offset = slots.used * _SLOT_BYTES
    slots.used += 1
    if slots.used == _SLOTS:
        _with_room.remove(slots)
    return slots, offset


class WorkerValue(Generic[_Value]):
    """Only a DataLoader's workers follow it, and only from the process that started them.

    A deep copy, a pickle and any other child process, such as a forked rank, get a value of their
    own. What a worker sets stays in that worker, until its parent sets another.
    """

    def __init__(self, value: _Value) -> None:
        self._value = value
        self._changes = 0
        self._slot: tuple[_Slots, int] | None = None  # Taken when a process is about to start.
        _values[id(self)] = self

    def get(self) -> _Value:
        self._follow_parent()
        return self._value

    def get_unrefreshed(self) -> _Value:
        """In a new worker, the value when it was started, however long ago that is."""
        return self._value

    def set(self, value: _Value) -> None:
        self._follow_parent()  # Or an earlier change of the parent's would replace this one.
        self._value = value
        if self._owns_slot():
            self._changes += 1
            self._write()

    def share(self) -> None:
        """Called before this process starts another."""
        if not self._owns_slot() and not get_worker_info():
            self._slot = _new_slot()
            self._write()

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen() is None:
            return {"_value": self._value, "_changes": 0, "_slot": None}
        self.share()
        return self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        _values[id(self)] = self

    def _owns_slot(self) -> bool:
        return self._slot is not None and self._slot[0].writer == os.getpid()

    def _write(self) -> None:
        assert self._slot
        (slots, offset), encoded = self._slot, pickle.dumps((self._changes, self._value))
        slots.memory[offset : offset + _SLOT_BYTES] = encoded.ljust(_SLOT_BYTES, b"\0")

    def _follow_parent(self) -> None:
        if self._slot and get_worker_info():
            slots, offset = self._slot
            changes, value = pickle.loads(slots.memory[offset : offset + _SLOT_BYTES])
            if changes != self._changes:
                self._value, self._changes = value, changes


def _share_all() -> None:
    for reference in _values.valuerefs():
        if value := reference():
            value.share()


os.register_at_fork(before=_share_all)
