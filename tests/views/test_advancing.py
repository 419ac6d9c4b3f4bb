import gzip
import sys
from itertools import islice, pairwise

import numpy as np
import pytest

import torchrecords as tr
from tests.support import epoch_in_stages, ids, noise, numbered, source_of

SIZES = [7, 50, 300]


@pytest.fixture
def sources(tmp_path):
    """The thousands of an id say which source it is from."""
    return [numbered(tmp_path / str(n), size, 1000 * n) for n, size in enumerate(SIZES)]


def loader_of(mixed, batch_size=32, **options):
    return tr.RecordLoader(tr.IterableRecordDataset(mixed, batch_size, **options))


def shares(numbers, count=3):
    return np.bincount(np.array(numbers) // 1000, minlength=count) / len(numbers)


@pytest.mark.parametrize("shuffle", [False, True, "global"])
@pytest.mark.parametrize("weights", [[5, 3, 2], {0: [1, 0, 9], 2: [0, 1, 1], 3: [1, 1, 1]}])
def test_after_any_epoch_a_sources_counts_differ_by_one_at_most(sources, weights, shuffle):
    mixed = tr.MixedDataset(sources, weights, length=333, advance=True)
    loader, counts = loader_of(mixed, shuffle=shuffle), np.zeros(3000, int)
    for _ in range(6):
        np.add.at(counts, ids(loader), 1)
        assert [np.ptp(counts[1000 * n :][:size]) <= 1 for n, size in enumerate(SIZES)] == [
            True
        ] * 3
    assert counts.sum() == 6 * 333
    assert counts[2000:2300].min() >= 1


def test_sources_read_in_blocks_are_covered_as_evenly(tmp_path):
    source = numbered(tmp_path / "data", 900, filler=8000)
    loader = loader_of(tr.MixedDataset([source], [1], length=600, advance=True), shuffle=True)
    epochs = [ids(loader) for _ in range(3)]
    assert len(set(epochs[0])) == 600
    assert np.bincount(np.concatenate(epochs)).tolist() == [2] * 900


def test_each_phase_has_its_weights(sources):
    phases = {0: [3, 1, 0], 2: [0, 1, 1]}
    loader = loader_of(tr.MixedDataset(sources, phases, length=400, advance=True), shuffle=True)
    found = [shares(ids(loader)).tolist() for _ in range(4)]
    assert found == [[0.75, 0.25, 0]] * 2 + [[0, 0.5, 0.5]] * 2


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("ranks", "workers"), [(1, 0), (4, 0), (2, 2)])
def test_each_global_step_is_close_to_the_weights(sources, shuffle, ranks, workers):
    mixed = tr.MixedDataset(sources, [6, 3, 1], length=6400, advance=True)
    options = {"shuffle": shuffle, "world_size": ranks, "window_bytes": 50_000}
    streams = [
        tr.IterableRecordDataset(mixed, 64 // ranks, rank=r, **options) for r in range(ranks)
    ]
    loaders = [tr.RecordLoader(stream, num_workers=workers) for stream in streams]
    errors = [shares(ids(step)) - [0.6, 0.3, 0.1] for step in zip(*loaders, strict=True)]
    assert np.abs(errors).max() <= 4 / 64  # Independent draws would be off by 9 or more somewhere.


@pytest.mark.parametrize("ranks", [2, 3, 4])
@pytest.mark.parametrize("weights", [[1, 1, 0], [1, 1, 2], [1, 1, 1]])
def test_ranks_that_take_single_samples_all_see_the_weights(sources, weights, ranks):
    mixed = tr.MixedDataset(sources, weights, length=12_000, advance=True)
    mixed.set_epoch(0)
    for rank in range(ranks):
        numbers = tr.IterableRecordDataset(mixed, rank=rank, world_size=ranks).indices()
        found = shares(ids([mixed.read_batch(numbers)]))
        assert found == pytest.approx(np.divide(weights, sum(weights)), abs=0.04)


def test_a_hundred_sources_have_their_shares(tmp_path):
    every, weights = numbered(tmp_path / "data", 1000), np.arange(100) % 7
    sources = [every.select(slice(10 * n, 10 * n + 10)) for n in range(100)]
    mixed = tr.MixedDataset(sources, weights, length=20 * weights.sum(), advance=True)
    counts = np.bincount(np.array(ids(loader_of(mixed, 500, shuffle=True))) // 10)
    assert np.abs(counts - 20 * weights).max() <= 1


@pytest.mark.parametrize("advance", [False, True])
def test_source_key_holds_the_sources_number(sources, advance):
    given = [sources[0], sources[1].map(dict), sources[2].select(slice(9))]
    mixed = tr.MixedDataset(given, [1, 1, 1], length=90, advance=advance, source_key="source")
    for item in [*loader_of(mixed), *loader_of(mixed, None)]:
        assert item["source"].tolist() == (item["id"] // 1000).tolist()


def test_a_source_key_that_is_taken_is_an_error(sources):
    with pytest.raises(tr.FeatureError, match="'id' already"):
        tr.MixedDataset(sources, [1, 1, 1], advance=True, source_key="id")[0]


@pytest.mark.parametrize("later", [{}, {2: [0, 0, 1]}, {3: [1, 2, 3], 9: [1, 0, 0]}])
def test_a_state_loads_after_a_phase_that_has_not_begun_is_changed(sources, later):
    def mixture(later):
        return tr.MixedDataset(
            sources, {0: [1, 1, 1], 1: [1, 2, 1], **later}, length=90, advance=True
        )

    loader = loader_of(mixture({2: [5, 1, 1]}), 9, shuffle=True)
    list(loader)
    before = loader.state_dict()
    seen, state = epoch_in_stages(mixture({2: [5, 1, 1]}), [(2, 4, 3)], before, shuffle=True)
    rest, _ = epoch_in_stages(mixture(later), [(3, 2, None)], state, shuffle=True)
    assert sorted(sample["id"] for sample in seen + rest) == sorted(ids(loader))


def test_a_phase_may_be_added_for_the_epoch_that_a_state_is_about_to_begin(sources):
    loader = loader_of(tr.MixedDataset(sources, [1, 1, 1], length=90, advance=True))
    list(loader)
    resumed = loader_of(
        tr.MixedDataset(sources, {0: [1, 1, 1], 1: [0, 1, 0]}, length=90, advance=True)
    )
    resumed.load_state_dict(loader.state_dict())
    assert shares(ids(resumed)).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"weights": [1, 1, 2]}, "weights="),
        ({"weights": {0: [1, 1, 1], 1: [1, 0, 1]}}, "weights="),
        ({"length": 91}, "length=90"),
        ({"seed": 1}, "seed=0"),
        ({"advance": False}, "advance=True"),
    ],
)
def test_a_state_from_another_mixture_says_what_differs(sources, changed, words):
    options = {"weights": [1, 1, 1], "length": 90, "advance": True}
    loader = loader_of(tr.MixedDataset(sources, **options))
    list(loader)
    list(islice(loader, 2))
    with pytest.raises(ValueError, match=f"other data.*{words}"):
        loader_of(tr.MixedDataset(sources, **options | changed)).load_state_dict(
            loader.state_dict()
        )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": {0: [1, 1, 1]}, "advance": False}, "need advance=True"),
        ({"weights": {1: [1, 1, 1]}, "advance": True}, "start at epoch 0"),
        ({"weights": {0: [1, 1, 1], 2: [1, 1]}, "advance": True}, "3 datasets and 2 weights"),
        ({"weights": {0: [1, 1, 1], -1: [1, 1, 1]}, "advance": True}, "epoch"),
    ],
)
def test_phases_that_cannot_work_are_refused(sources, options, words):
    with pytest.raises(ValueError, match=words):
        tr.MixedDataset(sources, **options)


def test_a_fixed_mixture_of_gzip_files_is_advised_to_advance(tmp_path):
    (tmp_path / "data").write_bytes(gzip.compress(noise(8 << 20), 1))
    source = tr.FixedLengthRecordDataset(tmp_path / "data", 1024)
    with pytest.warns(UserWarning, match="without advance=False") as caught:
        list(tr.MixedDataset([source], [1], length=200, advance=False))
    assert 'shuffle="window"' not in str(caught[0].message)
    assert source_of(source).meter.inflated > 8 << 20


def test_by_default_every_record_is_reached(sources):
    loader = loader_of(tr.MixedDataset(sources, [1, 1, 1]), shuffle=True)
    assert len({number for _ in range(3) for number in ids(loader)}) == sum(SIZES)


@pytest.mark.parametrize("shuffle", [False, True, "window"])
def test_a_short_epoch_draws_from_all_over_a_source(tmp_path, shuffle):
    np.repeat(np.arange(20, dtype="<i4"), 100_000).tofile(tmp_path / "topics")
    source = tr.FixedLengthRecordDataset(tmp_path / "topics", dtype=[("id", "<i4")])
    assert (
        len(set(ids(loader_of(tr.MixedDataset([source], [1], length=480), shuffle=shuffle)))) > 12
    )


def test_which_sources_are_neighbours_is_random(tmp_path):
    every = numbered(tmp_path / "data", 60)
    mixed = tr.MixedDataset([every.select([n]) for n in range(60)], [1] * 60, length=3000)
    drawn = ids(loader_of(mixed, 100, shuffle=True))
    assert len(set(pairwise(drawn))) > 1800  # Independent draws give about 2,030.


@pytest.mark.parametrize("advance", [False, True])
def test_two_inner_mixtures_do_not_read_a_shared_source_in_step(sources, advance):
    inner = [tr.MixedDataset([sources[2]], [1], length=20, advance=advance) for _ in range(2)]
    assert len(set(ids(loader_of(tr.MixedDataset(inner, [1, 1]))))) > 34


def test_a_very_long_mixture_keeps_its_weights_and_an_endless_one_is_refused(sources):
    loader = loader_of(tr.MixedDataset(sources, [3, 1, 0], length=10**15), 400, shuffle=True)
    loader.set_epoch(500)
    loader.skip(10**12)
    assert shares(ids(islice(loader, 2))).tolist() == [0.75, 0.25, 0]
    with pytest.raises(ValueError, match="smaller length"):
        tr.MixedDataset(sources, [3, 1, 0], length=sys.maxsize)
