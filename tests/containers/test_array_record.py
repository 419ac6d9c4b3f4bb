"""ArrayRecord files as Google's package writes them, and as nobody should."""

import os
import pickle
import random
import sys
import warnings

import numpy as np
import pytest
import torch
import zstandard
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.riegeli import BLOCK, chunk, chunk_of, file_of, footer_of, simple, write_array_record
from tests.support import everything, example, flip, ids, noise, plain, varint, write

SIZES = [0, 1, 127, 128, 70_000, *random.Random(0).choices(range(3000), k=115), 0]
RECORDS = [noise(size, seed) for seed, size in enumerate(SIZES)]
ID = {"id": tr.Feature("int64")}


def numbered(folder, options="group_size:1", files=3, each=100):
    for file in range(files):
        records = [example(id=n, text=b"x" * n) for n in range(file * each, (file + 1) * each)]
        write_array_record(folder / f"train.array_record-{file}", records, options)
    return folder


def forged(tmp_path, *arguments, **options):
    (tmp_path / "data").write_bytes(file_of(*arguments))
    return tr.ArrayRecordDataset(tmp_path / "data", **options)


@pytest.mark.parametrize("group", [1, 2, 7, 65536])
@pytest.mark.parametrize("codec", ["uncompressed", "zstd", "brotli", "snappy"])
def test_every_codec_and_group_size_gives_what_was_written(tmp_path, codec, group):
    path = write_array_record(tmp_path / "data", RECORDS, f"group_size:{group},{codec}")
    dataset, order = tr.ArrayRecordDataset(path), random.Random(0).choices(range(121), k=300)
    assert dataset.read_batch(order) == [RECORDS[number] for number in order]
    assert [dataset[number] for number in range(len(dataset))] == RECORDS
    assert dataset.read_batch([]) == []


@pytest.mark.parametrize("options", ["group_size:1", "group_size:3,snappy"])
def test_both_kernels_read_across_a_block_header(tmp_path, options, kernels):
    records = [np.random.default_rng(seed).bytes(9000) for seed in range(8)]
    path = write_array_record(tmp_path / "data", records, options)
    assert everything(tr.ArrayRecordDataset(path)) == records


def test_a_block_boundary_may_fall_anywhere_in_a_chunk(tmp_path):
    records = {size: [bytes(size), b"second", b"third"] for size in range(65_370, 65_430)}
    options = "group_size:1,uncompressed"
    paths = [write_array_record(tmp_path / str(size), records[size], options) for size in records]
    dataset = tr.ArrayRecordDataset(paths)
    assert BLOCK in {dataset.locate(number).offset for number in range(len(dataset))}
    assert everything(dataset) == [record for three in records.values() for record in three]


def test_files_of_all_kinds_make_one_dataset_and_leave_no_index(tmp_path, cache):
    kinds = ["", "group_size:4,brotli", "uncompressed", "pad_to_block_boundary:true", "zstd:9"]
    parts = [RECORDS[:9], RECORDS[9:30], [], RECORDS[30:33], [b""] * 5]
    for number, (options, records) in enumerate(zip(kinds, parts, strict=True)):
        write_array_record(tmp_path / str(number), records, options)
    write_array_record(tmp_path / "5", [b""] * 1200, "group_size:500")
    dataset = tr.ArrayRecordDataset(tmp_path)
    assert everything(dataset) == RECORDS[:33] + [b""] * 1205
    assert dataset.locate(30) == (str(tmp_path / "3"), 0, 64)
    assert (len(list(tmp_path.iterdir())), list(cache.iterdir())) == (6, [])


def test_features_are_parsed_or_inferred(tmp_path):
    numbered(tmp_path)
    assert plain(tr.ArrayRecordDataset(tmp_path, "auto")[102]) == {"id": 102, "text": b"x" * 102}
    assert tr.infer_features(tmp_path) == {"id": tr.Feature(torch.int64), "text": tr.Feature(bytes)}
    with pytest.raises(tr.FeatureError, match=r"array_record-1: record 2 at byte \d+: .*'absent'"):
        tr.ArrayRecordDataset(tmp_path, {"absent": tr.Feature("int64")})[102]


@pytest.mark.parametrize("shuffle", [False, True, "window"])
@pytest.mark.parametrize("group", [1, 16])
def test_a_stream_delivers_every_record_once(tmp_path, shuffle, group):
    dataset = tr.ArrayRecordDataset(numbered(tmp_path, f"group_size:{group}"), ID)
    found = ids(tr.IterableRecordDataset(dataset, 10, shuffle=shuffle, window_bytes=20_000))
    assert sorted(found) == list(range(300))
    assert (found != sorted(found)) == bool(shuffle)


def test_workers_and_pickled_copies_read_alike(tmp_path):
    dataset = tr.ArrayRecordDataset(numbered(tmp_path, "group_size:8", each=2000, files=1), ID)
    assert dataset[5]["id"] == 5
    assert len(pickle.dumps(dataset)) < 3000
    assert ids(DataLoader(pickle.loads(pickle.dumps(dataset)), 500, num_workers=1)) == [
        *range(2000)
    ]


def test_a_chunk_of_many_records_is_read_once(tmp_path, http):
    write_array_record(tmp_path / "data", RECORDS, "group_size:100")
    dataset = tr.ArrayRecordDataset(f"{http.url}/data")
    assert dataset[0] == RECORDS[0]
    http.requests.clear()
    assert [dataset[number] for number in range(100)] == RECORDS[:100]
    assert http.requests == []


def test_remote_files_are_read_by_range_or_through_a_copy(tmp_path, http):
    write_array_record(tmp_path / "data", RECORDS * 10)
    assert tr.ArrayRecordDataset(f"{http.url}/data")[130] == RECORDS[9]
    assert http.bytes_sent < (tmp_path / "data").stat().st_size / 4
    dataset = tr.ArrayRecordDataset(f"{http.url}/data", cache_dir=tmp_path / "copies")
    http.requests.clear()
    assert (everything(dataset), http.requests) == (RECORDS * 10, [])


@pytest.mark.parametrize("options", ["group_size:1,uncompressed", "group_size:2,zstd"])
def test_no_altered_byte_gives_a_wrong_record(tmp_path, options):
    records = [b"first", b"", b"third" * 9]
    path = write_array_record(tmp_path / "data", records, options)
    noticed = 0
    for position in [*range(0, 520, 2), *range(BLOCK, BLOCK + 120, 2)]:
        flip(path, position)
        try:
            assert everything(tr.ArrayRecordDataset(path)) == records
        except tr.CorruptRecordError as error:
            assert error.path == str(path)
            noticed += 1
        flip(path, position)
    assert noticed > 175


def test_a_damaged_chunk_is_named_or_skipped(tmp_path):
    path = write_array_record(tmp_path / "data", RECORDS, "group_size:10,uncompressed")
    sound = tr.ArrayRecordDataset(path)
    start, end = sound.locate(20).offset, sound.locate(30).offset
    flip(path, start + 100)
    with pytest.raises(tr.CorruptRecordError, match="hash does not match") as caught:
        tr.ArrayRecordDataset(path).read_batch([3, 25])
    assert (caught.value.record, caught.value.offset) == (25, start)
    assert tr.ArrayRecordDataset(path, verify=False)[20] != RECORDS[20]
    with pytest.warns(UserWarning, match=f"bytes {start:,} to {end:,}"):
        dataset = tr.ArrayRecordDataset(path, on_corrupt="skip")
    assert everything(dataset) == RECORDS[:20] + RECORDS[30:]


@pytest.mark.parametrize("size", [64, 1000, BLOCK, 2 * BLOCK, -BLOCK, -1])
def test_a_file_without_its_ending_is_refused_or_skipped(tmp_path, size):
    path = write_array_record(tmp_path / "data", RECORDS)
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(tr.CorruptRecordError, match=r"truncated.*not closed.*Plain Riegeli"):
        tr.ArrayRecordDataset(path)
    with pytest.warns(UserWarning, match="no sound record at all"):
        assert len(tr.ArrayRecordDataset(path, on_corrupt="skip")) == 0


def test_joined_files_do_not_pass_for_the_first(tmp_path):
    path = write_array_record(tmp_path / "data", [b"a", b"b"])
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(tr.CorruptRecordError, match="joined"):
        tr.ArrayRecordDataset(path)


def test_transposed_chunks_are_refused_by_name(tmp_path):
    path = write_array_record(tmp_path / "written", RECORDS[:4], "group_size:2,transpose")
    with pytest.raises(tr.CorruptRecordError, match="transposed"):
        tr.ArrayRecordDataset(path, on_corrupt="skip")
    with pytest.raises(tr.CorruptRecordError, match="transposed"):
        forged(tmp_path, [chunk(b"?", 1, 1, "t")])[0]


def test_each_format_points_to_the_others_dataset(tmp_path):
    with pytest.raises(tr.CorruptRecordError, match="read it with ArrayRecordDataset"):
        tr.TFRecordDataset(write_array_record(tmp_path / "a", [b"a"]))
    with pytest.raises(tr.CorruptRecordError, match="read it with TFRecordDataset"):
        tr.ArrayRecordDataset(write(tmp_path / "b", [b"b"]))


def test_a_chunk_past_the_limit_is_refused_on_opening(tmp_path):
    with pytest.raises(tr.CorruptRecordError, match=r"record 1 .*limit is 2,147,483,647"):
        forged(tmp_path, [chunk_of([b"a"]), chunk(b"z", 1, 2**31)])


@pytest.mark.parametrize(
    "lie",
    [
        chunk(b"z\1\0" + varint(9) + zstandard.compress(bytes(1 << 24)), 1, 9),
        chunk(b"z\1\0" + varint(9) + zstandard.compress(b"short"), 1, 9),
        chunk(b"s\1\0\x09" + varint(2**31 - 1) + b"\0a", 1, 9),
        chunk(b"?\1\0\1a", 1, 1),
        chunk(simple([b"abc"]), 1, 2),
        chunk(simple([b"abc"]), 1, 3, size=2**62),
        chunk(b"\0\x7f", 1, 0),
    ],
    ids=["zstd long", "zstd short", "snappy long", "codec", "decoded size", "size", "section"],
)
def test_a_chunk_that_lies_under_a_sound_hash_is_refused(tmp_path, lie, kernels):
    with pytest.raises(tr.CorruptRecordError, match="record 1 at byte"):
        everything(forged(tmp_path, [chunk_of([b"a"], b"z", zstandard.compress), lie]))


@pytest.mark.parametrize("sizes", [b"\1\1", b"\3", b"\1\1\1", b"\1\x82", varint(-1) + b"\4"])
def test_sizes_that_do_not_fit_their_chunk_are_refused(tmp_path, sizes):
    lie = chunk(b"\0" + varint(len(sizes)) + sizes + b"abc", 2, 3)
    with pytest.raises(tr.CorruptRecordError, match="record 0 at byte 64"):
        everything(forged(tmp_path, [lie, chunk_of([b"a", b"b"])]))


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([(64, 1, 1), (64, 1, 1)], "overlap"),
        ([(64, 1, 2**40)], "overlap"),
        ([(2**40, 1, 1)], "overlap"),
        ([(64, 1, 1), (108, 1, 2)], "unequal"),
        ([(64, 2, 1), (108, 1, 1)], "not the one that the footer lists"),
    ],
)
def test_a_footer_that_lies_under_a_sound_hash_is_refused(tmp_path, entries, words):
    with pytest.raises(tr.CorruptRecordError, match=words):
        everything(forged(tmp_path, [chunk_of([b"a"])] * 2, lambda _: footer_of(entries)))


def test_a_chunk_that_does_not_decode_is_found_in_a_large_batch(tmp_path):
    records = [noise(4000, seed) for seed in range(200)]
    path = write_array_record(tmp_path / "data", records)
    start = tr.ArrayRecordDataset(path).locate(190).offset
    flip(path, path.read_bytes().index(zstandard.FRAME_HEADER, start + 48))
    with pytest.raises(tr.CorruptRecordError, match=r"record 190 .* does not decode"):
        everything(tr.ArrayRecordDataset(path, verify=False))


def test_a_replaced_file_is_noticed(tmp_path):
    dataset = tr.ArrayRecordDataset(write_array_record(tmp_path / "data", [b"a", b"b"]))
    write_array_record(tmp_path / "data", [b"c", b"d"])
    with pytest.raises(tr.StaleIndexError):
        dataset[0]


def test_a_missing_codec_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "zstandard", None)
    with pytest.raises(ImportError, match=r"\[codecs\]"):
        tr.ArrayRecordDataset(write_array_record(tmp_path / "data", [b"a"]), on_corrupt="skip")


def test_random_reads_of_chunks_too_large_to_keep_are_warned_of_once(tmp_path, monkeypatch):
    monkeypatch.setattr("torchrecords._containers.decoded._MOST_BYTES", 0)
    monkeypatch.setattr("torchrecords._containers.decoded._WASTE_WORTH_A_WARNING", 200_000)
    dataset = tr.ArrayRecordDataset(numbered(tmp_path, "group_size:100"), ID)
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        assert [int(dataset[number]["id"]) for number in range(300)] == [*range(300)]
        assert not told
        assert [int(dataset[number]["id"]) for number in [0, 299] * 50] == [0, 299] * 50
    assert ['shuffle="window"' in str(warning.message) for warning in told] == [True]


@pytest.mark.parametrize("features", [None, {"buffer_types"}], ids=["bundled", "the system's"])
def test_any_build_of_zstandard_reads_a_large_window(tmp_path, monkeypatch, features):
    records = [os.urandom(50_000) for _ in range(8)]
    path = write_array_record(tmp_path / "data", records, "group_size:4,zstd:1,window_log:28")
    if features:
        monkeypatch.setattr("zstandard.backend_features", features)
        monkeypatch.delattr("zstandard.BufferWithSegments")
    assert everything(tr.ArrayRecordDataset(path)) == records
