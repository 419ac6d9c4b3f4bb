"""Where the user's code runs."""

import random
import threading
import time

import numpy as np
import pytest
import torch

import torchrecords as tr
from tests.support import documents, numbered, open_documents, open_numbered


@pytest.mark.parametrize("draw", [lambda: torch.rand(()).item(), np.random.rand, random.random])
@pytest.mark.parametrize("in_collate_fn", [False, True])
def test_code_that_draws_from_a_global_generator_repeats_under_a_seed(
    tmp_path, draw, in_collate_fn
):
    dataset, threads = numbered(tmp_path / "data", 40), set()

    def jitter(_):
        threads.add(threading.current_thread())
        time.sleep(0.0002)
        return draw()

    for seed in (torch.manual_seed, np.random.seed, random.seed):
        seed(0)
    options = {"num_threads": 3, "collate_fn": jitter if in_collate_fn else list}
    stream = tr.IterableRecordDataset(
        dataset if in_collate_fn else dataset.map(jitter), 4, **options
    )
    drawn = np.ravel(list(stream)).tolist()
    for seed in (torch.manual_seed, np.random.seed, random.seed):
        seed(0)
    assert drawn == [draw() for _ in drawn]
    assert threads == {threading.current_thread()}


def test_a_map_that_draws_from_no_global_generator_runs_on_the_threads(tmp_path):
    dataset = numbered(tmp_path / "data", 40).map(lambda _: threading.current_thread().name)
    later = list(tr.IterableRecordDataset(dataset, 4, num_threads=2))[1:]
    assert {name for batch in later for name in batch} == {"torchrecords-read"}


def test_no_threads_means_none_for_a_map_beneath_remote_spans(tmp_path, http):
    documents(tmp_path / "data", [20] * 10)
    threads = set()

    def note(sample):
        threads.add(threading.current_thread())
        return sample

    spans = open_documents(f"{http.url}/data").map(note).spans("tokens", 2)
    threads.clear()
    list(tr.IterableRecordDataset(spans, 16, shuffle=True, num_threads=0))
    assert threads == {threading.current_thread()}


@pytest.mark.parametrize("transform", [None, dict])
@pytest.mark.parametrize("threads", [0, 2])
def test_stop_iteration_from_a_collate_fn_does_not_end_the_epoch_quietly(
    tmp_path, transform, threads
):
    numbered(tmp_path / "data", 30)
    dataset = open_numbered(tmp_path / "data", transform=transform)

    def collate(samples):
        return next(sample for sample in samples if not 10 <= sample["id"] < 20)

    stream = tr.IterableRecordDataset(dataset, 10, collate_fn=collate, num_threads=threads)
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(tr.RecordLoader(stream))
