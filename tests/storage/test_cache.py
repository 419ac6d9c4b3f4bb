"""`cache_dir`, with and without `cache_bytes`."""

import bz2
import gzip
import multiprocessing
import os
import pickle
import shutil
import time

import pytest

import torchrecords as tr
from tests.support import everything, flip, framed, noise
from torchrecords import _platform
from torchrecords._storage.cache import Cached

SHARDS, SHARD_BYTES, SIZE = 4, 2 << 20, 1024
TOTAL = SHARDS * SHARD_BYTES
DATA = noise(TOTAL)
RECORDS = [DATA[at : at + SIZE] for at in range(0, TOTAL, SIZE)]


def held(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def blocks(folder):
    return sorted(path for path in folder.rglob("*.*") if path.stat().st_size > 100_000)


def epoch(dataset, number=0, workers=0):
    stream = tr.IterableRecordDataset(dataset, 64, shuffle=True, seed=number, window_bytes=2 << 20)
    return [record for batch in tr.RecordLoader(stream, num_workers=workers) for record in batch]


def opener(url, options, put, folder):
    def open_cached(bound, name="part"):
        urls = [f"{url}/{name}-{number}" for number in range(SHARDS)]
        cache = {"cache_dir": folder, "cache_bytes": bound} if bound else {}
        return tr.FixedLengthRecordDataset(urls, SIZE, storage_options=options, **cache)

    for number in range(SHARDS):
        put(f"part-{number}", DATA[number * SHARD_BYTES :][:SHARD_BYTES])
    return open_cached


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("blocks")


@pytest.fixture
def stored(store, folder):
    return opener(store.url, store.options, store.put, folder)


@pytest.fixture
def served(http, folder):
    return opener(http.url, None, lambda name, data: (http.folder / name).write_bytes(data), folder)


@pytest.mark.slow
@pytest.mark.parametrize(("room", "most"), [(1, 0.02), (0.5, 0.7)])
def test_a_warm_epoch_downloads_only_what_had_no_room(store, stored, folder, room, most):
    dataset = stored(int(room * TOTAL))
    assert store.downloaded < 0.02 * TOTAL
    assert sorted(epoch(dataset, workers=2)) == sorted(RECORDS)
    for number, reopen in enumerate([lambda: dataset, lambda: stored(int(room * TOTAL))], 1):
        store.reset()
        assert sorted(epoch(reopen(), number)) == sorted(RECORDS)
        assert store.downloaded < most * TOTAL
        assert held(folder) < 1.1 * room * TOTAL


def test_the_order_does_not_depend_on_the_cache(served):
    assert epoch(served(TOTAL)) == epoch(served(TOTAL)) == epoch(served(None))


@pytest.mark.slow
def test_a_replaced_object_is_not_served_from_the_cache(store, stored):
    assert everything(stored(2 * TOTAL)) == RECORDS
    store.put("part-0", DATA[: SIZE * 1000] + bytes(SIZE) + DATA[SIZE * 1001 : SHARD_BYTES])
    assert stored(2 * TOTAL)[1000] == bytes(SIZE)


def swap(first, second):
    data = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(data)


DAMAGE = {
    "flipped": lambda folder: flip(blocks(folder)[1], 1000),
    "cut": lambda folder: os.truncate(blocks(folder)[1], 1000),
    "emptied": lambda folder: os.truncate(blocks(folder)[1], 0),
    "swapped": lambda folder: swap(*blocks(folder)[:2]),
    "deleted": lambda folder: [path.unlink() for path in blocks(folder)],
    "ledger": lambda folder: flip(folder / "blocks" / "ledger", 7, 0x40),
    "folder": shutil.rmtree,
}


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_mended(store, stored, folder, damage):
    dataset = stored(TOTAL)
    everything(dataset)
    DAMAGE[damage](folder)
    assert everything(dataset) == RECORDS
    store.reset()
    assert everything(dataset) == RECORDS
    assert store.downloaded == 0


def test_bytes_that_were_damaged_on_their_way_do_not_stay(http, folder):
    path = http.folder / "data"
    path.write_bytes(framed(*RECORDS[:900]))
    http.validators = lambda status: {"ETag": '"1"'}
    flip(path, 500_000)
    dataset = tr.TFRecordDataset(f"{http.url}/data", cache_dir=folder, cache_bytes=TOTAL)
    flip(path, 500_000)
    assert everything(dataset) == RECORDS[:900]


def test_other_data_takes_the_room_of_an_earlier_run_but_not_of_a_running_one(http, served, folder):
    for number in range(SHARDS):
        shutil.copy(http.folder / f"part-{number}", http.folder / f"other-{number}")

    def warm_download(dataset):
        everything(dataset)
        http.reset()
        everything(dataset)
        return http.bytes_sent / TOTAL

    first, beside = served(TOTAL), served(TOTAL, "other")
    assert warm_download(first) == 0
    assert warm_download(beside) > 0.9
    assert warm_download(served(TOTAL, "other")) == 0
    assert held(folder) < 1.1 * TOTAL


def test_a_lower_bound_shrinks_the_cache(served, folder):
    everything(served(TOTAL))
    served(TOTAL // 4)
    assert 0.2 * TOTAL < held(folder) < 0.275 * TOTAL


def fill_without_end(pickled, folder):
    dataset = pickle.loads(pickled)
    while True:
        everything(dataset)
        for path in blocks(folder)[::2]:
            os.truncate(path, 200_000)  # So that there is always something to write.


@pytest.mark.slow
def test_processes_that_are_killed_leave_a_cache_that_works(store, stored, folder):
    pickled, context = pickle.dumps(stored(TOTAL)), multiprocessing.get_context("fork")
    for lifetime in (0.1, 0.17, 0.3):
        fillers = [context.Process(target=fill_without_end, args=(pickled, folder)) for _ in "ab"]
        for filler in fillers:
            filler.start()
        time.sleep(lifetime)
        for filler in fillers:
            filler.kill()
            filler.join()
    assert everything(stored(TOTAL)) == RECORDS
    store.reset()
    assert everything(stored(TOTAL)) == RECORDS
    assert store.downloaded < 0.01 * TOTAL and held(folder) < 1.1 * TOTAL


@pytest.mark.slow
def test_a_stopped_writer_stops_filling_only_for_as_long(http, served, folder):
    dataset = served(TOTAL)
    with open(folder / "blocks" / "ledger") as ledger:
        _platform.try_lock(ledger.fileno())
        assert everything(dataset) == RECORDS
    dataset[0]  # Until somebody has written the ledger, a thread that finds it held gives up.
    everything(dataset)
    http.reset()
    assert (everything(dataset), http.bytes_sent) == (RECORDS, 0)


def test_a_full_disk_is_a_warning(served):
    resource = pytest.importorskip("resource")
    dataset, limits = served(TOTAL), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.warns(UserWarning, match="Nothing can be added to cache_dir"):
            found = everything(dataset)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found == RECORDS


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
@pytest.mark.parametrize("remote", [False, True])
def test_compressed_files_are_cached(http, folder, compress, remote):
    (http.folder / "data").write_bytes(compress(framed(*RECORDS[:600]), 1))
    files = f"{http.url if remote else http.folder}/data"
    dataset = tr.TFRecordDataset(files, cache_dir=folder, cache_bytes=TOTAL)
    assert everything(dataset) == RECORDS[:600]
    http.reset()
    assert (dataset[300], http.requests, held(folder) > 300_000) == (RECORDS[300], [], True)


def test_a_file_with_no_restart_points_must_fit(tmp_path, folder):
    (tmp_path / "data").write_bytes(bz2.compress(framed(*RECORDS[:600]), 1))
    with pytest.raises(ValueError, match="Raise cache_bytes"):
        tr.TFRecordDataset(tmp_path / "data", cache_dir=folder, cache_bytes=300_000)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"cache_bytes": 1}, "pass that too"),
        ({"cache_bytes": 0, "cache_dir": "unused"}, "at least 1"),
        ({"cache_bytes": "1G", "cache_dir": "unused"}, "must be an integer"),
    ],
)
def test_bad_arguments_are_refused(options, error):
    with pytest.raises((ValueError, TypeError), match=error):
        tr.TFRecordDataset("data", **options)


def flip_unseen(path):
    stamp = path.stat().st_mtime_ns
    flip(path, 250_000)
    os.utime(path, ns=(stamp, stamp))


@pytest.mark.parametrize("layout", ["fixed-length", "tfrecord", "unverified"])
@pytest.mark.parametrize(
    ("damage", "reopen"),
    [
        (flip_unseen, True),
        (lambda path: flip(path, 250_000) or os.utime(path, (9, 9)), False),
        (lambda path: os.truncate(path, 250_000), False),
    ],
    ids=["between runs", "while open", "cut while open"],
)
def test_a_file_that_is_cached_whole_is_mended(tmp_path, folder, layout, damage, reopen):
    path, records = tmp_path / "data", RECORDS[:400]
    plain = b"".join(records) if layout == "fixed-length" else framed(*records)
    path.write_bytes(gzip.compress(plain, 1))

    def open_copy():
        if layout == "fixed-length":
            return tr.FixedLengthRecordDataset(path, SIZE, cache_dir=folder)
        return tr.TFRecordDataset(path, cache_dir=folder, verify=layout == "tfrecord")

    dataset = open_copy()
    assert everything(dataset) == records
    [copy] = blocks(folder)
    sound = copy.read_bytes()
    damage(copy)
    assert everything(open_copy() if reopen else dataset) == records
    assert copy.read_bytes() == sound


@pytest.mark.parametrize("remote", [False, True])
def test_a_file_that_is_cached_whole_is_read_as_a_plain_one(http, folder, monkeypatch, remote):
    (http.folder / "packed").write_bytes(gzip.compress(framed(*RECORDS[:300]), 1))
    (http.folder / "plain").write_bytes(framed(*RECORDS[300:600]))
    files = [f"{http.url if remote else http.folder}/{name}" for name in ("packed", "plain")]
    dataset = tr.TFRecordDataset(files, cache_dir=folder)
    assert held(folder) < 1.1 * (600 if remote else 300) * SIZE
    monkeypatch.setattr(Cached, "read", None)
    http.reset()
    assert dataset.read_batch(range(599, 0, -7)) == RECORDS[599:0:-7]
    assert http.requests == []


@pytest.mark.parametrize("bound", [None, 10 * TOTAL])
@pytest.mark.parametrize("remote", [False, True])
def test_a_rewrite_drops_what_was_cached_of_the_file(http, folder, bound, remote):
    files = f"{http.url if remote else http.folder}/data"
    for first in (0, 300, 600):
        (http.folder / "data").write_bytes(gzip.compress(framed(*RECORDS[first:][:300]), 1))
        dataset = tr.TFRecordDataset(files, cache_dir=folder, cache_bytes=bound)
        assert everything(dataset) == RECORDS[first:][:300]
        assert len(blocks(folder)) == 1


def test_files_that_differ_only_in_their_query_do_not_drop_each_other(http, folder):
    def send(request):
        name = request.path.rpartition("=")[2]
        request._send_file(http.folder / name, None)

    for name, first in (("a", 0), ("b", 200)):
        (http.folder / name).write_bytes(framed(*RECORDS[first:][:200]))
    http.fault = lambda method, number: send if http.requests[-1][1] == "get" else None
    for _ in range(2):
        http.reset()
        dataset = tr.TFRecordDataset([f"{http.url}/get?file={n}" for n in "ab"], cache_dir=folder)
        assert everything(dataset) == RECORDS[:400]
    assert http.bytes_sent == 0


def test_a_folder_may_change_between_having_a_bound_and_none(http, served, folder):
    for number, bound in enumerate([TOTAL, None, TOTAL]):
        options = {"cache_dir": folder, "cache_bytes": bound}
        dataset = tr.FixedLengthRecordDataset(f"{http.url}/part-0", SIZE, **options)
        assert sorted(epoch(dataset, number)) == sorted(RECORDS[: SHARD_BYTES // SIZE])
    assert (http.bytes_sent < 1.5 * SHARD_BYTES, held(folder) < 1.1 * SHARD_BYTES) == (True, True)
