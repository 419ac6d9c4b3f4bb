"""The kernels that plan packs, against their twins."""

import numpy as np
import pytest

from tests.support import needs_native
from torchrecords import _kernels as native
from torchrecords._kernels import packing

pytestmark = needs_native


def planned(kernels, lengths, capacity, method, salts):
    ends, counts, places = np.zeros((3, len(lengths)), np.int64)
    groups = kernels.plan_groups(lengths, capacity, method, ends, counts)
    edges, counts = np.r_[0, ends[:groups]], counts[:groups]
    failed = kernels.arrange_groups(
        lengths, edges, counts, salts[:groups], capacity, method, places
    )
    return failed, edges.tolist(), counts.tolist(), places.tolist()


@pytest.mark.parametrize("method", [packing.WHOLE, packing.SPLIT, packing.BUCKETS])
@pytest.mark.parametrize("capacity", [1, 2, 63, 2048, 1 << 22])
def test_plans_equal_the_twins_and_always_have_their_groups_counts(method, capacity):
    rng = np.random.default_rng(capacity)
    longest = 200 * capacity if method == packing.SPLIT else capacity
    for lengths in [
        rng.integers(longest + 1, size=400),
        (rng.lognormal(-2, 1, 900) * capacity).clip(0, longest).astype(np.int64),
        rng.choice([0, capacity // 2, capacity // 2 + 1, longest], 300),
        np.zeros(5, np.int64),
        np.zeros(0, np.int64),
    ]:
        salts = rng.integers(2**64, size=len(lengths), dtype=np.uint64)
        plan = planned(native, lengths, capacity, method, salts)
        assert plan == planned(packing, lengths, capacity, method, salts)
        assert plan[0] == -1


@pytest.mark.parametrize("method", [packing.WHOLE, packing.SPLIT, packing.BUCKETS])
@pytest.mark.parametrize("count", [0, 1, 500])
def test_a_count_that_the_lengths_do_not_give_is_reported(method, count):
    lengths, edges, salts = np.full(100, 5), np.array([0, 100]), np.zeros(1, np.uint64)
    out = np.empty_like(lengths)
    assert native.arrange_groups(lengths, edges, np.array([count]), salts, 8, method, out) == 0


@pytest.mark.parametrize(
    ("lengths", "edges"),
    [([9], [0, 1]), ([-1], [0, 1]), ([1], [0, 2]), ([1], [1, 0]), ([1], [-1, 1])],
)
def test_lengths_and_edges_out_of_range_never_touch_other_memory(lengths, edges):
    arguments = np.array(lengths), np.array(edges), np.array([1]), np.zeros(1, np.uint64)
    try:
        assert native.arrange_groups(*arguments, 8, packing.WHOLE, np.zeros(1, np.int64)) == 0
    except ValueError as error:
        assert str(error)
