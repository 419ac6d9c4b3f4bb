"""Folders as other programs leave them."""

import bz2
import gzip
import pickle
import warnings
from pathlib import Path

import fsspec
import pytest

import torchrecords as tr
from tests.support import everything, framed, write

SHARDS = {"out/day=1/part-00000.tfrecord": [b"a", b"b"], "out/day=2/part-00000.tfrecord": [b"c"]}
UNFINISHED = [
    "_temporary/0/_temporary/attempt_0001_m_000000_0/day=1/part-00000.tfrecord",
    "__magic_job-1/tasks/attempt_1/__base/part-00000.tfrecord",
    "_tmp.-ext-10000/000000_0",
    "beam-temp-part-5f0c1d2e3a4b11ee8c990242ac120002/0b1c2d3e-4f50.part.tfrecord",
    "1.0.0.incompleteA1B2C3/mnist-train.tfrecord-00000-of-00001",
    "incomplete.A1B2C3_1.0.0/mnist-train.tfrecord-00000-of-00001",
    *(
        f"day=1/part-00000.tfrecord{ending}"
        for ending in [
            "_.gstmp",
            "._COPYING_",
            ".tmp",
            ".part",
            ".3f2a9c1e.partial",
            ".crdownload",
            ".6eF5b5dA",
            "_.gztmp",
            ".TMP",
            ".tmp.4121",
            ".tmp0b1c2d3e4f5011ee8c990242ac120002",
            ".opdownload",
        ]
    ),
    "day=1/part-00000.tfrecord.tempstate1234567890",
]
SIDE_FILES = {
    "schema.pbtxt": b'feature {\n  name: "label"\n}\n',
    "schema.pb": b"\n\x0b\n\x05label\x18\x02\x20\x01",
    "label_map.txt": "cat\ndog\n".encode("utf-16"),
    "NOTES": "Écrit le 3 mai.\n".encode(),
    "train.tfrecord.sha256": b"0123abcd  train.tfrecord\n",
    "make_tfrecords.py": b"import tensorflow\n",
    "readme.html": b"<html>CIFAR</html>",
    "meta.pkl": pickle.dumps({"size": 65}),
    "vocab.txt.gz": gzip.compress(b"a\nb\n"),
    "labels.csv.bz2": bz2.compress(b"a,b\n"),
    "CHANGES": "Written on Windows\r\n".encode("utf-16"),
    "pca.safetensors": b'\x40\0\0\0\0\0\0\0{"mean":{"dtype":"F32"',
    "mean.npy": b"\x93NUMPY\1\0" + bytes(120),
}
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:abc\nsize 99\n"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)


def read(*arguments, kind=tr.TFRecordDataset):
    """The records, and the warnings."""
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        return everything(kind(*arguments)), [str(warning.message) for warning in told]


@pytest.mark.parametrize("leftover", UNFINISHED)
def test_unfinished_output_is_left_out_only_beside_a_finished_twin(leftover):
    for name, records in {"out/day=3/other.tfrecord": [], f"out/{leftover}": [b"a"]}.items():
        write(Path(name), records)
    for pattern in ("out/**", "out/**/*.tfrecord")[: 1 + (".tfrecord." in leftover)]:
        with pytest.raises(FileNotFoundError, match="is unfinished") as caught:
            read(pattern)
        assert leftover in str(caught.value)
    for name, records in {**SHARDS, "out/_SUCCESS": []}.items():
        write(Path(name), records)
    records, (warning,) = read("out/**")
    assert records == [b"a", b"b", b"c"]
    assert f"unfinished output, out/{leftover}" in warning
    assert len(read("out", kind=tr.WholeFileDataset)[0]) == 4
    assert read(f"out/{leftover}") == ([b"a"], [])


def test_a_store_leaves_out_the_same(tmp_path):
    files = {name: framed(*records) for name, records in SHARDS.items()}
    files |= {f"out/{UNFINISHED[0]}": framed(b"a"), "out/notes.txt": b"Notes"}
    files |= {f"out/{name}": framed(b"a") for name in (".spark-staging-1/a", ".a.tfrecord.Xy12Zq")}
    fsspec.filesystem("memory").pipe({f"{tmp_path}/{name}": data for name, data in files.items()})
    records, (warning,) = read(f"memory://{tmp_path}/out/**")
    assert records == [b"a", b"b", b"c"]
    assert "_temporary" in warning and "notes.txt" in warning


@pytest.mark.parametrize("pattern", ["_temporary/0", "_temporary/*/a", "*.tmp"])
def test_a_pattern_may_ask_for_unfinished_output(pattern):
    write(Path("_temporary/0/a"), [b"a"])
    write(Path("a.tmp"), [b"a"])
    assert read(pattern) == ([b"a"], [])


@pytest.mark.parametrize(
    "name", ["_train", "temp/a", "tmp.tfrecord", "a.part-1", "a.20240101", "a.0b1c2d3e", "b.txt"]
)
def test_records_are_read_whatever_else_their_name_resembles(name):
    write(Path("out/0.tfrecord"), [b"0"])
    write(Path("out", name), [b"1"])
    assert read("out/**") == ([b"0", b"1"], [])


def test_a_download_that_has_a_control_file_is_unfinished():
    for name in ("a", "b", "b.aria2"):
        write(Path("out", name), [name.encode()])
    with pytest.raises(FileNotFoundError, match="out/b is unfinished"):
        read("out")


def test_a_partial_side_file_needs_no_twin():
    write(Path("out/a"), [b"a"])
    saved("out/labels.txt.part", b"cat\n")
    assert read("out")[0] == [b"a"]


def test_nothing_but_unfinished_output_is_an_error():
    write(Path("out/a.tfrecord.part"), [b"a"])
    with pytest.raises(FileNotFoundError, match=r"only unfinished output: out/a\.tfrecord\.part"):
        read("out")


@pytest.mark.parametrize("pattern", ["out", "out/*"])
@pytest.mark.parametrize("shard", ["train-00000-of-00001.gz", "train"])
def test_side_files_are_left_out_with_one_warning_that_names_them(pattern, shard):
    write(Path("out", shard), [b"a"], "GZIP")
    for name, data in {**SIDE_FILES, "empty.txt": b""}.items():
        saved(f"out/{name}", data)
    records, (warning,) = read(pattern)
    assert records == [b"a"]
    assert [name for name in SIDE_FILES if f"out/{name}" not in warning] == []
    with pytest.warns(UserWarning, match="no record files"):
        assert [value for _, value in tr.TFRecordReader(pattern)] == [b"a"]
    with pytest.raises(tr.CorruptRecordError, match="looks like text"):
        read([f"out/{shard}", "out/schema.pbtxt"])


@pytest.mark.parametrize("ending", [".count", ".num_records", ":Zone.Identifier"])
def test_text_that_is_named_after_a_shard_is_left_out(ending):
    write(Path("out/train.tfrecord"), [b"a"])
    write(Path("out/valid.tfrecord.gz"), [b"b"], "GZIP")
    saved(f"out/train.tfrecord{ending}", b"1\n")
    records, (warning,) = read("out")
    assert records == [b"a", b"b"]
    assert f"train.tfrecord{ending}" in warning


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("train-1", b"404: Not Found"),
        ("test.tfrecord", b"404: Not Found"),
        ("test", b"<!DOCTYPE html><html>Sign in</html>"),
        ("test", bytes(100)),
        ("test", b"\x07" + framed(b"a")[1:]),
        ("test.pb", b"\x07" + framed(b"a")[1:]),
        ("test", b"\xff\xfe" + framed(b"a")[2:]),
        ("test", LFS_POINTER),
        ("test.pb", LFS_POINTER),
    ],
)
def test_a_damaged_shard_or_an_lfs_pointer_stays_an_error(name, data):
    write(Path("out/train-0"), [b"a"])
    saved(f"out/{name}", data)
    with pytest.raises(tr.CorruptRecordError) as caught:
        read("out")
    assert caught.value.path == f"out/{name}"


def test_fixed_length_folders_leave_out_only_what_both_name_and_content_rule_out():
    files = {"a.bin": b"abcd", "b.txt": b"efg\n", "c": b"ijkl", "d.model": b"\1\2\3\4"}
    for name, data in {
        **files,
        "readme.html": b"<html>\n\n",
        "meta.pkl": pickle.dumps([1, 2]),
    }.items():
        saved(f"out/{name}", data)
    records, (warning,) = read("out", 4, kind=tr.FixedLengthRecordDataset)
    assert records == list(files.values())
    assert "out/meta.pkl, out/readme.html" in warning
