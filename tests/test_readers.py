import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import example, flip, write

PAYLOADS = [b"%04d" % n for n in range(3000)]


@pytest.fixture
def files(tmp_path):
    yield [
        write(tmp_path / "a", PAYLOADS[:2]),
        write(tmp_path / "b", []),
        write(tmp_path / "c", PAYLOADS[2:], "GZIP"),
    ]
    tr.reset_container()
    tr.reset_container("other")


def counters(reader):
    return reader.num_records_produced(), reader.num_work_units_completed()


def test_reading_counting_and_resetting(files):
    with tr.TFRecordReader(files) as reader:
        assert (reader.read(), counters(reader)) == ((f"{files[0]}:0", b"0000"), (1, 0))
        assert reader.read_up_to(2) == ([f"{files[0]}:20", f"{files[2]}:0"], PAYLOADS[1:3])
        assert counters(reader) == (3, 2)
        assert list(reader)[-1] == (f"{files[2]}:{2997 * 20}", b"2999")
        with pytest.raises(EOFError):
            reader.read()
        assert (reader.read_up_to(5), counters(reader)) == (([], []), (3000, 3))
        reader.reset()
        assert (counters(reader), reader.read()[1]) == ((0, 0), b"0000")


def test_readers_with_one_name_share_out_every_record_once(files):
    readers = [tr.TFRecordReader(files, shared_name="name") for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        shares = list(pool.map(list, readers))
    assert sorted(value for share in shares for _, value in share) == PAYLOADS
    assert counters(readers[0]) == (3000, 3)


def test_containers_keep_names_apart_until_they_are_reset(files):
    def next_value(**names):
        return tr.TFRecordReader(files, **names).read()[1]

    shared, other = {"shared_name": "name"}, {"shared_name": "name", "container": "other"}
    assert [next_value(**names) for names in (shared, shared, other, {}, {})] == [
        b"0000",
        b"0001",
        *[b"0000"] * 3,
    ]
    tr.reset_container()
    assert (next_value(**shared), next_value(**other)) == (b"0000", b"0001")


def test_one_name_for_other_files_or_options_is_an_error(files):
    tr.TFRecordReader(files[0], shared_name="name")
    for make in (
        lambda: tr.TFRecordReader(files, shared_name="name"),
        lambda: tr.TFRecordReader(files[0], compression_type=None, shared_name="name"),
        lambda: tr.FixedLengthRecordReader(files[0], 20, shared_name="name"),
    ):
        with pytest.raises(ValueError, match="other files or options"):
            make()


def test_another_process_is_pointed_to_the_stream(files):
    reader = tr.TFRecordReader(files)
    with pytest.raises(RuntimeError, match="IterableRecordDataset"):
        pickle.dumps(reader)
    with pytest.raises(RuntimeError, match="IterableRecordDataset"):
        list(DataLoader([0], collate_fn=lambda _: reader.read(), num_workers=1))


@pytest.mark.slow
@pytest.mark.parametrize("taken", [0, 1, 2, 1500, 3000, 3001])
@pytest.mark.parametrize(
    "make", [tr.TFRecordReader, lambda files: tr.FixedLengthRecordReader(files, 20, header_bytes=0)]
)
def test_a_state_restores_the_position_and_the_counters(files, make, taken):
    first, second = make(files), make(files)
    first.read_up_to(taken)
    second.restore_state(first.serialize_state())
    assert (counters(second), list(second)) == (counters(first), list(first))


def test_a_state_from_something_else_is_refused(files):
    reader = tr.TFRecordReader(files)
    state = reader.serialize_state()
    for other, given, words in [
        (tr.TFRecordReader(files[::-1]), state, "other files"),
        (tr.FixedLengthRecordReader(files, 20), state, "other files or options"),
        (reader, state.replace(b'"version": 1', b'"version": 2'), "version 2"),
        (reader, b"\xff", "no reader's state"),
    ]:
        with pytest.raises(ValueError, match=words):
            other.restore_state(given)


@pytest.mark.parametrize(
    "change",
    [
        {"file": 10**6},
        {"file": -1},
        {"record": 10**6, "produced": 10**6},
        {"record": 1.5},
        {"record": True},
        {"produced": 0},
        {"produced": "2"},
        {"size": 10**30},
        {"version": 1.0},
    ],
    ids=str,
)
def test_a_state_with_an_impossible_number_is_refused_and_moves_nothing(files, change):
    reader = tr.TFRecordReader(files[2])
    reader.read_up_to(2)
    state = reader.serialize_state()
    with pytest.raises(ValueError, match=r"serialize_state\(\)"):
        reader.restore_state(json.dumps(json.loads(state) | change).encode())
    assert reader.serialize_state() == state


@pytest.mark.parametrize("cut", [0, 3])
def test_records_before_damage_arrive_and_then_the_error_stays(tmp_path, cut):
    flip(path := write(tmp_path / "data", PAYLOADS[:9]), 5 * 20 + 13)
    os.truncate(path, 180 - cut)
    reader = tr.TFRecordReader(path)
    assert reader.read_up_to(100)[1] == PAYLOADS[:5]
    for _ in range(2):
        with pytest.raises(tr.CorruptRecordError, match="record 5 at byte 100"):
            reader.read()


def test_read_file_is_exact_and_shows_in_the_profiler(files, tmp_path):
    with torch.profiler.profile() as profile:
        assert tr.read_file(files[2], "my label") == files[2].read_bytes()
    assert "my label" in [event.name for event in profile.events()]
    with pytest.raises(FileNotFoundError):
        tr.read_file(tmp_path / "*")
    with pytest.raises(IsADirectoryError):
        tr.read_file(tmp_path)


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_a_state_still_fits_a_file_that_has_grown(tmp_path, compression):
    path = write(tmp_path / "log", [b"a", b"b"], compression)
    reader = tr.TFRecordReader(path)
    reader.read()
    state = reader.serialize_state()
    with open(path, "ab") as file:
        file.write(write(tmp_path / "more", [b"c"], compression).read_bytes())
    later = tr.TFRecordReader(path)
    later.restore_state(state)
    assert [value for _, value in later] == [b"b", b"c"]
    write(path, [b"x", b"y", b"z"], compression)
    with pytest.raises(ValueError, match="other files"):
        tr.TFRecordReader(path).restore_state(state)


def test_a_manifest_stands_for_its_files(tmp_path):
    files = [write(tmp_path / name, [example(**{name: 1})]) for name in "ab"]
    tr.build_index(files, manifest=(manifest := tmp_path / "manifest"))
    assert list(tr.TFRecordReader(manifest)) == list(tr.TFRecordReader(files))
    assert list(tr.infer_features(manifest)) == ["a", "b"]
