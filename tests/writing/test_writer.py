import errno
import gc
import gzip
import os
import re
import zlib

import numpy as np
import pytest
import torch

import torchrecords as tr
from tests.support import everything, example, framed, noise

INFLATE = {None: bytes, "gzip": gzip.decompress, "ZLIB": zlib.decompress}
WIDE = [0, 1, 127, 128, 2**35, -1, 2**63 - 1, -(2**63)] * 3


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("compression", INFLATE)
@pytest.mark.parametrize("sizes", [[], [0, 5, 300_000, 1_200_000, 1, 400_000]])
def test_a_file_is_framed_compressed_and_indexed(tmp_path, scans, compression, sizes, kernels):
    payloads = [noise(size, size) for size in sizes]
    with tr.TFRecordWriter(tmp_path / "new" / "data", compression_type=compression) as writer:
        for payload in payloads:
            writer.write(memoryview(payload))
        assert not (tmp_path / "new" / "data").exists()
    assert INFLATE[compression]((tmp_path / "new" / "data").read_bytes()) == framed(*payloads)
    dataset = tr.TFRecordDataset(tmp_path / "new")
    assert [dataset[-1 - n] for n in range(len(dataset))] == payloads[::-1]
    assert (scans, len(contents(tmp_path))) == ([], 2)


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (7, 7),
        (True, 1),
        (WIDE, WIDE),
        (np.zeros(20, np.uint8), [0] * 20),
        (np.arange(6, dtype=">i2").reshape(2, 3).T, [0, 3, 1, 4, 2, 5]),
        (torch.tensor([[1.5], [2.0]], dtype=torch.bfloat16, requires_grad=True), [1.5, 2.0]),
        ([torch.tensor(1), torch.tensor(2)], [1, 2]),
        ([1, 2.5], [1.0, 2.5]),
        (np.float64("inf"), float("inf")),
        ("é", "é".encode()),
        ([b"a\0", "b", bytearray(b"c")], [b"a\0", b"b", b"c"]),
        ([bytearray(b"ab"), memoryview(b"cd")], [b"ab", b"cd"]),
        (np.array(["a", "bc"]), [b"a", b"bc"]),
        ([], None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_become_features_and_steps(tmp_path, value, stored):
    with tr.TFRecordWriter(tmp_path / "data") as writer:
        writer.write({"x": value, "left out": None})
        writer.write({}, sequence_features={"s": [value, value]})
    assert everything(tr.TFRecordDataset(tmp_path)) == [
        example(x=stored),
        example({"s": [stored] * 2}),
    ]


@pytest.mark.parametrize(
    "value",
    [2**63, [-1, 2**63], np.uint64(2**63), 1e39, 1j, [1, "a"], {"a": 1}, [[1], [2, 3]], [None]],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_would_be_changed_is_refused_and_the_writer_goes_on(tmp_path, value):
    with tr.TFRecordWriter(tmp_path / "data") as writer:
        with pytest.raises((TypeError, ValueError), match="'x' cannot be written"):
            writer.write({"x": value})
        writer.write(b"fine")
    assert (tmp_path / "data").read_bytes() == framed(b"fine")


def write_shards(path, count):
    with tr.TFRecordWriter(path, records_per_shard=2) as writer:
        for number in range(count):
            writer.write(b"%d" % number)


@pytest.mark.parametrize(("count", "lengths"), [(0, [0]), (4, [2, 2]), (5, [2, 2, 1])])
def test_shards_are_named_as_a_set(tmp_path, count, lengths):
    write_shards(tmp_path / "train", count)
    names = [f"train-0000{n}-of-0000{len(lengths)}" for n in range(len(lengths))]
    assert [len(tr.TFRecordDataset(tmp_path / name)) for name in names] == lengths
    assert everything(tr.TFRecordDataset(tmp_path)) == [b"%d" % n for n in range(count)]


def test_a_set_replaces_the_earlier_one_and_its_sidecars_but_no_other_file(tmp_path):
    for name in ("tr[a]in", "tr[a]in-more", "tr[a]in.gz"):
        write_shards(tmp_path / name, 5)
    (tmp_path / "tr[a]in-00000-of-00003.notes").write_text("mine")
    others = {
        path for path in contents(tmp_path) if not re.search(r"in-0.*\d(.index)?$", path.name)
    }
    (tmp_path / ".torchrecords" / f"tr[a]in-00001-of-00003.{'0' * 16}.column").write_text("old")
    write_shards(tmp_path / "tr[a]in", 3)
    new = [f"tr[a]in-0000{number}-of-00002" for number in range(2)]
    assert len(others) == 13 and others < set(contents(tmp_path))
    assert {path.name for path in set(contents(tmp_path)) - others} == {
        *new,
        *(f"{name}.index" for name in new),
    }


@pytest.mark.parametrize("failing", range(3))
def test_a_failure_to_rename_loses_no_record_and_leaves_no_mixed_set(
    tmp_path, monkeypatch, failing
):
    write_shards(tmp_path / "train", 6)
    writer, replace = tr.TFRecordWriter(tmp_path / "train", records_per_shard=1), os.replace

    def fail_for_one_shard(source, target):
        if target.endswith(f"{failing}-of-00003"):
            raise OSError(errno.EIO, "Input/output error")
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="kept"), writer:
        patch.setattr(os, "replace", fail_for_one_shard)
        for payload in (b"a", b"b", b"c"):
            writer.write(payload)
    with pytest.raises(FileNotFoundError, match="missing"):
        tr.TFRecordDataset(tmp_path)
    writer.close()
    assert everything(tr.TFRecordDataset(tmp_path)) == [b"a", b"b", b"c"]
    assert len(contents(tmp_path)) == 6


@pytest.mark.parametrize(
    ("name", "asked", "inflate"),
    [
        ("data.gz", None, gzip.decompress),
        ("data.GZ", None, gzip.decompress),
        ("data.zz", None, zlib.decompress),
        ("data.gz", "", bytes),
    ],
)
def test_a_name_chooses_the_compression_unless_one_is_given(tmp_path, name, asked, inflate):
    with tr.TFRecordWriter(tmp_path / name, compression_type=asked) as writer:
        writer.write(b"a")
    assert inflate((tmp_path / name).read_bytes()) == framed(b"a")


@pytest.mark.parametrize("options", [{}, {"records_per_shard": 1}])
def test_an_exception_or_a_forgotten_close_leaves_earlier_files_alone(tmp_path, options):
    def start(payload):
        writer = tr.TFRecordWriter(tmp_path / "data", **options)
        writer.write(payload)
        writer.write(payload)
        return writer

    start(b"old").close()
    before = contents(tmp_path)
    with pytest.raises(KeyError), start(b"new") as writer:
        raise KeyError
    with pytest.raises(ValueError, match="closed"):
        writer.write(b"")
    with pytest.warns(UserWarning, match="never closed"):
        start(b"new")
        gc.collect()
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("path", "options", "error"),
    [
        (".", {}, IsADirectoryError),
        ("data", {"compression_type": "auto"}, ValueError),
        ("data.zst", {}, ValueError),
    ],
)
def test_a_target_that_cannot_work_is_refused_at_once(tmp_path, monkeypatch, path, options, error):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error):
        tr.TFRecordWriter(path, **options)
