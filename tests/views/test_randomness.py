"""A map's generators, and what measuring a map costs."""

import signal
import subprocess
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
import torch

import torchrecords as tr
from tests.support import documents, numbered
from torchrecords._datasets.base import Derived, view_of


def draw(sample, rng):
    return rng.random()


def documented(seed, epoch, number):
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(epoch, number))).random()


def test_a_lone_map_and_the_first_of_several_keep_their_draws(tmp_path):
    dataset = numbered(tmp_path / "data", 4)
    drawn, expected = dataset.map(draw, seed=3), documented(3, 0, 2)
    assert drawn[2] == drawn.select([2, 2])[0] == tr.concat([drawn, drawn])[2] == expected
    assert tr.concat([dataset, drawn])[6] == expected
    assert dataset.map(draw, seed=4).map(draw, seed=3)[2] == expected
    assert tr.concat([dataset.map(draw, seed=4), drawn])[6] == expected


def test_a_generator_that_a_map_spawns_is_not_a_repeats(tmp_path):
    family = numbered(tmp_path / "data", 1).map(
        lambda _, rng: [own.random() for own in (rng, *rng.spawn(3))], seed=0
    )
    assert len(family.select([0] * 3).read_batch(range(3)).unique()) == 12


def test_a_map_beneath_a_pack_that_uses_a_global_generator_repeats_under_one_seed(tmp_path):
    def masked(sample):
        time.sleep(0.0002)  # Lets another thread in, were there one.
        threads.add(threading.current_thread())
        return {"tokens": sample["tokens"] * (torch.rand(len(sample["tokens"])) > 0.5)}

    def run():
        torch.manual_seed(0)
        packs = dataset.map(masked).pack("tokens", 16)
        return torch.cat(
            [batch["tokens"] for batch in tr.IterableRecordDataset(packs, 2, num_threads=2)]
        )

    dataset, threads = documents(tmp_path / "data", [4] * 80), set()
    assert run().equal(run())
    assert threads == {threading.current_thread()}


@pytest.mark.parametrize("grow", [lambda whole, part: [whole, part], lambda whole, _: [whole] * 2])
def test_a_state_of_nested_concats_takes_little_memory(tmp_path, grow):
    part = whole = numbered(tmp_path / "data", 2)
    for _ in range(24):
        whole = tr.concat(grow(whole, part))
    tracemalloc.start()
    try:
        tr.RecordLoader(tr.IterableRecordDataset(whole, 10)).state_dict()
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()
    assert (whole[-1]["id"], len(repr(whole)) < 3000) == (1, True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_stops_the_pass_over_a_slow_map(tmp_path):
    script = """if True:
        import os, signal, sys, time, numpy, torchrecords as tr
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def tokenise(sample):
            os.write(1, b".")
            time.sleep(0.02)
            return sample
        numpy.zeros((16_000, 2), "<i8").tofile(sys.argv[1])
        tr.FixedLengthRecordDataset(sys.argv[1], dtype=[("t", "<i8", 2)]).map(tokenise).pack("t", 8)
    """
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path / "data"], stdout=subprocess.PIPE
    ) as job:
        try:
            assert job.stdout.read(20) == b"." * 20
            job.send_signal(signal.SIGINT)
            assert job.wait(60) != 0
        finally:
            job.kill()
        assert len(job.stdout.read()) < 1000


def test_in_order_1_maps_and_repeats_draw_as_release_1_did(tmp_path):
    twice = numbered(tmp_path / "data", 4).map(draw, seed=3).map(draw, seed=3).select([2, 2])
    assert list(Derived(view_of(twice).in_order_1(), "")) == [documented(3, 0, 2)] * 2
