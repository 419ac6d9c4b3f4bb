import struct

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import COMPRESS, everything, plain


@pytest.fixture
def dataset(tmp_path):
    def make(data, *arguments, **options):
        (tmp_path / "data").write_bytes(data)
        return tr.FixedLengthRecordDataset(tmp_path / "data", *arguments, **options)

    return make


def test_a_structured_dtype_gives_a_dict_with_exact_bytes_and_native_order(dataset):
    dtype = [("a", "u1"), ("b", ">i4", 2), ("tag", "S3"), ("in", [("f", "<f4"), ("on", "?")])]
    data = b"".join(
        struct.pack(">Bii3s", n, -n, 300, b"x\0\0") + struct.pack("<fB", 1.5, 2 * n)
        for n in range(3)
    )
    records = dataset(data, dtype=dtype)
    assert plain(records[1]) == {
        "a": 1,
        "b": [-1, 300],
        "tag": b"x\0\0",
        "in": {"f": 1.5, "on": True},
    }
    batch = next(iter(DataLoader(records, batch_size=3)))
    assert plain(batch["b"]) == [[0, 300], [-1, 300], [-2, 300]]
    assert (batch["b"].dtype, batch["tag"]) == (torch.int32, [b"x\0\0"] * 3)
    assert plain(records.read_batch([2])["in"]) == {"f": [1.5], "on": [True]}


@pytest.mark.parametrize(
    ("record_bytes", "dtype", "second"),
    [
        (None, ">u2", 0x0203),
        (4, "u1", [4, 5, 6, 7]),
        (None, ("u1", (2, 2)), [[4, 5], [6, 7]]),
        (4, torch.int16, [0x0504, 0x0706]),
        (None, ">m8[s]", 0x08090A0B0C0D0E0F),
        (None, "V2", b"\2\3"),
    ],
)
def test_a_plain_dtype_gives_a_tensor(dataset, record_bytes, dtype, second):
    records = dataset(bytes(range(16)), record_bytes, dtype=dtype)
    assert plain(records[1]) == second
    assert plain(next(iter(DataLoader(records, batch_size=2))))[1] == second


def test_overlapping_samples_do_not_share_memory(dataset):
    batch = dataset(bytes(range(8)), 4, dtype="u1", hop_bytes=2).read_batch([0, 1, 1])
    batch[1].zero_()
    assert batch.tolist() == [[0, 1, 2, 3], [0, 0, 0, 0], [2, 3, 4, 5]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Pass record_bytes"),
        ({"record_bytes": 0}, "at least 1"),
        ({"record_bytes": 2**31}, "the limit is"),
        ({"record_bytes": 4.0}, "must be an integer"),
        ({"record_bytes": 6, "dtype": "i4"}, "no multiple"),
        ({"dtype": object}, "fixed size"),
        ({"dtype": np.longdouble}, "no type for"),
    ],
)
def test_sizes_and_types_that_cannot_work_are_refused(dataset, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        dataset(bytes(48), **options)


def test_a_partial_record_names_its_place_and_the_way_out(dataset):
    with pytest.raises(tr.CorruptRecordError, match=r"record 2 at byte 9: only 1 .*drop_remainder"):
        dataset(bytes(10), 4, header_bytes=1)


@pytest.mark.parametrize("magic", [b"\x78\x9c", b"\x78\x01", b"\x08\x1d"])
@pytest.mark.parametrize("compression_type", ["auto", None])
def test_plain_data_that_starts_with_a_magic_reads_as_plain(tmp_path, magic, compression_type):
    for seed in range(30):
        data = magic + np.random.default_rng(seed).bytes(4000 - len(magic))
        (path := tmp_path / str(seed)).write_bytes(data)
        records = tr.FixedLengthRecordDataset(path, 100, compression_type=compression_type)
        assert b"".join(everything(records)) == data


def test_gzip_that_does_not_inflate_is_read_as_plain_only_on_request(dataset):
    data = b"\x1f\x8b\x08" + bytes(7) + b"\x07" * 10
    with pytest.raises(tr.CorruptRecordError, match="compression_type=None"):
        dataset(data, 4)
    assert b"".join(everything(dataset(data, 4, compression_type=None))) == data


def test_plain_compressed_and_empty_files_mix(tmp_path):
    for number, compress in enumerate(COMPRESS.values()):
        (tmp_path / f"{number}a").write_bytes(compress(b"H" + bytes([number]) * 6 + b"FF"))
        (tmp_path / f"{number}b").write_bytes(compress(b"HFF"))
    records = tr.FixedLengthRecordDataset(tmp_path, 3, header_bytes=1, footer_bytes=2)
    assert records.read_batch([5, 0, 2, 3]) == [b"\2" * 3, b"\0" * 3, b"\1" * 3, b"\1" * 3]
    assert records.locate(3) == (str(tmp_path / "1a"), 1, 4)
