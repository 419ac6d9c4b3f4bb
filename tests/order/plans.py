"""Plans of order 2 over bare numbers, with no files."""

import numpy as np

from torchrecords._order.draws import Draws
from torchrecords._order.orders import order_of_draws, order_of_samples
from torchrecords._order.plan import Sharing
from torchrecords._order.progress import Progress
from torchrecords._order.step_plan import StepPlan
from torchrecords._order.steps import Steps


def plan_of(
    size,
    layout,
    ranks=1,
    batch=1,
    workers=1,
    *,
    position=0,
    remainder="even",
    room=1 << 30,
    sharing=Sharing.TURNS,
    seed=0,
    draws=None,
    edges=None,
):
    if draws:
        order = order_of_draws(draws, seed, 0, layout, None, outright=True)
    else:
        order = order_of_samples(size, seed, 0, layout, lambda numbers: numbers, edges)
    steps = Steps(position, size, ranks, batch, remainder)
    return StepPlan(
        Progress(0, size, position, layout=layout), order, steps, workers, room, sharing
    )


def draws_of(sizes, weights, length, block=1):
    names = list(map(str, range(len(sizes))))
    return Draws(names, sizes, [min(block, size) for size in sizes], {0: weights}, length, (0,))


def held_by(plan, rank, worker):
    windows = [window.samples for window in plan.windows(rank, worker, 0)]
    return np.concatenate([np.arange(0), *windows])
