"""A stream's memory, threads, descriptors and downloads stay within bounds."""

import gc
import gzip
import threading
import time
import tracemalloc
import weakref

import numpy as np
import pytest
import torch

import torchrecords as tr
from tests.support import example, needs_native, noise, numbered, script, write
from torchrecords._loading import reader

MIB = 1 << 20


def peak_of(stream):
    """How many samples the stream gives, and the most memory that it took meanwhile."""
    tracemalloc.start()
    try:
        count = sum(len(batch["id"] if isinstance(batch, dict) else batch) for batch in stream)
        return count, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compression", "shuffle", "large_first"),
    [(None, False, True), (None, False, False), (None, "window", True), ("GZIP", False, False)],
)
def test_memory_is_bounded_however_skewed_the_sizes(tmp_path, compression, shuffle, large_first):
    large = write(tmp_path / "large", [bytes(MIB)] * 16, compression)
    small = write(tmp_path / "small", [bytes(16)] * 10_000, compression)
    dataset = tr.TFRecordDataset(([large] * 16 + [small] * 16)[:: 1 if large_first else -1])
    options = {"shuffle": shuffle, "window_bytes": 8 * MIB, "num_threads": 2}
    count, peak = peak_of(tr.IterableRecordDataset(dataset, 8, **options))
    assert (count, peak < 128 * MIB) == (len(dataset), True)


def test_memory_is_bounded_however_large_a_default(tmp_path):
    path = write(tmp_path / "data", [example(id=number) for number in range(2000)])
    mask = tr.Feature(torch.float32, (256, 256), default=np.ones((256, 256)))
    dataset = tr.TFRecordDataset(path, {"id": tr.Feature(torch.int64), "mask": mask})
    count, peak = peak_of(tr.IterableRecordDataset(dataset, 8, num_threads=2))
    assert (count, peak < 100 * MIB) == (2000, True)


@pytest.mark.parametrize("batch_size", [None, 4])
def test_memory_is_bounded_however_large_a_maps_results(tmp_path, batch_size):
    dataset = numbered(tmp_path / "data", 300).map(lambda _: [np.zeros(MIB, np.uint8)])
    stream = tr.IterableRecordDataset(dataset.map(list), batch_size, num_threads=2)
    assert peak_of(stream)[1] < 64 * MIB


@pytest.mark.slow
@needs_native
@pytest.mark.parametrize("batch_size", [1, 8, 2000])
def test_one_unshuffled_rank_of_8_downloads_a_gzip_file_about_once_at_most(http, batch_size):
    size = (http.folder / "data").write_bytes(gzip.compress(noise(12 * MIB), 1))
    dataset = tr.FixedLengthRecordDataset(f"{http.url}/data", 1024)
    http.reset()
    stream = tr.IterableRecordDataset(dataset, batch_size, rank=1, world_size=8)
    assert sum(map(len, stream)) == len(dataset) // 8
    assert http.bytes_sent <= 1.3 * size


@pytest.mark.slow
def test_collecting_abandoned_iterators_on_any_thread_never_deadlocks(tmp_path):
    (tmp_path / "data").write_bytes(gzip.compress(np.arange(MIB // 2).tobytes(), 1))
    abandoning = """
        import gc, threading, time
        dataset = tr.FixedLengthRecordDataset(sys.argv[1], 256)
        due, collecting = [], threading.Lock()

        def collect_if_due(frame, event, argument):
            if due and event == "call" and collecting.acquire(blocking=False):
                due.clear()
                gc.collect()
                collecting.release()

        options = {"shuffle": True, "window_bytes": 2**20, "num_threads": 2}
        stream = tr.IterableRecordDataset(dataset, 64, **options)
        gc.disable()
        gc.freeze()
        threading.setprofile(collect_if_due)
        for attempt in range(20):
            cycle = [iter(tr.RecordLoader(stream))]
            cycle.append(cycle)
            next(cycle[0])
            del cycle
            due.append(True)
            time.sleep(0.03)
            with collecting:
                due.clear()
        gc.collect()
        print(sum(map(len, stream)), len(dataset))
    """
    assert script(abandoning, tmp_path / "data").stdout.split() == ["16384"] * 2


@pytest.mark.slow
def test_many_streams_and_many_threads_fit_in_few_descriptors(tmp_path):
    for number in range(400):
        write(tmp_path / f"{number:03}", [bytes(1000)] * 10)
    limited = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        dataset = tr.TFRecordDataset(sys.argv[1])
        streams = [tr.IterableRecordDataset(dataset, 1, rank=r, world_size=500) for r in range(500)]
        busy = tr.IterableRecordDataset(dataset.map(len), 256, shuffle=True, num_threads=32)
        print(len(list(streams[-1])), sum(map(len, busy)))
    """
    assert script(limited, tmp_path).stdout.split() == ["8", "4000"]


@pytest.mark.slow
def test_a_program_ends_cleanly_while_a_map_is_running_ahead(tmp_path):
    numbered(tmp_path / "data", 500)
    leaving = """
        import torch
        busy = tr.TFRecordDataset(sys.argv[1]).map(lambda _: torch.eye(300).inverse())
        batches = iter(tr.IterableRecordDataset(busy, 20, num_threads=3))
        print(len(next(batches)))
    """
    result = script(leaving, tmp_path / "data")
    assert (result.stdout, result.stderr) == ("20\n", "")


def test_a_third_window_waits_until_the_first_is_let_go(tmp_path, monkeypatch):
    (tmp_path / "data").write_bytes(bytes(8 * MIB))
    alive, counts, read = weakref.WeakSet(), [], reader.WindowBuffer.read

    class Watched(reader.WindowBuffer):
        def __init__(self, *arguments):
            alive.add(self)
            counts.append(len(alive))
            super().__init__(*arguments)

        def read(self, *arguments):
            time.sleep(0.02)
            return read(self, *arguments)

    monkeypatch.setattr(reader, "WindowBuffer", Watched)
    monkeypatch.setattr(reader, "_PATIENCE", 60)
    dataset = tr.FixedLengthRecordDataset(tmp_path / "data", 1024)
    options = {"shuffle": "window", "window_bytes": MIB, "num_threads": 2}
    assert sum(map(len, tr.IterableRecordDataset(dataset, 64, **options))) == len(dataset)
    assert len(counts) >= 8 and max(counts) <= 2


def test_a_window_may_be_freed_on_the_thread_that_waits_for_it(tmp_path, monkeypatch):
    """The collector can do that at any moment, and so can a Python without the GIL."""
    (tmp_path / "data").write_bytes(bytes(4 * MIB))

    class InACycle(reader.WindowBuffer):
        def __init__(self, *arguments):
            self.itself = self
            super().__init__(*arguments)

    def collect_under_a_lock(frame, event, _):
        if event == "call" and frame.f_code is threading.Condition.wait.__code__:
            time.sleep(0.02)
            gc.collect()

    monkeypatch.setattr(reader, "WindowBuffer", InACycle)
    monkeypatch.setattr(threading, "_profile_hook", collect_under_a_lock)
    dataset = tr.FixedLengthRecordDataset(tmp_path / "data", 1024)
    options = {"shuffle": "window", "window_bytes": MIB, "num_threads": 2}
    assert sum(map(len, tr.IterableRecordDataset(dataset, 64, **options))) == len(dataset)
