"""Spawned workers, which are the only kind on Windows and the default on macOS."""

from itertools import islice

import pytest
import torch

import torchrecords as tr
from tests.platforms.formats import KINDS, NUMBERS, number_in, write_all

pytestmark = pytest.mark.slow
SPAWNED = {"multiprocessing_context": "spawn", "persistent_workers": True}


@pytest.fixture
def every_kind(tmp_path):
    write_all(tmp_path)
    return tr.concat([make(tmp_path / kind).map(with_filler) for kind, make in KINDS.items()])


def with_filler(sample):
    """Large enough that a batch travels in shared memory, and not down the worker's pipe."""
    return {"id": number_in(sample), "filler": torch.full((9000,), number_in(sample))}


def numbers_in(batches):
    found = []
    for batch in batches:
        assert (batch["filler"] == batch["id"][:, None]).all()
        found += batch["id"].tolist()
    return found


def test_workers_read_every_dataset_and_resume(every_kind):
    def loader(**options):
        return tr.RecordLoader(tr.IterableRecordDataset(every_kind, 8, shuffle=True), **options)

    alone, spawning = loader(), loader(num_workers=2, **SPAWNED)
    first, second = numbers_in(alone), numbers_in(alone)
    assert sorted(first) == sorted(NUMBERS * len(KINDS))
    assert first != second
    running = iter(spawning)
    assert numbers_in(islice(running, 3)) == first[:24]
    state = spawning.state_dict()
    assert numbers_in(running) == first[24:]
    assert numbers_in(spawning) == second
    spawning.load_state_dict(state)
    assert numbers_in(spawning) == first[24:]


def draw(sample, rng):
    return sample["id"], rng.integers(1 << 60)


def test_a_stock_loaders_worker_follows_the_epoch(every_kind):
    dataset = every_kind.map(draw, seed=0)
    loader = torch.utils.data.DataLoader(dataset, len(dataset), num_workers=1, **SPAWNED)
    for epoch in (0, 5):
        dataset.set_epoch(epoch)
        ((numbers, draws),) = loader
        assert numbers.tolist() == NUMBERS * len(KINDS)
        assert draws.tolist() == [dataset[index][1] for index in range(len(dataset))]
