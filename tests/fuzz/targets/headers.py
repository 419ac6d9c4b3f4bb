"""Any file's first bytes are named, or taken for a .npy header, with no error but our own."""

import gzip
import io
import math
import warnings

import numpy as np

from tests.fuzz.support import in_memory
from torchrecords._containers.foreign import is_no_shard, is_side_file, looks_like
from torchrecords._containers.npy import npy_header_size, read_npy_header
from torchrecords._errors import CorruptRecordError


def check(data):
    looks_like("data", data)
    is_no_shard("notes.txt", data)
    is_side_file("notes.txt", data)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # NumPy warns of headers from Python 2.
            header = read_npy_header(in_memory(data))
    except CorruptRecordError:
        return
    assert header.size == npy_header_size(data)
    assert header.size + header.dtype.itemsize * math.prod(header.shape) == len(data)


def seeds():
    found = [b"\0\0\x08\x02\0\0\0\x01\0\0\0\x02ab", gzip.compress(b"notes")]
    arrays = np.zeros((2, 3), "<u2"), np.zeros(1, [("a", ">f4", 2), ("b", [("c", "S3")])])
    for array in arrays:
        for major in (1, 2, 3):
            np.lib.format.write_array(out := io.BytesIO(), array, (major, 0))
            found.append(out.getvalue())
    return found
