"""Which epoch a read is in: by set_epoch, by a sampler, or by the passes of a stock DataLoader."""

import copy
import pickle
import time
from itertools import islice
from queue import Queue
from threading import Thread

import pytest
from torch.utils.data import (
    ChainDataset,
    ConcatDataset,
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    Subset,
    WeightedRandomSampler,
    get_worker_info,
)

import torchrecords as tr
from tests.support import ids, numbered
from tests.trainers.support import drawn, with_draw

SIZE = 8
WORKERS = {
    "no workers": {},
    "workers": {"num_workers": 1},
    "persistent workers": {"num_workers": 2, "persistent_workers": True},
}
any_workers = pytest.mark.parametrize("workers", WORKERS.values(), ids=WORKERS)


class Opaque(Dataset):
    """A wrapper that gives no sign of what it reads."""

    def __init__(self, dataset):
        self.get = dataset.__getitem__

    def __len__(self):
        return SIZE

    def __getitem__(self, index):
        return self.get(index)


class Twice(IterableDataset):
    def __init__(self, stream):
        self.stream = stream

    def __iter__(self):
        yield from self.stream
        yield from self.stream


def prefetched(items):
    """A thread begins on them at once, and keeps a little ahead."""

    def fill():
        for item in items():
            ahead.put(item)
        ahead.put(None)

    ahead = Queue(1)
    Thread(target=fill, daemon=True).start()
    return iter(ahead.get, None)


class TwiceOnAThread(Twice):
    def __iter__(self):
        return prefetched(super().__iter__)


class TwiceThroughALoader(Twice):
    def __init__(self, stream):
        super().__init__(DataLoader(stream, None))


class Late(tr.IterableRecordDataset):
    """The second worker begins each pass after its parent has had the first one's batch."""

    def __iter__(self):
        time.sleep(0.2 * get_worker_info().id)
        return super().__iter__()


class LateGenerator(Late):
    def __iter__(self):
        yield from super().__iter__()


class LateOnAThread(Late):
    def __iter__(self):
        return prefetched(super().__iter__)


LATE = [Late, LateGenerator, LateOnAThread]


@pytest.fixture
def dataset(tmp_path):
    return numbered(tmp_path / "data", SIZE)


@pytest.fixture
def epochs(dataset):
    return [drawn(dataset, epoch) for epoch in range(8)]


def stream_of(dataset, **options):
    return tr.IterableRecordDataset(dataset, 2, **options)


LOADERS = {
    "Subset": lambda data, **workers: DataLoader(Subset(data, range(SIZE)), 4, **workers),
    "ConcatDataset": lambda data, **workers: DataLoader(ConcatDataset([data]), 4, **workers),
    "a wrapper, unbatched": lambda data, **workers: DataLoader(Opaque(data), None, **workers),
    "one batch": lambda data, **workers: DataLoader(data, SIZE, **workers),
    "a list of batches": lambda data, **workers: DataLoader(
        data, batch_sampler=[range(4), range(4, SIZE)], **workers
    ),
    "weights": lambda data, **workers: DataLoader(
        data, 4, sampler=WeightedRandomSampler([1] * SIZE, SIZE, False), **workers
    ),
    "a stream": lambda data, **workers: DataLoader(stream_of(data), None, **workers),
}


@pytest.mark.slow
@any_workers
@pytest.mark.parametrize("make_loader", LOADERS.values(), ids=LOADERS)
def test_each_pass_is_the_next_epoch(dataset, epochs, make_loader, workers):
    loader = make_loader(with_draw(dataset), **workers)
    assert [sorted(ids(loader)) for _ in range(3)] == epochs[:3]


@pytest.mark.slow
def test_passes_reach_a_spawned_persistent_worker(dataset, epochs):
    options = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"}
    loader = DataLoader(Opaque(mapped := with_draw(dataset)), 4, **options)
    assert [ids(loader), ids(loader)] == epochs[:2]
    mapped.set_epoch(6)
    assert ids(loader) == epochs[6]


def test_a_persistent_worker_that_sat_out_a_pass_has_not_lost_count(dataset, epochs):
    batches = [[0], [1], [2]]
    options = {"num_workers": 4, "persistent_workers": True}
    loader = DataLoader(Opaque(with_draw(dataset)), batch_sampler=batches, **options)
    ids(loader), ids(loader)
    batches.append(range(3, SIZE))
    assert ids(loader) == epochs[2]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_new_loader_wrapper_or_view_for_each_epoch_goes_on(dataset, epochs, workers):
    mapped = with_draw(dataset)
    each = [mapped, mapped, Subset(mapped, range(SIZE)), mapped.select(slice(None))]
    assert [ids(DataLoader(data, 4, num_workers=workers)) for data in each] == epochs[:4]
    assert ids([mapped.read_batch(range(SIZE))]) == epochs[3]
    assert ids(DataLoader(with_draw(dataset), 4)) == epochs[0]


def test_validation_between_epochs_takes_none_from_training(dataset, epochs):
    mapped = with_draw(dataset)
    training = DataLoader(Subset(mapped, range(6)), 2)
    for epoch in range(3):
        assert ids(training) == epochs[epoch][:6]
        ids(DataLoader(Subset(mapped, [6, 7]), 1))


@pytest.mark.slow
@any_workers
@pytest.mark.parametrize("kind", ["Subset", "a stream"])
def test_a_look_is_free_but_a_loop_of_looks_moves_on(dataset, epochs, kind, workers):
    loader = LOADERS[kind](with_draw(dataset), **workers)
    iter(loader)
    next(iter(loader))
    assert ids(loader) == epochs[0]
    looks = [ids([next(iter(loader))])[0] for _ in range(3)]
    assert looks == [epochs[1][0], epochs[1][0], epochs[2][0]]


@pytest.mark.slow
@pytest.mark.parametrize("kind", LATE)
@pytest.mark.parametrize("loader_kind", [DataLoader, tr.RecordLoader])
def test_a_worker_that_begins_a_look_when_it_is_over_stays_in_step(
    dataset, epochs, kind, loader_kind
):
    stream = kind(with_draw(dataset), 2)
    loader = loader_kind(stream, batch_size=None, **WORKERS["persistent workers"])
    for epoch in range(2):
        next(iter(loader))
        assert ids(loader) == epochs[epoch]


@pytest.mark.slow
@pytest.mark.parametrize("kind", LATE)
@pytest.mark.parametrize("workers", [{}, {"persistent_workers": True}], ids=["new", "persistent"])
def test_set_epoch_does_not_reach_a_late_worker_of_a_pass_that_has_begun(
    dataset, epochs, kind, workers
):
    loader = DataLoader(stream := kind(with_draw(dataset), 2), None, num_workers=2, **workers)
    for epoch in (3, 1):
        stream.set_epoch(epoch)
        batches = iter(loader)
        stream.set_epoch(7)
        assert ids(batches) == epochs[epoch]


@any_workers
def test_set_epoch_reaches_a_stream_that_earlier_passes_did_not_come_to(dataset, epochs, workers):
    streams = [tr.IterableRecordDataset(with_draw(dataset)) for _ in range(2)]
    loader = DataLoader(ChainDataset(streams), None, **workers)
    next(iter(loader))
    for stream in streams:
        stream.set_epoch(4)
    assert ids(loader) == epochs[4] * 2


def test_looks_that_use_up_an_epoch_on_one_of_several_ranks_are_refused(dataset):
    loader = DataLoader(stream := stream_of(dataset, shuffle=True, rank=0, world_size=2), None)
    next(iter(loader)), next(iter(loader))
    with pytest.raises(RuntimeError, match="twice in a row taken one batch"):
        ids(loader)
    stream.set_epoch(0)
    assert len(ids(loader)) == SIZE // 2


@pytest.mark.slow
@any_workers
def test_a_samplers_epoch_comes_before_the_passes_and_set_epoch_before_both(
    dataset, epochs, workers
):
    wrapper = Opaque(mapped := with_draw(dataset))
    sampler = DistributedSampler(wrapper, 1, 0, shuffle=False)
    loader = DataLoader(wrapper, 4, sampler=sampler, **workers)
    assert [ids(loader), ids(loader)] == epochs[:2]  # Nobody sets it, so it tells nothing.
    for epoch in (5, 5, 0):
        sampler.set_epoch(epoch)
        assert ids(loader) == epochs[epoch]
    mapped.set_epoch(3)
    sampler.set_epoch(6)
    assert ids(loader) == epochs[3]


def test_set_epoch_holds_for_views_made_before_and_after(dataset, epochs):
    mapped = with_draw(dataset)
    before = tr.concat([Subset(mapped, range(SIZE))])
    dataset.set_epoch(5)
    for view in (mapped, before, mapped.select(slice(None)), with_draw(dataset)):
        assert ids(DataLoader(view, 4)) == ids(view) == epochs[5]


def test_a_views_set_epoch_is_seen_by_its_dataset_but_binds_no_other_part(dataset, epochs):
    mapped = with_draw(dataset)
    training, validation = mapped.select(slice(6)), mapped.select(slice(6, None))
    validation.set_epoch(2)
    assert ids(mapped) == epochs[2]
    loader = DataLoader(training, 2)
    assert [ids(loader), ids(loader)] == [epochs[2][:6], epochs[3][:6]]
    assert ids(validation) == epochs[2][6:]


@pytest.mark.parametrize(
    "copied", [copy.copy, copy.deepcopy, lambda d: pickle.loads(pickle.dumps(d))]
)
def test_a_copy_starts_in_the_same_epoch_and_then_has_its_own(dataset, epochs, copied):
    (mapped := with_draw(dataset)).set_epoch(2)
    twin = copied(mapped)
    assert ids(twin) == epochs[2]
    twin.set_epoch(3)
    assert (ids(mapped), ids(twin)) == (epochs[2], epochs[3])


def test_a_plain_loop_over_a_stream_moves_on_unless_it_only_looked(dataset, epochs):
    stream = stream_of(with_draw(dataset))
    next(iter(stream)), next(iter(stream))
    assert [ids(stream), ids(islice(stream, 2)), ids(stream)] == [
        epochs[0],
        epochs[1][:4],
        epochs[2],
    ]
    stream.set_epoch(6)
    assert ids(stream) == ids(stream) == epochs[6]


@any_workers
@pytest.mark.parametrize("kind", [Twice, TwiceOnAThread, TwiceThroughALoader])
def test_a_wrapper_that_repeats_a_stream_gets_a_new_epoch_each_time(dataset, epochs, kind, workers):
    loader = DataLoader(kind(stream_of(with_draw(dataset))), None, **workers)
    assert ids(loader) == epochs[0] + epochs[1]


def test_set_epoch_reaches_the_later_repeats_of_a_pass(dataset, epochs):
    stream = tr.IterableRecordDataset(with_draw(dataset))
    batches = iter(DataLoader(Twice(stream), None, num_workers=1))
    stream.set_epoch(5)
    assert ids(batches) == epochs[0] + epochs[5]
