"""Windows. `posix.py` says what each function does."""

import ctypes
import errno
import glob
import mmap
import os
import re
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPDWORD, LPVOID, LPWSTR
from io import FileIO
from typing import Any, NamedTuple

assert sys.platform == "win32"  # Type checkers on other systems stop here.

from msvcrt import get_osfhandle, open_osfhandle  # noqa: E402

ATOMIC_PIPE_BYTES = 4096

_GENERIC_READ, _GENERIC_WRITE, _DELETE = 0x80000000, 0x40000000, 0x10000
_SHARE_READ_WRITE_DELETE, _OPEN_EXISTING = 7, 3
_OPEN_FOLDERS_TOO, _DELETE_ON_CLOSE = 0x02000000, 0x04000000
_LOCK_EXCLUSIVE_OR_FAIL = 3
_ERROR_LOCK_VIOLATION, _ERROR_HANDLE_EOF = 33, 38

_UNLIMITED = "\\\\?\\"  # Lifts the limit of 260 characters from the path that follows it.
_PREFIXED = re.compile(r"[\\/]{2}\?[\\/]((?P<share>UNC[\\/])|(?=[A-Za-z]:))")
_ILLEGAL = re.compile(r'[<>:"/\\|?*\0-\x1f]')
_LONG_PATH = 120  # Characters. What we add to a folder's name must fit in the rest of the 260.
_LONGEST_PATH = 32768
_MOST_AT_ONCE = 1 << 30  # Bytes in one call.
_LOCKED_BYTE = 1 << 62  # Far past the data, as a lock here also stops others from reading.
_WAITS, _WAIT_SECONDS = 40, 0.025  # For a virus scanner, or another short look at a file.


class _Offset(ctypes.Structure):
    """OVERLAPPED, of which a synchronous call uses only the offset."""

    _fields_ = (("internal", LPVOID * 2), ("offset", ctypes.c_uint64), ("event", HANDLE))


class _Memory(ctypes.Structure):
    """MEMORYSTATUSEX."""

    _fields_ = (("size", DWORD), ("load", DWORD), ("amounts", ctypes.c_uint64 * 7))


_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)


def _function(name: str, result: Any, *arguments: Any) -> Any:
    function = _kernel32[name]
    function.restype, function.argtypes = result, arguments
    return function


_AT = ctypes.POINTER(_Offset)
_CreateFile = _function("CreateFileW", HANDLE, LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE)
_CloseHandle = _function("CloseHandle", BOOL, HANDLE)
_ReadFile = _function("ReadFile", BOOL, HANDLE, LPVOID, DWORD, LPDWORD, _AT)
_WriteFile = _function("WriteFile", BOOL, HANDLE, LPVOID, DWORD, LPDWORD, _AT)
_LockFile = _function("LockFileEx", BOOL, HANDLE, DWORD, DWORD, DWORD, DWORD, _AT)
_UnlockFile = _function("UnlockFileEx", BOOL, HANDLE, DWORD, DWORD, DWORD, _AT)
_GetFinalPath = _function("GetFinalPathNameByHandleW", DWORD, HANDLE, LPWSTR, DWORD, DWORD)
_GetMemory = _function("GlobalMemoryStatusEx", BOOL, ctypes.POINTER(_Memory))


def _last_error(path: str | None = None) -> OSError:
    code = ctypes.get_last_error()
    return OSError(None, ctypes.FormatError(code).strip(), path, code)


def absolute_path(path: str, directory: str = "") -> str:
    path = os.path.abspath(_without_prefix(os.path.join(directory, path)))
    return path if len(path) < _LONG_PATH else _with_prefix(path)


def _with_prefix(absolute: str) -> str:
    return _UNLIMITED + ("UNC" + absolute[1:] if absolute.startswith("\\\\") else absolute)


def _without_prefix(path: str) -> str:
    """A path such as that of a volume with no drive letter has no other form, and keeps it."""
    found = _PREFIXED.match(path)
    return (r"\\" if found["share"] else "") + path[found.end() :] if found else path


def with_forward_slashes(path: str) -> str:
    return _without_prefix(path).replace("\\", "/")


def real_path(path: str) -> str:
    path = absolute_path(path)
    with suppress(OSError):  # Not every file system's driver can say where a file is.
        return absolute_path(os.path.realpath(path))
    return path


def legal_name(name: str) -> str:
    return _ILLEGAL.sub("_", name)


def glob_paths(pattern: str) -> list[str]:
    """`glob` passes over what it cannot open, so the search starts from an unlimited path."""
    plain = _without_prefix(pattern)
    start, rest = os.path.split(plain)
    while glob.has_magic(os.path.splitdrive(start)[1]):
        start, name = os.path.split(start)
        rest = os.path.join(name, rest)
    root = os.path.abspath(start)
    root = root if root.startswith(_UNLIMITED) else _with_prefix(root)
    if not rest:
        return [plain] if os.path.isdir(root) else []
    return [os.path.join(start, path) for path in glob.glob(rest, root_dir=root, recursive=True)]


def _open_handle(path: str, access: int, flags: int = 0) -> int:
    """Unlike `open`, it lets others rename and delete the file meanwhile."""
    shared = _SHARE_READ_WRITE_DELETE
    handle: int = _CreateFile(absolute_path(path), access, shared, None, _OPEN_EXISTING, flags, 0)
    if handle == HANDLE(-1).value:
        raise _last_error(path)
    return handle


def _open(path: str, access: int, flags: int = 0) -> int:
    handle = _open_handle(path, access, flags)
    try:
        return open_osfhandle(handle, os.O_NOINHERIT)
    except OSError:
        _CloseHandle(handle)
        raise


def _path_of(descriptor: int) -> str:
    path = ctypes.create_unicode_buffer(_LONGEST_PATH)
    if not _GetFinalPath(get_osfhandle(descriptor), path, len(path), 0):
        raise _last_error()
    return path.value


def open_for_reading(path: str) -> int:
    return _open(path, _GENERIC_READ, _OPEN_FOLDERS_TOO)


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    buffer = memoryview(bytearray(size))
    return buffer[: read_into(descriptor, buffer, offset)].tobytes()


def read_into(descriptor: int, buffer: memoryview, offset: int) -> int:
    size, count = min(buffer.nbytes, _MOST_AT_ONCE), DWORD()
    into = (ctypes.c_char * size).from_buffer(buffer)
    was_read = _ReadFile(get_osfhandle(descriptor), into, size, count, _Offset(offset=offset))
    if not was_read and ctypes.get_last_error() != _ERROR_HANDLE_EOF:
        raise _last_error()
    return count.value


def write_at(descriptor: int, data: bytes, offset: int) -> int:
    size, count = min(len(data), _MOST_AT_ONCE), DWORD()
    if not _WriteFile(get_osfhandle(descriptor), data, size, count, _Offset(offset=offset)):
        raise _last_error()
    return count.value


def replace_file(source: str, target: str) -> None:
    source, target = absolute_path(source), absolute_path(target)
    displaced: list[str] = []
    for attempts_left in reversed(range(_WAITS)):
        try:
            os.replace(source, target)
            break
        except PermissionError:
            if os.path.isdir(target) or not attempts_left:
                if displaced and not os.path.exists(target):
                    os.rename(displaced.pop(), target)
                raise
        # Windows renames nothing onto an open file, but the open file itself can be renamed.
        try:
            displaced.append(_set_aside(target))
        except FileNotFoundError:  # Another process is replacing it too, or `source` is in use.
            time.sleep(_WAIT_SECONDS)
    for path in displaced:
        _delete_when_closed(path)


def remove_file(path: str) -> None:
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    # A file that is deleted while open may keep its name until it is closed.
    _delete_when_closed(_set_aside(absolute_path(path)))


def _set_aside(path: str) -> str:
    """Gives a file a hidden name, and returns that."""
    aside = absolute_path(f".torchrecords-{uuid.uuid4().hex}.tmp", os.path.dirname(path))
    for _ in range(_WAITS):
        with suppress(PermissionError):
            os.rename(path, aside)
            return aside
        time.sleep(_WAIT_SECONDS)
    problem = "The file is open in a program, or protected. Close it there, or use another name"
    raise PermissionError(errno.EACCES, problem, path)


def _delete_when_closed(path: str) -> None:
    """Unlike `os.unlink`, this also works on a file that is mapped."""
    with suppress(OSError):
        _CloseHandle(_open_handle(path, _DELETE, _DELETE_ON_CLOSE))


def set_mode(descriptor: int, mode: int) -> None:
    """A file has no permission bits here: it takes its access list from its folder."""


def set_group(descriptor: int, group: int) -> None:
    """A file's group grants nothing here."""


def has_access_list(path: str) -> bool:
    return False  # Its lists do not show in the mode.


def try_lock(descriptor: int) -> None:
    place = _Offset(offset=_LOCKED_BYTE)
    if not _LockFile(get_osfhandle(descriptor), _LOCK_EXCLUSIVE_OR_FAIL, 0, 1, 0, place):
        if ctypes.get_last_error() == _ERROR_LOCK_VIOLATION:
            raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
        raise _last_error()


def unlock(descriptor: int) -> None:
    if not _UnlockFile(get_osfhandle(descriptor), 0, 1, 0, _Offset(offset=_LOCKED_BYTE)):
        raise _last_error()


def descriptor_limit() -> int:
    return 8192  # The C runtime's, which cannot be changed.


def physical_memory() -> int:
    memory = _Memory(size=ctypes.sizeof(_Memory))
    if not _GetMemory(memory):
        raise _last_error()
    return int(memory.amounts[0])


def usable_cores() -> int:
    return os.cpu_count() or 1


def cpu_quota() -> float | None:
    return None


def container_cores() -> int | None:
    return None


def at_fork(**hooks: Callable[[], object]) -> None:
    """No process forks here."""


def memory_file() -> FileIO:
    # Windows keeps a short-lived file in memory while there is room, and deletes a temporary one
    # with its last handle.
    path = absolute_path(f"torchrecords-{uuid.uuid4().hex}", tempfile.gettempdir())
    flags = os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_TEMPORARY | os.O_SHORT_LIVED
    return FileIO(os.open(path, flags), "r+")


def map_growing(descriptor: int, size: int) -> mmap.mmap:
    return mmap.mmap(descriptor, size)


class _FileByName(NamedTuple):
    """A duplicated handle would share its position with the sender's."""

    path: str

    def detach(self) -> int:
        return _open(self.path, _GENERIC_READ | _GENERIC_WRITE)


def single_use_handle(descriptor: int) -> _FileByName:
    return _FileByName(_path_of(descriptor))


def lasting_handle(descriptor: int) -> _FileByName | None:
    return single_use_handle(descriptor)
