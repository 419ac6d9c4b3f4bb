"""Linux and macOS. The docstrings here hold for `windows.py` too."""

import fcntl
import glob
import mmap
import os
import resource
import select
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from multiprocessing.reduction import DupFd
from pathlib import Path
from typing import NamedTuple, Protocol

ATOMIC_PIPE_BYTES = select.PIPE_BUF  # A write of no more than this arrives whole or not at all.


def absolute_path(path: str, directory: str = "") -> str:
    """A form of `path` that opens from anywhere. Extend it only with `os.path.join`."""
    return path if path.startswith("/") else os.path.join(directory or os.getcwd(), path)


def with_forward_slashes(path: str) -> str:
    """A local path with `/` between its parts, for matching it and for storing it."""
    return path


def real_path(path: str) -> str:
    """`absolute_path`, with every link resolved."""
    return os.path.realpath(path)


def legal_name(name: str) -> str:
    """The name of a file in a store, with `_` for each character that a local name cannot have."""
    return name


def glob_paths(pattern: str) -> list[str]:
    """As `glob.glob` with `recursive=True`, however long the paths are."""
    return glob.glob(pattern, recursive=True)


def open_for_reading(path: str) -> int:
    """A descriptor that does not stop the file from being replaced or removed."""
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A pipe would otherwise wait for a writer.


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Up to `size` bytes. Threads may share the descriptor, whose position is then undefined."""
    return os.pread(descriptor, size, offset)


def read_into(descriptor: int, buffer: memoryview, offset: int) -> int:
    """Reads at an offset into `buffer`. Returns how many bytes came: 0 at the file's end."""
    return os.preadv(descriptor, [buffer], offset)


def write_at(descriptor: int, data: bytes, offset: int) -> int:
    """Returns how many bytes were written."""
    return os.pwrite(descriptor, data, offset)


def replace_file(source: str, target: str) -> None:
    """Renames a closed file. Whoever has `target` open or mapped keeps its old contents."""
    os.replace(source, target)


def remove_file(path: str) -> None:
    """Frees a name. Whoever has the file open or mapped keeps its contents."""
    os.unlink(path)


def set_mode(descriptor: int, mode: int) -> None:
    """Sets the permission bits, where the system has them."""
    os.fchmod(descriptor, mode)


def set_group(descriptor: int, group: int) -> None:
    """Raises PermissionError if this user is not in the group."""
    os.fchown(descriptor, -1, group)


def has_access_list(path: str) -> bool:
    """Whether a file has a POSIX ACL, with which its group's bits only limit the entries."""
    with suppress(OSError, AttributeError):  # Only Linux has the call.
        return "system.posix_acl_access" in os.listxattr(path)
    return False


def try_lock(descriptor: int) -> None:
    """Takes a file's lock, or raises BlockingIOError. The lock ends when its holder does."""
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def unlock(descriptor: int) -> None:
    """Closing the descriptor is not enough if a fork has copied it."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def descriptor_limit() -> int:
    """How many files this process may have open."""
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if allowed < 0 else allowed


def physical_memory() -> int:
    """The machine's memory in bytes."""
    return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE


def usable_cores() -> int:
    """How many cores this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def cpu_quota() -> float | None:
    """How many cores' worth of time this process's container or job may use, if that is limited."""
    limits = [text.split() for text in _cgroup_settings("", "cpu.max")]
    quotas = _cgroup_settings("cpu", "cpu.cfs_quota_us")
    periods = _cgroup_settings("cpu", "cpu.cfs_period_us")
    limits += [[quota, period] for quota, period in zip(quotas, periods, strict=False)]
    shares = [int(quota) / int(period) for quota, period in limits if quota.isdigit()]
    return min(shares, default=None)


def container_cores() -> int | None:
    """How many cores this process's container or job was given, for all its processes."""
    lists = _cgroup_settings("", "cpuset.cpus.effective")
    lists += _cgroup_settings("cpuset", "cpuset.cpus")
    runs = [run.split("-") for run in lists[0].split(",")] if lists else []
    return sum(int(run[-1]) - int(run[0]) + 1 for run in runs) or None


def _cgroup_settings(controller: str, name: str) -> list[str]:
    """A setting of this process's cgroup and of each above it. Version 2 has the controller ""."""
    own, values = "", []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = path.lstrip("/")
    for folder in (Path(own), *Path(own).parents):
        with suppress(OSError):
            values.append(Path("/sys/fs/cgroup", controller, folder, name).read_text().strip())
    return [value for value in values if value]


def at_fork(**hooks: Callable[[], object]) -> None:
    """Takes the arguments of `os.register_at_fork`."""
    os.register_at_fork(**hooks)


def memory_file() -> FileIO:
    """An empty file for processes to share, which no kill can leave behind."""
    if hasattr(os, "memfd_create"):  # It takes nothing from /dev/shm, which containers keep small.
        return FileIO(os.memfd_create("torchrecords"), "r+")
    return tempfile.TemporaryFile(buffering=0)


def map_growing(descriptor: int, size: int) -> mmap.mmap:
    """Maps `size` bytes of a file for reading and writing, and lengthens it if it is shorter."""
    if os.fstat(descriptor).st_size < size:
        os.ftruncate(descriptor, size)
    return mmap.mmap(descriptor, size)


class FileHandle(Protocol):
    """Stands for a memory file in a pickle, for as long as its sender lives and keeps it open."""

    def detach(self) -> int:
        """A new descriptor of the file, for the caller to close."""


def single_use_handle(descriptor: int) -> FileHandle:
    """For any process to detach once, such as a child that is being spawned."""
    return DupFd(descriptor)


def lasting_handle(descriptor: int) -> FileHandle | None:
    """For this process's parent to detach any number of times, if the system allows it.

    It spares the handshake of a single-use handle, over a socket that a kill leaves in /tmp.
    """
    handle = _FileInProc(f"/proc/{os.getpid()}/fd/{descriptor}", _identity(descriptor))
    try:
        os.close(handle.detach())
        os.readlink(f"/proc/{os.getppid()}/cwd")  # Takes the right that the parent will need.
    except OSError:
        return None
    return handle


class _FileInProc(NamedTuple):
    path: str
    identity: tuple[int, int]

    def detach(self) -> int:
        descriptor = os.open(self.path, os.O_RDWR)
        if _identity(descriptor) != self.identity:
            os.close(descriptor)
            raise ProcessLookupError(f"{self.path} is another process's file")
        return descriptor


def _identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino
