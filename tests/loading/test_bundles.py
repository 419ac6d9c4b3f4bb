"""Workers send a fast loop several batches at a time, and nothing that the loop sees shows it."""

import multiprocessing
import time

import pytest
import torch
from torch.utils.data import DataLoader, get_worker_info

import torchrecords as tr
from tests.support import ids, numbered

SIZE = 500


@pytest.fixture(autouse=True)
def every_loop_is_fast(monkeypatch):
    monkeypatch.setattr("torchrecords._loading.bundles._SECONDS", 1000)


@pytest.fixture
def dataset(tmp_path):
    return numbered(tmp_path / "data", SIZE)


def made_ahead(dataset, make, taken=100):
    """How many batches one worker has made, beyond those that the loop has taken."""
    made = multiprocessing.Value("i")

    def count(batch):
        made.value += 1
        return make()

    batches = iter(
        tr.RecordLoader(tr.IterableRecordDataset(dataset), num_workers=1, collate_fn=count)
    )
    for _ in range(taken):
        next(batches)
    time.sleep(0.3)
    return made.value - taken


@pytest.mark.slow
def test_a_slow_loop_has_only_prefetch_factor_batches_made_ahead(dataset, monkeypatch):
    assert 2 < made_ahead(dataset, int) < 3 * 16
    monkeypatch.setattr("torchrecords._loading.bundles._SECONDS", 0)
    assert made_ahead(dataset, int) <= 2


def test_large_batches_come_one_at_a_time(dataset):
    assert made_ahead(dataset, lambda: torch.zeros(8 << 20, dtype=torch.uint8), 8) <= 2


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 3])
def test_the_order_is_a_stock_loaders_even_if_workers_yield_unequally(dataset, workers):
    class Uneven(tr.IterableRecordDataset):
        def __iter__(self):
            every = get_worker_info().id + 1
            return (batch for batch in super().__iter__() if int(batch["id"]) % 7 < every)

    stream = Uneven(dataset, shuffle=True)
    expected = ids(DataLoader(stream, None, num_workers=workers))
    assert ids(tr.RecordLoader(stream, num_workers=workers)) == expected


def test_an_error_comes_in_its_turn_and_the_state_is_that_of_the_batch_before(tmp_path):
    def check(sample):
        if sample["id"] == 301:
            raise KeyError("the one")
        return sample

    stream = tr.IterableRecordDataset(numbered(tmp_path / "data", SIZE, transform=check), 2)
    loader, seen = tr.RecordLoader(stream, num_workers=2), []
    with pytest.raises(KeyError, match="the one"):
        for batch in loader:
            seen += ids([batch])
    assert (seen, loader.state_dict()["position"]) == (list(range(300)), 300)


@pytest.mark.slow
def test_a_buffer_that_the_users_code_fills_again_arrives_as_it_was_each_time(dataset):
    buffer = torch.zeros(2000, dtype=torch.int64)
    stream = tr.IterableRecordDataset(dataset)
    loader = tr.RecordLoader(stream, num_workers=1, collate_fn=lambda one: buffer.fill_(one["id"]))
    assert [batch.unique().tolist() for batch in list(loader)] == [[n] for n in range(SIZE)]


def test_worker_init_fn_finds_the_stream_as_its_workers_dataset(dataset):
    def mark(worker):
        assert isinstance(get_worker_info().dataset, tr.IterableRecordDataset)
        get_worker_info().dataset.mark = worker

    options = {"worker_init_fn": mark, "collate_fn": lambda _: get_worker_info().dataset.mark}
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, 100), num_workers=2, **options)
    assert list(loader) == [0, 1, 0, 1, 0]


@pytest.mark.parametrize("taken", [3, SIZE + 1])
def test_workers_end_with_the_loop(dataset, taken):
    before = set(multiprocessing.active_children())
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset), num_workers=2)
    for _ in zip(range(taken), loader, strict=False):
        pass
    assert set(multiprocessing.active_children()) <= before
