"""HighwayHash against the hashes that Google's writer stores."""

import random
import struct

import numpy as np
import pytest

from tests.fuzz.support import exact
from torchrecords import _kernels as native
from torchrecords._kernels import highway

both = pytest.mark.parametrize("kernels", [native, highway])


def hashes(kernels, data, ranges):
    starts, sizes = np.array(ranges, np.int64).T.copy()
    out = np.zeros(len(ranges), np.uint64)
    kernels.hash_ranges(exact(data), starts, sizes, out)
    return out.tolist()


@both
def test_the_empty_input_has_the_hash_in_riegelis_signature(kernels):
    assert hashes(kernels, b"", [(0, 0)]) == [0x72C3B1E9C0139FE1]


@both
def test_chunks_of_every_length_have_the_hashes_that_array_record_stored(kernels, tmp_path):
    module = pytest.importorskip("array_record.python.array_record_module")
    writer = module.ArrayRecordWriter(str(tmp_path / "a"), "group_size:1,uncompressed")
    for size in range(100):
        writer.write(random.Random(size).randbytes(size))
    writer.close()
    data, at, ranges, stored = (tmp_path / "a").read_bytes(), 64, [], []
    for _ in range(100):
        of_header, size, of_data = struct.unpack_from("<3Q", data, at)
        ranges += [(at + 8, 32), (at + 40, size)]
        stored += [of_header, of_data]
        at += 40 + size
    assert hashes(kernels, data, ranges) == stored


def test_the_twins_agree_at_every_length_and_alignment():
    data = random.Random(0).randbytes(200)
    ranges = [(200 - size, size) for size in range(201)]
    assert hashes(native, data, ranges) == hashes(highway, data, ranges)
