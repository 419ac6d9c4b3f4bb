"""What every view promises, alone and nested. `test_declarations.py` has more of it."""

import pickle
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import (
    documents,
    epoch_in_stages,
    needs_native,
    open_documents,
    plain,
    source_of,
    unbatched,
)
from tests.views.kinds import BATCHES, CUTTING, NOT_TO_BE_CUT, VIEWS, is_allowed, scattered


def random_nesting(seed):
    rng, names = random.Random(seed), []
    while len(names) < 2 + seed % 3:
        name = rng.choice(list(VIEWS)[1:])
        if is_allowed([*names, name]) and not (name in CUTTING and CUTTING & set(names)):
            names.append(name)
    return names


NESTINGS = [[name] for name in VIEWS] + [random_nesting(seed) for seed in range(20)]
EPOCH = 2

pytestmark = pytest.mark.filterwarnings("ignore:A window of")


def samples_in(dataset):
    dataset.set_epoch(EPOCH)
    return [plain(dataset[number]) for number in range(len(dataset))]


class Case(NamedTuple):
    dataset: tr.RecordDataset
    samples: list
    batch_size: Callable  # None for buckets, which are batches already.


@pytest.fixture(scope="module", params=NESTINGS, ids=", ".join)
def case(request, tmp_path_factory):
    rng, folder = random.Random(str(request.param)), tmp_path_factory.mktemp("records")
    longest = 20 if "spans" in request.param else 300
    for shard, count in enumerate([30, 0, 41]):
        lengths = [rng.randrange(longest) for _ in range(count)]
        documents(folder / f"{shard}", lengths, 100 * shard, rng.choice([None, "GZIP"]))
    dataset = open_documents(folder, index_dir=folder / ".indexes")
    samples = samples_in(dataset)
    for place, name in enumerate(request.param):
        dataset, model = VIEWS[name].make(dataset), VIEWS[name].model
        # A part keeps the packs of the first epoch, and a repeat gets random numbers of its own.
        is_by_chance = name != "map" and NOT_TO_BE_CUT & set(request.param[:place])
        samples = model(samples) if model and not is_by_chance else samples_in(dataset)
    assert samples
    dataset.set_epoch(EPOCH)
    return Case(dataset, samples, lambda size: None if BATCHES & set(request.param) else size)


@pytest.mark.slow
def test_length_and_indexing(case):
    dataset, samples, _ = case
    assert samples_in(dataset) == samples
    assert plain(dataset[-1]) == samples[-1]
    with pytest.raises(IndexError):
        dataset[len(samples)]


def test_a_batch_holds_its_samples_in_the_order_asked(case):
    numbers = scattered(len(case.samples))
    assert unbatched(plain(case.dataset.read_batch(numbers))) == [case.samples[n] for n in numbers]


def test_a_stock_loader(case):
    size = case.batch_size(7)
    items = plain(list(DataLoader(case.dataset, size)))
    assert ([s for batch in items for s in unbatched(batch)] if size else items) == case.samples


def test_locate_names_the_first_record(case):
    for number in {0, len(case.samples) // 2, len(case.samples) - 1}:
        place, sample = case.dataset.locate(number), case.samples[number]
        first = np.ravel(sample["id"])[0] if "id" in sample else abs(sample["tokens"][0]) // 10**6
        assert (int(place.path[-1]), place.record) == divmod(first, 100)


@pytest.mark.slow
def test_it_pickles_small_and_says_what_it_is(case):
    pickled = pickle.dumps(case.dataset)
    assert len(pickled) < 12_000
    assert samples_in(pickle.loads(pickled)) == case.samples
    assert f"{len(case.samples):,}" in repr(case.dataset) or ".map(" in repr(case.dataset)


def state_at_epoch(dataset, **options):
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, **options))
    loader.set_epoch(EPOCH)
    return loader.state_dict()


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", [False, "global", "window"])
def test_each_sample_comes_once_in_equal_steps_through_resumes_on_other_topologies(case, shuffle):
    options = {"shuffle": shuffle, "window_bytes": 20_000}
    stages = [(2, case.batch_size(2), len(case.samples) // 12), (1, None, 1)]
    stages = [*stages[: len(case.samples) - 1], (3, case.batch_size(4), None)]
    state = state_at_epoch(case.dataset, **options)
    delivered, _ = epoch_in_stages(case.dataset, stages, state, **options)
    assert sorted(map(str, delivered)) == sorted(map(str, case.samples))


@pytest.mark.slow
def test_workers_deliver_each_sample_once(case):
    stream = tr.IterableRecordDataset(case.dataset, case.batch_size(3), shuffle=True)
    loader = tr.RecordLoader(stream, num_workers=2)
    loader.set_epoch(EPOCH)
    items = plain(list(loader))
    assert len(items) == len(loader)
    delivered = [s for batch in items for s in unbatched(batch)] if case.batch_size(3) else items
    assert sorted(map(str, delivered)) == sorted(map(str, case.samples))


@pytest.fixture(scope="module")
def large_gzip(tmp_path_factory):
    """32 MB once inflated, most of it beside the features that are read."""
    path, rng = tmp_path_factory.mktemp("large") / "data", np.random.default_rng(0)
    with tr.TFRecordWriter(path, compression_type="GZIP") as writer:
        for number, length in enumerate(rng.integers(400, size=4000)):
            filler = rng.integers(256, size=500, dtype=np.uint8).tobytes() * 15
            writer.write({"id": number, "tokens": np.arange(length), "filler": filler})
    return path


ALIKE = {"split by", "number bucket", "paired pack"}  # These read as another kind does.
DENSE = [[name] for name, kind in VIEWS.items() if kind.is_dense and name not in ALIKE]
DENSE += [["mask", "pack"], ["mask", "spans", "advancing"]]
DENSE += [["concat", "split", "indices"]]


@pytest.mark.slow
@needs_native
@pytest.mark.parametrize(
    ("names", "window_bytes"),
    [*((names, 16 << 20) for names in DENSE), (["split pack", "advancing", "map"], None)],
    ids=str,
)
def test_a_shuffled_epoch_of_a_dense_view_inflates_little_twice(large_gzip, names, window_bytes):
    dataset = stored = open_documents(large_gzip, index_dir=large_gzip.parent / "indexes")
    for name in names:
        dataset = VIEWS[name].make(dataset)
    meter = source_of(stored).meter
    before, size = meter.inflated, None if BATCHES & set(names) else 64
    for rank in range(2):
        options = {"rank": rank, "world_size": 2, "window_bytes": window_bytes}
        stream = tr.IterableRecordDataset(dataset, size, shuffle=True, **options)
        assert sum(1 for _ in stream) == len(stream)
    assert 0.8 < (meter.inflated - before) / 31.2e6 <= 1.6
