"""Threads take turns to inflate their downloads, and no mishap keeps a turn from the others."""

import gzip
import multiprocessing
import os
import threading
import time
from functools import partial

import pytest
from torchrecords._storage.remote_file import RemoteFile

import torchrecords as tr
from tests.support import flip, noise
from torchrecords._codecs import turns
from torchrecords._kernels.inflater import BlockInflater
from torchrecords._storage.jobs import in_background
from torchrecords._storage.location import Location

TURNS, PATIENCE = 2, 30
RECORDS = [noise(100_000, seed) for seed in range(12)]


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setattr(turns, "usable_cores", lambda: 1)
    turns._turns_of.cache_clear()
    yield
    turns._turns_of.cache_clear()


@pytest.fixture
def dataset(http):
    """Each record has a file of its own."""
    for number, record in enumerate(RECORDS):
        (http.folder / str(number)).write_bytes(gzip.compress(record, 0))
    urls = [f"{http.url}/{number}" for number in range(len(RECORDS))]
    return tr.FixedLengthRecordDataset(urls, len(RECORDS[0]))


def soon(action):
    return in_background(action).result(PATIENCE)


def take_every_turn(http):
    file = RemoteFile(Location.of(f"{http.url}/0"))
    holders = [turns.TakingTurns(file) for _ in range(TURNS)]
    for holder in holders:
        holder.read(0, 1)
    return holders


def test_all_download_at_once_and_few_inflate(http, dataset, monkeypatch):
    inflate, inflating, counts = BlockInflater.inflate, set(), []

    def watched(*arguments):
        inflating.add(threading.get_ident())
        counts.append(len(inflating))
        time.sleep(0.02)
        inflating.remove(threading.get_ident())
        return inflate(*arguments)

    everyone = threading.Barrier(len(RECORDS), timeout=PATIENCE)

    def answer_together(request):
        everyone.wait()
        request._send_file(http.folder / request.path.lstrip("/"), None)

    monkeypatch.setattr(BlockInflater, "inflate", watched)
    http.reset()
    http.fault = lambda method, number: answer_together if number <= len(RECORDS) else None
    assert soon(lambda: dataset.read_batch(range(len(RECORDS)))) == RECORDS
    assert not everyone.broken
    assert max(counts) <= TURNS


def test_damaged_data_gives_its_turn_back(http, dataset):
    before = (path := http.folder / "0").stat()
    flip(path, 50_000)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    for _ in range(TURNS + 1):
        with pytest.raises(tr.CorruptRecordError, match="not what was indexed"):
            soon(lambda: dataset[0])
    assert soon(lambda: dataset[1]) == RECORDS[1]


def test_a_stalled_request_holds_no_turn(http, dataset, monkeypatch):
    monkeypatch.setenv("TORCHRECORDS_TIMEOUT", str(10 * PATIENCE))
    holders, stalled, go_on = take_every_turn(http), threading.Semaphore(0), threading.Event()

    def stall(request):
        stalled.release()
        go_on.wait()
        request._send_file(http.folder / "0", None)

    http.reset()
    http.fault = lambda method, number: stall if number <= TURNS else None

    def read_on(holder):
        holder.read(1, 1)
        holder.end_turn()

    waiting = [in_background(partial(read_on, holder)) for holder in holders]
    try:
        assert all(stalled.acquire(timeout=PATIENCE) for _ in holders)
        assert soon(lambda: dataset[1]) == RECORDS[1]
    finally:
        go_on.set()
    for reading in waiting:
        reading.result(PATIENCE)


def test_local_files_need_no_turn(http, dataset):
    take_every_turn(http)
    local = tr.FixedLengthRecordDataset(http.folder / "1", len(RECORDS[1]))
    assert soon(lambda: local[0]) == RECORDS[1]


def test_a_forked_process_does_not_wait_for_its_parents_turns(http, dataset):
    take_every_turn(http)

    def read():
        assert soon(lambda: dataset[1]) == RECORDS[1]

    child = multiprocessing.get_context("fork").Process(target=read)
    child.start()
    child.join()
    assert child.exitcode == 0
