"""What every view promises, alone and nested. A new view joins by an entry in VIEWS."""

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


class Kind(NamedTuple):
    make: Callable
    model: Callable | None = None  # The same on a list, unless chance has a say.
    is_dense: bool = True  # Whether an epoch uses each record about once.


def negated(sample):
    return {**sample, "tokens": -sample["tokens"]}


def negated_lists(value):
    return list(map(negated_lists, value)) if isinstance(value, list) else -value


def with_noise(sample, rng):
    return {**sample, "noise": rng.integers(1 << 40)}


def scattered(size):
    return np.random.default_rng(size).permutation(np.r_[:size, : size // 8])


def pairs_in(samples):
    return [
        {**sample, "tokens": sample["tokens"][step : step + 2], "step": step}
        for sample in samples
        for step in range(0, len(sample["tokens"]) - 1, 5)
    ]


def halves(dataset):
    middle = (len(dataset) + 1) // 2
    return [dataset.select(slice(middle)), dataset.select(slice(middle - 1, None))]


LENGTH = 700  # Of a pack. No record is longer.
VIEWS = {
    "stored": Kind(lambda d: d, lambda s: s),
    "slice": Kind(lambda d: d.select(slice(None, None, -2)), lambda s: s[::-2]),
    "mask": Kind(
        lambda d: d.select(np.arange(len(d)) % 5 != 3),
        lambda s: [sample for n, sample in enumerate(s) if n % 5 != 3],
    ),
    "indices": Kind(
        lambda d: d.select(scattered(len(d))), lambda s: [s[n] for n in scattered(len(s))]
    ),
    "split": Kind(lambda d: d.split(0.8, 0.2)[0]),
    "concat": Kind(
        lambda d: tr.concat([d.select(slice(9, None)), d.select([]), d.select(slice(9))]),
        lambda s: s[9:] + s[:9],
    ),
    "map": Kind(
        lambda d: d.map(negated), lambda s: [x | {"tokens": negated_lists(x["tokens"])} for x in s]
    ),
    "seeded map": Kind(lambda d: d.map(with_noise, seed=1)),
    "pack": Kind(lambda d: d.pack("tokens", LENGTH)),
    "split pack": Kind(lambda d: d.pack("tokens", LENGTH // 3, split=True)),
    "bucket": Kind(lambda d: d.bucket("tokens", LENGTH)),
    "spans": Kind(lambda d: d.spans("tokens", 2, hop=5), pairs_in),
    "mixture": Kind(lambda d: tr.MixedDataset(halves(d), [2, 1], length=len(d)), is_dense=False),
    "advancing": Kind(lambda d: tr.MixedDataset(halves(d), [1, 1], advance=True)),
}
CUTTING = {"pack", "split pack", "bucket", "spans"}
UNSTEADY = {"seeded map", "pack", "split pack", "bucket", "mixture", "advancing"}


def random_nesting(seed):
    """Records are cut or packed once at most, and before anything that varies."""
    rng, names = random.Random(seed), []
    while len(names) < 2 + seed % 3:
        name = rng.choice(list(VIEWS)[1:])
        if name not in CUTTING or not (UNSTEADY | CUTTING) & set(names):
            names.append(name)
    return names


NESTINGS = [[name] for name in VIEWS] + [random_nesting(seed) for seed in range(40)]
EPOCH = 2

pytestmark = pytest.mark.filterwarnings("ignore:After .* a record is in", "ignore:A window of")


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
    for kind in map(VIEWS.get, request.param):
        dataset = kind.make(dataset)
        samples = kind.model(samples) if kind.model else samples_in(dataset)
    assert samples
    dataset.set_epoch(EPOCH)
    return Case(dataset, samples, lambda size: None if "bucket" in request.param else size)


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


def test_it_pickles_small_and_says_what_it_is(case):
    pickled = pickle.dumps(case.dataset)
    assert len(pickled) < 12_000
    assert samples_in(pickle.loads(pickled)) == case.samples
    assert f"{len(case.samples):,}" in repr(case.dataset) or ".map(" in repr(case.dataset)


def state_at_epoch(dataset, **options):
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, **options))
    loader.set_epoch(EPOCH)
    return loader.state_dict()


@pytest.mark.parametrize("shuffle", [False, "global", "window"])
def test_each_sample_comes_once_in_equal_steps_through_resumes_on_other_topologies(case, shuffle):
    options = {"shuffle": shuffle, "window_bytes": 20_000}
    stages = [(2, case.batch_size(2), len(case.samples) // 12), (1, None, 1)]
    stages = [*stages[: len(case.samples) - 1], (3, case.batch_size(4), None)]
    state = state_at_epoch(case.dataset, **options)
    delivered, _ = epoch_in_stages(case.dataset, stages, state, **options)
    assert sorted(map(str, delivered)) == sorted(map(str, case.samples))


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


DENSE = [[name] for name, kind in VIEWS.items() if kind.is_dense]
DENSE += [["indices", "pack"], ["mask", "spans", "advancing"]]
DENSE += [["concat", "indices", "split"]]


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
    before, size = meter.inflated, None if "bucket" in names else 64
    for rank in range(2):
        options = {"rank": rank, "world_size": 2, "window_bytes": window_bytes}
        stream = tr.IterableRecordDataset(dataset, size, shuffle=True, **options)
        assert sum(1 for _ in stream) == len(stream)
    assert 0.8 < (meter.inflated - before) / 31.2e6 <= 1.6
