"""The delays here are planted, and far longer than all else, so that no test times the code."""

import time

import pytest
import torch

import torchrecords as tr
from tests.support import numbered, open_numbered


def slow_map(sample):
    time.sleep(0.02)
    return sample


def quick_map(sample):
    return sample


def loader_of(dataset, workers=0, **options):
    return tr.RecordLoader(tr.IterableRecordDataset(dataset, 4, **options), num_workers=workers)


@pytest.mark.slow
@pytest.mark.parametrize(("workers", "compression"), [(0, None), (2, None), (2, "GZIP")])
def test_a_slow_map_is_named_with_its_time_in_all_threads_and_workers(
    tmp_path, workers, compression
):
    dataset = numbered(tmp_path / "data", 32, compression=compression).map(slow_map).map(quick_map)
    loader = loader_of(dataset, workers, shuffle=True)
    list(loader)
    stats = loader.stats()
    assert stats.stages["slow_map"] >= 32 * 0.02 > stats.stages["quick_map"] > 0
    assert min(stats.stages[name] for name in ("reading", "parsing", "collating")) > 0
    assert (stats.stages["transfer"] > 0) == bool(workers)
    assert (stats.stages["decompressing"] > 0) == bool(compression)
    assert stats.elapsed >= stats.waited > 0.02
    lines = str(stats).splitlines()
    assert lines[1].startswith("slow_map")
    assert lines[-1].startswith("The map slow_map takes the longest")


@pytest.mark.slow
@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_a_slow_store_is_blamed_on_reading(tmp_path, http, compression):
    numbered(tmp_path / "data", 32, compression=compression)
    loader = loader_of(open_numbered(f"{http.url}/data").map(quick_map), shuffle=True)
    http.delay = 0.5
    list(loader)
    assert loader.stats().stages["reading"] >= 0.5
    assert "Reading takes the longest" in str(loader.stats())


@pytest.mark.slow
def test_a_slow_loop_is_not_blamed_on_the_loader_and_each_epoch_counts_anew(tmp_path):
    loader = loader_of(numbered(tmp_path / "data", 8))
    assert loader.stats().waited == 0
    for _ in range(20):
        list(loader)
    for _ in loader:
        time.sleep(0.4)
        assert loader.stats().stages["reading"] > 0
    assert "training loop" in loader.stats().advice
    list(loader)
    assert loader.stats().elapsed < 0.8


@pytest.mark.parametrize("threads", [0, 2])
def test_a_profiler_sees_the_stage_that_the_loop_waits_for(tmp_path, threads):
    batches = iter(loader_of(numbered(tmp_path / "data", 16).map(slow_map), num_threads=threads))
    next(batches)
    with torch.profiler.profile() as profile:
        list(batches)
    names = {event.name for event in profile.events()}
    assert {"torchrecords: next batch", "torchrecords: slow_map"} <= names
