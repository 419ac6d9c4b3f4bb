import json
import os
import shutil
import struct

import crc32c
import numpy as np
import pytest

import torchrecords as tr
from tests.support import everything, flip, framed, needs_native, noise, source_of, write

PAYLOADS = [noise(size, size) for size in range(40)]


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_a_dataset_indexes_into_the_cache_and_a_second_opening_scans_nothing(
    tmp_path, cache, scans
):
    path = write(tmp_path / "data", PAYLOADS)
    assert everything(tr.TFRecordDataset(path)) == everything(tr.TFRecordDataset(path)) == PAYLOADS
    assert (scans, files_in(tmp_path), len(files_in(cache))) == (["data"], ["data"], 1)


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_an_index_beside_the_data_travels_with_it(tmp_path, scans, compression):
    path = write(tmp_path / "here" / "data", PAYLOADS, compression)
    assert (
        tr.build_index(path)
        == tr.build_index(path)
        == [str(tmp_path / "here/.torchrecords/data.index")]
    )
    shutil.copytree(tmp_path / "here", tmp_path / "there", copy_function=shutil.copyfile)
    assert everything(tr.TFRecordDataset(tmp_path / "there")) == PAYLOADS
    assert scans == ["data"]
    before = (tmp_path / "here/.torchrecords/data.index").read_bytes()
    tr.build_index(tmp_path / "there", force=True, workers=1)
    assert scans == ["data"] * 2
    assert (tmp_path / "there/.torchrecords/data.index").read_bytes() == before


def test_index_dir_keeps_files_of_one_name_apart(tmp_path, cache, scans):
    paths = [
        write(tmp_path / split / "part", [split.encode()] * len(split))
        for split in ("train", "val")
    ]
    tr.TFRecordDataset(paths[0], index_dir=tmp_path / "indexes")
    tr.build_index(paths[1], index_dir=tmp_path / "indexes")
    assert len(tr.TFRecordDataset(paths, index_dir=tmp_path / "indexes")) == 8
    assert (len(scans), len(files_in(tmp_path / "indexes")), files_in(cache)) == (2, 2, [])


def test_a_folder_that_cannot_take_the_index_falls_back_to_the_cache(
    tmp_path, cache, scans, monkeypatch
):
    path = write(tmp_path / "data", PAYLOADS)
    (tmp_path / ".torchrecords").touch()  # Unlike a mode, this stops root too.
    assert (
        os.path.dirname(tr.build_index(path)[0])
        == os.path.dirname(tr.build_index(path)[0])
        == str(cache)
    )
    assert (len(tr.TFRecordDataset(path)), scans) == (40, ["data"])
    with pytest.raises(PermissionError, match="index_dir"):
        tr.build_index(path, index_dir=tmp_path / ".torchrecords")
    monkeypatch.setenv("TORCHRECORDS_CACHE", str(tmp_path / ".torchrecords"))
    with pytest.raises(PermissionError, match="TORCHRECORDS_CACHE"):
        tr.TFRecordDataset(path)


@pytest.mark.parametrize("changed", [[*PAYLOADS, b"more"], PAYLOADS[:-1], PAYLOADS[::-1], []])
def test_a_changed_file_is_indexed_again(tmp_path, changed):
    tr.build_index(write(tmp_path / "data", PAYLOADS))
    assert everything(tr.TFRecordDataset(write(tmp_path / "data", changed))) == changed


@pytest.mark.parametrize("beside", [False, True])
def test_a_change_that_the_fingerprint_misses_gives_no_wrong_record(tmp_path, beside):
    edge, path = bytes(10_000), tmp_path / "data"
    (tr.build_index if beside else tr.TFRecordDataset)(write(path, [edge, b"a", b"bbb", edge]))
    os.utime(write(path, [edge, b"ccc", b"d", edge]), (2**32, 2**32))
    if beside:
        with pytest.raises(tr.StaleIndexError, match=r"record 1 .*index --force"):
            everything(tr.TFRecordDataset(path))
        tr.build_index(path, force=True)
    assert everything(tr.TFRecordDataset(path))[1:3] == [b"ccc", b"d"]


@pytest.mark.parametrize("compression", [None, "GZIP"])
@pytest.mark.slow
def test_an_index_with_any_one_byte_changed_gives_the_right_records(tmp_path, compression):
    path = write(tmp_path / "data", PAYLOADS[:6], compression)
    for position in range(os.path.getsize(tr.build_index(path)[0])):
        flip(tr.build_index(path)[0], position, 1 << position % 8)
        assert everything(tr.TFRecordDataset(path)) == PAYLOADS[:6]


def test_a_large_index_is_mended_by_the_read_that_meets_its_damage(tmp_path, scans):
    path = write(tmp_path / "data", [b"%05d" % n for n in range(40_000)])
    for byte in range(8):
        (index,) = tr.build_index(path)
        flip(index, os.path.getsize(index) - 8 * 101 + byte, 0x80 >> byte % 3)
        assert tr.TFRecordDataset(path).read_batch([39_900, 39_899]) == [b"39900", b"39899"]
        assert tr.TFRecordDataset(path).locate(39_900).offset == 39_900 * 21
    assert len(scans) == 9  # Each build_index, and one repair, which the cache keeps.


@needs_native
def test_a_damaged_checkpoint_is_mended_too(tmp_path):
    payloads = [np.random.default_rng(n).bytes(100_000) for n in range(60)]
    (index,) = tr.build_index(path := write(tmp_path / "data", payloads, "ZLIB"))
    flip(index, os.path.getsize(index) // 2)
    dataset = tr.TFRecordDataset(path)
    assert [dataset[number] for number in reversed(range(60))] == payloads[::-1]
    assert source_of(dataset).shard(0).index.path != index


def test_the_file_is_as_documented(tmp_path):
    data = (tmp_path / tr.build_index(write(tmp_path / "data", PAYLOADS))[0]).read_bytes()
    magic, version, size, crc = struct.unpack_from("<8sIII", data)
    assert (magic, version, crc) == (b"\x89TRINDEX", 1, crc32c.crc32c(data[20 : 20 + size]))
    header, body = json.loads(data[20 : 20 + size]), data[(20 + size + 7) // 8 * 8 :]
    assert (header["requires"], header["sections"]) == (
        ["offsets"],
        {"offsets": [0, 328, crc32c.crc32c(body)]},
    )
    assert list(struct.unpack("<41q", body)) == [len(framed(*PAYLOADS[:n])) for n in range(41)]


@pytest.mark.parametrize(
    "change", [{"version": 2}, {"size": 2**31}, {"text": b"[" * 60_000}, {"text": "requires"}]
)
def test_an_index_that_this_release_cannot_read_is_built_again(tmp_path, scans, change):
    index = tmp_path / tr.build_index(path := write(tmp_path / "data", PAYLOADS))[0]
    data = index.read_bytes()
    old = data[20 : 20 + struct.unpack_from("<I", data, 12)[0]]
    text = change.get("text", old)
    text = old.replace(b'"offsets"', b'"futures"') if text == "requires" else text
    preamble = struct.pack(
        "<III", change.get("version", 1), change.get("size", len(text)), crc32c.crc32c(text)
    )
    index.write_bytes(data[:8] + preamble + text + data[20 + len(old) :])
    assert (everything(tr.TFRecordDataset(path)), len(scans)) == (PAYLOADS, 2)


def test_the_progress_bar_shows_while_scanning_only(tmp_path, capsys):
    path = write(tmp_path / "data", PAYLOADS)
    tr.build_index(path, progress=True)
    assert "Indexing 100%" in capsys.readouterr().err
    tr.build_index(path, progress=True)
    tr.build_index(path, force=True)
    assert capsys.readouterr().err == ""


def test_a_rank_starts_with_its_own_share_of_the_files(tmp_path, scans, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    tr.build_index([write(tmp_path / name, [b""]) for name in "abcdef"], workers=1)
    assert scans == list("bdfeca")
