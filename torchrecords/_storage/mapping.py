"""Read-only mappings that hold no descriptor.

Python's `mmap` keeps one open per mapping before 3.13, and a data set may have 20,000 indexes.
"""

import ctypes
import mmap
import os
import weakref

import numpy as np

from .._kernels.arrays import Bytes

_MOST_MAPPINGS = 40_000  # Linux allows a process 65,530 by default.

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


class _Mapping:
    """Arrays made from this keep it alive."""

    def __init__(self, descriptor: int, size: int) -> None:
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        weakref.finalize(self, _libc.munmap, address, size).atexit = False
        self.__array_interface__ = {
            "version": 3,
            "data": (address, True),
            "shape": (size,),
            "typestr": "|u1",
        }
        _mappings.add(self)


_mappings: "weakref.WeakSet[_Mapping]" = weakref.WeakSet()


def map_file(descriptor: int, size: int) -> Bytes:
    """A file's first `size` bytes. Small files are read instead where a mapping would be wasted."""
    if size <= mmap.PAGESIZE or (len(_mappings) >= _MOST_MAPPINGS and size < 1 << 20):
        return np.frombuffer(os.pread(descriptor, size, 0), np.uint8)
    return np.asarray(_Mapping(descriptor, size))
