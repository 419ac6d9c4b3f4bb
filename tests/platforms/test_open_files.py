"""Files that are in use, which Windows lets nobody replace or delete in the usual way."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import torchrecords as tr
from tests.platforms.formats import ID
from tests.support import example, ids, noise, write
from torchrecords import _platform
from torchrecords._kernels import Mapping


def write_numbers(path, numbers, **options):
    with tr.TFRecordWriter(path, **options) as writer:
        for number in numbers:
            writer.write({"id": number})


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("records_per_shard", [None, 1000])
def test_a_writer_replaces_files_that_a_dataset_has_open(tmp_path, records_per_shard, mmap):
    write_numbers(tmp_path / "data", range(3000), records_per_shard=records_per_shard)
    before = tr.TFRecordDataset(tmp_path, ID, mmap=mmap)
    assert ids([before[0], before[1500], before[-1]]) == [0, 1500, 2999]
    write_numbers(tmp_path / "data", range(5, 2005), records_per_shard=records_per_shard)
    after = tr.TFRecordDataset(tmp_path, ID)
    assert (len(after), ids([after[0], after[-1]])) == (2000, [5, 2004])
    assert ids([before[1], before[-2]]) == [1, 2998]


def test_an_index_is_built_again_while_a_dataset_has_it_mapped(tmp_path):
    path = write(tmp_path / "data", [example(id=number) for number in range(3000)])
    tr.build_index(path)
    dataset = tr.TFRecordDataset(path, ID)
    assert ids([dataset[-1]]) == [2999]
    tr.build_index(path, force=True)
    assert ids([dataset[-2], tr.TFRecordDataset(path, ID)[-3]]) == [2998, 2997]


def test_racing_builders_of_an_index_all_succeed(tmp_path):
    path = write(tmp_path / "data", [example(id=number) for number in range(3000)])

    def build_and_read(_):
        tr.build_index(path, force=True)
        return ids([tr.TFRecordDataset(path, ID)[-1]])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(build_and_read, range(24))) == [[2999]] * 24


def test_the_cache_makes_room_while_its_files_are_read(tmp_path, http):
    for name in "abc":
        write(tmp_path / name, [example(id=n, filler=noise(20_000, n)) for n in range(20)])
    options = {"cache_dir": tmp_path / "cache", "cache_bytes": 600_000}
    datasets = [tr.TFRecordDataset(f"{http.url}/{name}", ID, **options) for name in "abc"]
    for dataset in datasets * 2:
        assert ids(dataset) == list(range(20))
    files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert 300_000 < sum(path.stat().st_size for path in files) < 630_000


@pytest.mark.parametrize("change", ["replace", "remove"])
def test_an_open_and_mapped_file_keeps_its_contents_and_leaves_nothing_behind(tmp_path, change):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_bytes(b"a\r\n\x1a" * 2000)
    new.write_bytes(b"b")
    descriptor = _platform.open_for_reading(str(old))
    mapping = Mapping(descriptor, 8000)
    if change == "remove":
        _platform.remove_file(str(old))
        assert not old.exists()
    _platform.replace_file(str(new), str(old))
    assert _platform.read_at(descriptor, 9, 7996) == bytes(mapping)[-4:] == b"a\r\n\x1a"
    assert old.read_bytes() == b"b"
    os.close(descriptor)
    del mapping
    assert os.listdir(tmp_path) == ["old"]


def test_a_lock_has_one_holder_and_stops_no_reader(tmp_path):
    first, second = (os.open(tmp_path / "file", os.O_RDWR | os.O_CREAT) for _ in range(2))
    _platform.try_lock(first)
    assert _platform.write_at(first, b"\n\x1a", 3) == 2
    with pytest.raises(BlockingIOError):
        _platform.try_lock(second)
    assert _platform.read_at(second, 9, 0) == b"\0\0\0\n\x1a"
    _platform.unlock(first)
    _platform.try_lock(second)
    os.close(first)
    os.close(second)
