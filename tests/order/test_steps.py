from itertools import product

import numpy as np
import pytest

from tests.order.plans import plan_of
from torchrecords._order.rounds import Layout


def batches_by_rank(size, ranks, batch, remainder):
    plan = plan_of(size, Layout("none"), ranks, batch, remainder=remainder)
    shares = []
    for rank in range(ranks):
        samples, short_end = plan.rank_samples(rank).tolist(), plan.short_batch_end(rank, 0)
        assert len(samples) == plan.count(rank, 0)
        stretches = [samples] if short_end is None else [samples[:short_end], samples[short_end:]]
        shares.append([s[at : at + batch] for s in stretches for at in range(0, len(s), batch)])
        assert len(shares[-1]) == plan._steps.count_for(rank)
    return shares, sum(map(plan.padding, range(ranks)))


@pytest.mark.parametrize("remainder", ["even", "pad", "drop", "keep"])
def test_each_remainder_ends_an_epoch_as_it_says(remainder):
    for size, ranks, batch in product(range(15), range(1, 5), range(1, 4)):
        shares, padding = batches_by_rank(size, ranks, batch, remainder)
        seen = [number for share in shares for step in share for number in step]
        kept = size - size % (ranks * batch) * (remainder == "drop")
        assert sorted(set(seen)) == list(range(kept))
        assert len(seen) == kept + padding
        assert remainder == "keep" or len(set(map(len, shares))) == 1
        if remainder == "even":
            assert not padding or batch == 1 or size < ranks
        if remainder == "pad":
            assert len({sum(map(len, share)) for share in shares}) == 1
        if remainder == "drop":
            assert {len(step) for share in shares for step in share} <= {batch}
        if remainder == "keep":
            assert not padding


def test_a_last_step_with_too_few_samples_borrows_from_the_one_before():
    shares, _ = batches_by_rank(13, 3, 2, "even")
    assert shares == [[[0, 1], [6, 7], [10]], [[2, 3], [8], [11]], [[4, 5], [9], [12]]]


def test_a_resume_before_a_borrowing_step_ends_as_the_unbroken_run():
    whole = plan_of(13, Layout("global"), 3, 2)
    for step in (1, 2):
        resumed = plan_of(13, Layout("global"), 3, 2, position=whole.after(step).position)
        assert np.array_equal(resumed.step_samples(0), whole.step_samples(step))
