import json
import random

import numpy as np
import pytest

from torchrecords._order.fixed_draws import draw
from torchrecords._order.geometry import Geometry
from torchrecords._order.order1.plan import MOST_DEALS, DealtPlan, Topology
from torchrecords._order.order1.state import dump_state, read_state
from torchrecords._order.progress import Progress


def test_the_orders_are_a_format():
    """Saved states of order 1 rely on these."""

    def start(size, shuffle):
        plan = DealtPlan(7, Progress(1, size), shuffle, Topology(2, 2, 4, "pad"), Geometry(8, 2000))
        return plan.samples(1, 1, 0, 4).tolist()

    assert start(32, "global") == [5, 18, 11, 8]
    assert start(10**9, "global") == [219925997, 469903102, 319958526, 241758137]
    assert start(100, "window") == [7, 98, 9, 99]
    assert start(10**9, "window") == [384696541, 743136982, 554991082, 199304657]
    drawn = [
        (s, rows.tolist(), r.tolist())
        for s, rows, r, _ in draw(np.arange(8), [3, 5000], [0.5, 0.5], (7,))
    ]
    assert drawn == [(0, [0, 2, 4, 7], [2, 0, 1, 2]), (1, [1, 3, 5, 6], [2050, 3104, 4453, 2418])]


def lane(plan, rank, worker):
    """A lane's records as its windows deliver them, which must be what `records` says."""
    count, found = plan.count(rank, worker), []
    for window, ascending, _ in plan.windows(rank, worker, 0):
        assert ascending.tolist() == sorted(window.tolist())
        assert 0 < len(window) <= plan.geometry.window
        found += window.tolist()
    assert found == plan.samples(rank, worker, 0, count).tolist()
    return found


def steps_of(plan):
    """Each step's records on all ranks, without the padding."""
    ranks, workers, batch = plan.deal[:3]
    steps = {}
    for rank in range(ranks):
        lanes = [lane(plan, rank, worker) for worker in range(workers)]
        total = sum(map(len, lanes))
        batches = [
            lanes[s % workers][s // workers * batch :][:batch] for s in range(-(-total // batch))
        ]
        assert [n for b in batches for n in b] == plan.rank_samples(rank).tolist()
        if plan.padding(rank):
            batches[-1].pop()
        for step, records in enumerate(batches):
            steps.setdefault(step, []).extend(records)
    return list(steps.values())


@pytest.mark.parametrize("shuffle", ["none", "global", "window"])
@pytest.mark.parametrize("seed", range(12))
def test_any_chain_of_resumes_consumes_each_record_once(shuffle, seed):
    rng = random.Random(seed)
    size, consumed = rng.choice([1, 5, 64, 300, 301]), []
    progress = Progress(3, size)
    for last in [False] * rng.randrange(5) + [True]:
        remainder = rng.choice(["pad", "keep"] if last else ["pad", "keep", "drop"])
        topology = Topology(rng.randint(1, 4), rng.randint(1, 3), rng.randint(1, 9), remainder)
        geometry = Geometry(rng.randint(1, 9), rng.randint(9, 50))
        plan = DealtPlan(seed, progress, shuffle, topology, geometry)
        steps = steps_of(plan)
        taken = len(steps) if last else rng.randrange(max(1, len(steps)))
        consumed += [number for step in steps[:taken] for number in step]
        if taken:
            saved = json.loads(json.dumps(dump_state("data", seed, plan.after(taken), shuffle)))
            progress = read_state(saved)[2]
            assert (
                steps_of(DealtPlan(seed, progress, shuffle, topology, Geometry(1, 1)))
                == steps[taken:]
            )
    assert sorted(consumed) == list(range(size))


def test_endless_changes_of_topology_keep_coverage_and_a_small_state():
    progress, consumed = Progress(0, 400), []
    for turn in range(MOST_DEALS + 9):
        plan = DealtPlan(
            0, progress, "window", Topology(1 + turn % 2, 1, 1 + turn % 3, "keep"), Geometry(4, 40)
        )
        consumed += [
            n for rank in range(plan.deal.ranks) for n in plan.samples(rank, 0, 0, plan.deal.batch)
        ]
        progress = plan.after(1)
    consumed += [number for step in steps_of(plan)[1:] for number in step]
    assert sorted(consumed) == list(range(400))
    deals = ((65536, 128, 65536, 10**15, 10**15),) * len(progress.layout.deals)
    huge = progress._replace(layout=progress.layout._replace(deals=deals))
    assert len(json.dumps(dump_state("f" * 16, 2**64, huge, "window"))) < 4096


@pytest.mark.parametrize("remainder", ["keep", "drop"])
def test_a_ranks_records_do_not_depend_on_its_workers(remainder):
    def share(workers):
        topology = Topology(3, workers, 8, remainder)
        return sorted(
            DealtPlan(0, Progress(0, 1001), "window", topology, Geometry(5, 60)).rank_samples(1)
        )

    assert share(1) == share(2) == share(5)
