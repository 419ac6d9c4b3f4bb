"""The disk is asked for many ranges at once, and not for each in its turn."""

import ctypes
import errno
import os
import re
from pathlib import Path

import numpy as np
import pytest

from tests.support import needs_native
from torchrecords._kernels import read_ranges

COUNTERS = Path("/proc/thread-self/io")
IO_URING_SETUP = 425

pytestmark = [needs_native, pytest.mark.skipif(not COUNTERS.exists(), reason="needs Linux")]


def bytes_from_disk():
    return int(re.search(r"read_bytes: (\d+)", COUNTERS.read_text())[1])


@pytest.fixture
def cold(tmp_path):
    """The descriptor of a file that is not in the page cache."""
    with open(tmp_path / "data", "w+b", buffering=0) as file:
        file.write(os.urandom(8 << 20))
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        before = bytes_from_disk()
        os.pread(file.fileno(), 1, (8 << 20) - 1)
        if bytes_from_disk() == before:
            pytest.skip("the temporary folder is not on a disk")
        yield file.fileno()


def fetched_early(descriptor, count, size):
    """The first range lies past the file's end, so none of the others gets its turn."""
    starts, sizes = np.append(1 << 30, np.arange(1, count + 1) * 2 * size), np.full(count + 1, size)
    status, out = os.fstat(descriptor), np.empty(sizes.sum(), np.uint8)
    files = np.array([[descriptor, status.st_size, status.st_mtime_ns]])
    before = bytes_from_disk()
    assert read_ranges(files, 0 * sizes, starts, sizes, sizes.cumsum() - size, out) == (0, 0)
    return bytes_from_disk() - before


def test_the_blocks_of_a_window_are_announced(cold):
    assert fetched_early(cold, 20, 128 << 10) >= 20 * (128 << 10)


def test_many_small_records_go_through_a_ring(cold):
    ctypes.CDLL(None, use_errno=True).syscall(IO_URING_SETUP, 1, None)
    if ctypes.get_errno() != errno.EFAULT:
        pytest.skip("io_uring is missing or forbidden")
    assert fetched_early(cold, 600, 4096) >= 300 * 4096  # The kernel may turn some down.
