from itertools import islice

import numpy as np
import pytest
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import documents, ids, numbered


@pytest.fixture
def sources(tmp_path):
    """The thousands of an id say which source it is from."""
    return [numbered(tmp_path / str(n), size, 1000 * n) for n, size in enumerate([7, 50, 300])]


@pytest.mark.parametrize("advance", [False, True])
def test_each_source_runs_through_whole_shuffled_passes(sources, advance):
    mixed = tr.MixedDataset(sources, [5, 3, 2], length=5000, advance=advance)
    drawn = np.array(ids(DataLoader(mixed, 64)))
    assert np.abs(np.bincount(drawn // 1000) - [2500, 1500, 1000]).max() <= 5
    for number, source in enumerate(sources):
        own = drawn[drawn // 1000 == number] % 1000
        passes = own[: len(own) // len(source) * len(source)].reshape(-1, len(source))
        assert (np.sort(passes) == np.arange(len(source))).all()
        assert len({tuple(order) for order in passes}) > len(passes) // 2
    assert (ids([mixed[4321]]), mixed.locate(4321).record) == ([drawn[4321]], drawn[4321] % 1000)
    assert ids(tr.IterableRecordDataset(mixed, 33)) == drawn.tolist()
    assert (
        ids([tr.MixedDataset(sources, [5, 3, 2], length=99, seed=1).read_batch(range(99))])
        != drawn[:99].tolist()
    )


@pytest.mark.parametrize("weights", [[1, 1, 0], [1, 1, 2], [1, 1, 1]])
@pytest.mark.parametrize(("ranks", "batch_size"), [(2, 1), (3, 1), (4, 2)])
def test_every_rank_sees_the_stated_proportions(sources, weights, ranks, batch_size):
    mixed = tr.MixedDataset(sources, weights, length=12_000)
    for rank in range(ranks):
        stream = tr.IterableRecordDataset(mixed, batch_size, rank=rank, world_size=ranks)
        drawn = mixed.read_batch(stream.indices())["id"].numpy() // 1000
        assert np.bincount(drawn, minlength=3) / len(drawn) == pytest.approx(
            np.divide(weights, sum(weights)), abs=0.03
        )


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", [False, True, "window"])
def test_a_mixture_shards_and_resumes(sources, shuffle):
    mixed = tr.MixedDataset(sources, [1, 1, 1], length=200)
    first = tr.RecordLoader(tr.IterableRecordDataset(mixed, 8, shuffle=shuffle), num_workers=2)
    seen = ids(islice(first, 5))
    for rank in range(2):
        loader = tr.RecordLoader(
            tr.IterableRecordDataset(mixed, 5, shuffle=shuffle, rank=rank, world_size=2)
        )
        loader.load_state_dict(first.state_dict())
        seen += ids(loader)
    assert sorted(seen) == sorted(ids([mixed.read_batch(range(200))]))
    other = tr.IterableRecordDataset(
        tr.MixedDataset(sources, [1, 1, 2], length=200), 8, shuffle=shuffle
    )
    with pytest.raises(ValueError, match="other data"):
        tr.RecordLoader(other).load_state_dict(first.state_dict())


def test_without_advance_every_epoch_has_the_same_draws(sources):
    mixed = tr.MixedDataset(sources, [1, 1, 1], advance=False)
    loader = tr.RecordLoader(tr.IterableRecordDataset(mixed, 50, shuffle=True))
    first, second = ids(loader), ids(loader)
    assert (len(first), sorted(first)) == (357, sorted(second))
    assert first != second


@pytest.mark.parametrize("advance", [False, True])
def test_a_state_is_refused_after_an_inner_mixtures_length_changes(sources, advance):
    def loader(length):
        inner = tr.MixedDataset(sources[:2], [1, 1], length=length, advance=advance)
        outer = tr.MixedDataset([inner, sources[2]], [1, 1], length=100, advance=advance)
        return tr.RecordLoader(tr.IterableRecordDataset(outer, 10))

    with pytest.raises(ValueError, match="other data"):
        loader(30).load_state_dict(loader(20).state_dict())


@pytest.mark.parametrize("weights", [[1, 1], [0, 0, 0], [1, -1, 1], [1, 1, float("nan")]])
def test_weights_that_cannot_work_are_refused(sources, weights):
    with pytest.raises(ValueError, match="weights"):
        tr.MixedDataset(sources, weights)


def test_an_empty_source_cannot_be_drawn_from(sources, tmp_path):
    with pytest.raises(ValueError, match="empty"):
        tr.MixedDataset([sources[0], numbered(tmp_path / "empty", 0)], [1, 1])


def test_buckets_do_not_mix_with_single_samples(tmp_path):
    stored = documents(tmp_path / "data", [2, 1, 4])
    with pytest.raises(ValueError, match="bucket on all"):
        tr.MixedDataset([stored.bucket("tokens", 4), stored], [1, 1])
