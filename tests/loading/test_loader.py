"""Second iterators, second loaders, copies and forks leave a loader's order and state alone."""

import copy
import multiprocessing
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import ids, numbered

SIZE, BATCH = 100, 10
WORKERS = {
    "no workers": {},
    "workers": {"num_workers": 2},
    "persistent workers": {"num_workers": 2, "persistent_workers": True},
}
COPIES = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
}
any_workers = pytest.mark.parametrize("workers", WORKERS.values(), ids=WORKERS)
any_copy = pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)


class Lazy(tr.IterableRecordDataset):
    def __iter__(self):
        yield from super().__iter__()


@pytest.fixture
def dataset(tmp_path):
    return numbered(tmp_path / "data", SIZE)


@pytest.fixture
def stream(dataset):
    return tr.IterableRecordDataset(dataset, BATCH, shuffle=True)


@pytest.fixture
def order(dataset):
    """An epoch's order, from a stream that nothing else touches."""

    def of(epoch, **rank):
        stream = tr.IterableRecordDataset(dataset, BATCH, shuffle=True, **rank)
        stream.set_epoch(epoch)
        return ids(stream)

    return of


def take(batches, count):
    return ids(islice(batches, count))


def resumed(dataset, state):
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, BATCH, shuffle=True))
    loader.load_state_dict(state)
    return ids(loader)


@pytest.mark.slow
@any_workers
def test_a_peek_in_mid_epoch_disturbs_neither_the_loop_nor_its_state(
    dataset, stream, order, workers
):
    loader = tr.RecordLoader(stream, **workers)
    outer = iter(loader)
    seen = take(outer, 3)
    next(iter(loader))
    assert seen + resumed(dataset, loader.state_dict()) == order(0)
    seen += take(outer, 2)
    assert seen + resumed(dataset, loader.state_dict()) == order(0)
    assert seen + ids(outer) == order(0)
    assert ids(loader) == order(1)


@pytest.mark.slow
@any_workers
def test_a_peek_on_one_rank_at_each_step_leaves_it_in_the_others_epoch(stream, order, workers):
    loader, seen = tr.RecordLoader(stream, **workers), []
    for batch in loader:
        seen += ids([batch])
        if len(seen) in (BATCH, SIZE - BATCH, SIZE):
            next(iter(loader))
            next(iter(loader))
    assert (seen, ids(loader)) == (order(0), order(1))


def test_a_window_shuffle_goes_on_in_its_order_when_a_peek_has_taken_the_workers(dataset):
    def make():
        stream = tr.IterableRecordDataset(dataset, 7, shuffle="window", window_bytes=1000)
        return tr.RecordLoader(stream, **WORKERS["persistent workers"])

    outer = iter(loader := make())
    seen = take(outer, 3)
    next(iter(loader))
    assert seen + ids(outer) == ids(make())


@pytest.mark.slow
@any_workers
def test_a_look_is_free_but_a_loop_of_looks_moves_on(stream, order, workers):
    loader = tr.RecordLoader(stream, **workers)
    next(iter(loader))
    assert (loader.epoch, ids(loader)) == (0, order(0))
    assert [take(loader, 1) for _ in range(3)] == [order(epoch)[:BATCH] for epoch in (1, 1, 2)]


def test_looks_never_put_one_of_several_ranks_in_another_epoch(dataset, order):
    rank = {"rank": 0, "world_size": 2}
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, BATCH, shuffle=True, **rank))
    next(kept := iter(loader))
    assert ids(loader) == order(0, **rank)
    del kept
    take(loader, 1), take(loader, 1)
    with pytest.raises(RuntimeError, match="Rank 0 has twice in a row taken one batch"):
        iter(loader)
    loader.set_epoch(1)
    assert ids(loader) == order(1, **rank)


def test_any_number_of_looks_is_free_on_several_ranks_if_all_epochs_are_alike(dataset):
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, BATCH, rank=0, world_size=2))
    assert [take(loader, 1) for _ in range(4)] == [list(range(BATCH))] * 4
    assert (len(ids(loader)), loader.epoch) == (SIZE // 2, 1)


def test_a_peek_at_the_stream_moves_nothing(stream, order):
    loader = tr.RecordLoader(stream)
    assert take(stream, 1) == order(0)[:BATCH]
    assert ids(loader) == order(0)


@pytest.mark.slow
@any_workers
def test_two_iterations_in_turn_each_get_a_whole_epoch(stream, order, workers):
    loader = tr.RecordLoader(stream, **workers)
    first = iter(loader)
    earlier, later = take(first, 1), []
    second = iter(loader)
    for _ in range(3):
        later += take(second, 3)
        earlier += take(first, 2)
    assert (earlier + ids(first), later + ids(second)) == (order(0), order(1))


def test_a_state_that_leaves_an_open_iteration_out_is_refused(stream):
    loader = tr.RecordLoader(stream)
    take(first := iter(loader), 2)
    take(second := iter(loader), 2)
    with pytest.raises(RuntimeError, match="are open, in epochs 0 and 1"):
        loader.state_dict()
    del first, second


@pytest.mark.slow
@any_workers
@pytest.mark.parametrize("kind", [tr.IterableRecordDataset, Lazy])
def test_two_loaders_of_one_stream_each_keep_their_own_position(dataset, order, kind, workers):
    stream = kind(dataset, BATCH, shuffle=True)
    training, other = tr.RecordLoader(stream, **workers), tr.RecordLoader(stream, **workers)
    batches = iter(training)
    other.set_epoch(5)
    assert ids(other) == order(5)
    seen = take(batches, 4)
    assert ids(other) == order(6)
    assert (training.epoch, other.epoch) == (0, 7)
    assert (seen + ids(batches), ids(training)) == (order(0), order(1))


def test_two_loaders_that_start_at_once_on_two_threads_keep_their_own_epochs(dataset, order):
    together = threading.Barrier(2, timeout=60)

    class Meeting(tr.IterableRecordDataset):
        def __iter__(self):
            together.wait()
            batches = super().__iter__()
            together.wait()
            return batches

    stream = Meeting(dataset, BATCH, shuffle=True)
    loaders = [tr.RecordLoader(stream), tr.RecordLoader(stream)]
    loaders[1].set_epoch(5)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(ids, loaders)) == [order(0), order(5)]


def test_a_new_loader_for_each_epoch_goes_on_from_the_last(stream, order):
    assert [ids(tr.RecordLoader(stream)) for _ in range(3)] == list(map(order, range(3)))


def test_the_streams_set_epoch_reaches_all_its_loaders(stream, order):
    loaders = [tr.RecordLoader(stream), tr.RecordLoader(stream)]
    stream.set_epoch(4)
    assert list(map(ids, loaders)) == [order(4)] * 2


@pytest.mark.slow
@any_copy
def test_a_copy_of_a_loader_has_its_own_position_and_workers(dataset, stream, order, copied):
    loader = tr.RecordLoader(stream, **WORKERS["persistent workers"])
    batches = iter(loader)
    seen = take(batches, 3)
    twin = copied(loader)
    assert twin.state_dict() == loader.state_dict()
    twin.set_epoch(5)
    assert take(twin, 2) + resumed(dataset, twin.state_dict()) == order(5)
    assert seen + resumed(dataset, loader.state_dict()) == order(0)
    assert (seen + ids(batches), ids(twin)) == (order(0), order(6))


@any_copy
def test_a_copy_of_a_stream_has_its_own_epoch(stream, order, copied):
    stream.set_epoch(2)
    twin = copied(stream)
    assert ids(twin) == order(2)
    twin.set_epoch(3)
    assert (ids(stream), ids(twin)) == (order(2), order(3))


@pytest.mark.slow
@any_copy
@pytest.mark.parametrize("stock", [False, True])
def test_a_stream_copied_before_the_rank_is_known_uses_the_live_rank_in_workers(
    stream, order, copied, stock, monkeypatch
):
    twin = copied(stream)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    loader = (
        DataLoader(twin, None, num_workers=1) if stock else tr.RecordLoader(twin, num_workers=1)
    )
    assert ids(loader) == order(0, rank=1, world_size=2)


@pytest.mark.slow
def test_a_spawned_persistent_worker_follows_its_own_loader_and_the_live_rank(
    stream, order, monkeypatch
):
    options = {"persistent_workers": True, "multiprocessing_context": "spawn"}
    loader, other = tr.RecordLoader(stream, num_workers=1, **options), tr.RecordLoader(stream)
    assert ids(loader) == order(0)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    other.set_epoch(5)
    assert ids(loader) == order(1, rank=1, world_size=2)


def test_ranks_forked_after_the_stream_was_made_do_not_share_a_position(stream, order):
    fork = multiprocessing.get_context("fork")
    together, results = fork.Barrier(2, timeout=60), fork.SimpleQueue()

    def run(rank):
        os.environ.update(RANK=str(rank), WORLD_SIZE="2")
        loader = DataLoader(stream, None, num_workers=1, persistent_workers=True)
        ids(loader)
        stream.set_epoch(1 + rank)
        together.wait()
        results.put((rank, ids(loader)))

    ranks = [fork.Process(target=run, args=[rank]) for rank in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    assert [process.exitcode for process in ranks] == [0, 0]
    got = dict(results.get() for _ in ranks)
    assert got == {rank: order(1 + rank, rank=rank, world_size=2) for rank in range(2)}
    assert ids(stream) == order(0)


def test_a_subclass_has_a_state_in_mid_epoch_only_if_it_hands_on_each_item(dataset, order):
    class Odd(tr.IterableRecordDataset):
        def __iter__(self):
            return islice(super().__iter__(), 1, None, 2)

    loader = tr.RecordLoader(Lazy(dataset, BATCH, shuffle=True))
    assert take(loader, 4) + resumed(dataset, loader.state_dict()) == order(0)
    for loader in (
        tr.RecordLoader(Odd(dataset, BATCH, shuffle=True)),
        tr.RecordLoader(Lazy(dataset, BATCH, shuffle=True), num_workers=1),  # Nobody can see.
    ):
        take(batches := iter(loader), 2)
        with pytest.raises(RuntimeError, match="overrides __iter__"):
            loader.state_dict()
        ids(batches)
        assert resumed(dataset, loader.state_dict()) == order(1)


def test_padding_that_a_map_leaves_out_is_not_counted(dataset):
    for bad in range(9):
        sound, seen = dataset.select(slice(9)).map(lambda s, n=bad: None if s["id"] == n else s), []
        for rank in range(2):
            stream = tr.IterableRecordDataset(sound, 8, remainder="pad", rank=rank, world_size=2)
            own = ids(stream)
            seen += own[: len(own) - stream.num_padded]
        assert sorted(seen) == [number for number in range(9) if number != bad]


def test_streams_and_loaders_hold_no_descriptors_of_their_own(dataset):
    before = len(os.listdir("/dev/fd"))
    loaders = [tr.RecordLoader(tr.IterableRecordDataset(dataset, 1)) for _ in range(2000)]
    assert ids(tr.RecordLoader(loaders[-1].dataset, num_workers=1)) == list(range(SIZE))
    assert len(os.listdir("/dev/fd")) - before < 20


def test_a_pass_draws_from_torchs_generator_as_a_stock_loader_does(tmp_path):
    stream = tr.IterableRecordDataset(numbered(tmp_path / "data", 4), 2)
    draws = []
    for loader in (tr.RecordLoader(stream), DataLoader(stream, None)):
        torch.manual_seed(0)
        list(loader)
        draws.append(torch.rand(()))
    assert draws[0] == draws[1]
