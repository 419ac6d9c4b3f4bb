import random

import numpy as np
import pytest

from tests.order.plans import draws_of, held_by, plan_of
from torchrecords._order.plan import Sharing
from torchrecords._order.rounds import Layout


def random_case(rng):
    size = rng.choice([1, 7, 96, 203])
    layout = Layout(
        "window", rng.randint(2, 20), rng.randint(2, 12), rng.randint(0, 7), rng.randint(1, 14)
    )
    options = {"seed": rng.randrange(99), "room": rng.choice([20, 60, 10**6])}
    if rng.random() < 0.4:
        sizes = [rng.choice([1, 3, 50, 700]) for _ in range(rng.randint(1, 6))]
        weights = [rng.choice([1, 1, 2, 9]) for _ in sizes]
        options["draws"] = draws_of(sizes, weights, size, rng.randint(1, 9))
    elif rng.random() < 0.3:
        options["edges"] = np.unique([0, size, *rng.choices(range(size), k=9)])
    return size, layout, options


@pytest.mark.parametrize("seed", range(20))
def test_a_step_has_the_same_samples_on_any_ranks(seed):
    size, layout, options = random_case(random.Random(seed))
    found = []
    for ranks in (1, 3, 4, 12):
        plan = plan_of(size, layout, ranks, 12 // ranks, remainder="keep", **options)
        shares = [plan.rank_samples(rank).tolist() for rank in range(ranks)]
        starts = range(0, len(shares[0]), plan.batch)
        found.append([sorted(n for s in shares for n in s[at : at + plan.batch]) for at in starts])
    assert found[0] == found[1] == found[2] == found[3]
    assert len({number for step in found[0] for number in step}) == size


@pytest.mark.parametrize("seed", range(30))
def test_the_workers_windows_hold_their_ranks_samples_once(seed):
    rng = random.Random(seed)
    size, layout, options = random_case(rng)
    topology = ranks, _, workers = rng.randint(1, 4), rng.randint(1, 6), rng.randint(2, 4)
    options |= {"position": rng.randrange(size), "remainder": rng.choice(["even", "pad", "drop"])}
    rank = rng.randrange(ranks)
    turns, parts, regrouped = (
        plan_of(size, layout, *topology, sharing=sharing, **options) for sharing in Sharing
    )
    expected = turns.rank_samples(rank)
    joined = np.full(len(expected), -1)
    for worker in range(workers):
        count = turns.count(rank, worker)
        assert np.array_equal(held_by(turns, rank, worker), turns.samples(rank, worker, 0, count))
        assert len(held_by(regrouped, rank, worker)) == count
        windows = list(parts.windows(rank, worker, 0))
        assert (np.diff(np.concatenate([[], *(window.places for window in windows)])) > 0).all()
        for window in windows:
            joined[window.places] = window.samples
        for plan in (turns, regrouped):
            later = [n for window in plan.windows(rank, worker, 2) for n in window.samples]
            assert later == held_by(plan, rank, worker)[plan.first_item(rank, worker, 2) :].tolist()
    assert np.array_equal(joined, expected)
    held = np.concatenate([held_by(regrouped, rank, worker) for worker in range(workers)])
    assert sorted(held) == sorted(expected)


@pytest.mark.parametrize("sharing", [Sharing.PARTS, Sharing.REGROUPED])
@pytest.mark.parametrize(
    ("ranks", "batch", "workers"), [(3, 4, 1), (11, 7, 1), (3, 12, 3), (1, 9, 2)]
)
def test_a_block_is_read_by_about_one_process(ranks, batch, workers, sharing):
    lanes, block, size = 16 * ranks, 64, 40_000
    layout = Layout("window", block, lanes, (lanes - 1).bit_length() + 3, ranks * batch)
    plan = plan_of(size, layout, ranks, batch, workers, room=16 * block, sharing=sharing)
    windows = [w for r in range(ranks) for n in range(workers) for w in plan.windows(r, n, 0)]
    touched = sum(len(np.unique(window.samples // 4)) for window in windows)
    assert touched < 1.1 * size / 4


def test_any_stretch_of_a_mixture_has_its_weights():
    weights = np.array([50, 30, 15, 4, 1])
    draws = draws_of([10_000] * 5, weights.tolist(), 20_000, block=50)
    plan = plan_of(20_000, Layout("window", 50, 32, 8, 200), 1, 200, draws=draws)
    sources, *_ = draws.resolved(plan.rank_samples(0), np.zeros(20_000, np.int64))
    for step in sources.reshape(-1, 200):
        assert np.abs(np.bincount(step, minlength=5) - 2 * weights).max() <= 3
