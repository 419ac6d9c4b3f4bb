"""Which records are in one step of a run, by arithmetic alone."""

from .._containers.records import Place
from .._kernels.arrays import Ints
from .._order.order1.plan import set_back
from .._order.progress import Progress
from .._order.steps import Steps
from .._views.keys import Keys
from .._views.walk import places
from .rank import Rank
from .schedule import Schedule
from .sources import handover_before


def trace(
    schedule: Schedule, begun: Progress, rank: Rank, workers: int, epoch: int, step: int
) -> list[list[Place]]:
    """`begun` is where the loader's latest iteration began, or its next will."""
    start = begun if epoch == begun.epoch else begun.at_epoch(epoch)
    steps = _steps_through(schedule, start, rank.world_size)
    if step >= steps.count:
        raise IndexError(f"Epoch {epoch} has {steps.count:,} steps, from 0, and no step {step}.")
    if start.run.order == 1:
        numbers = _in_order_1(schedule, start, rank, workers, steps.edge(step))
    else:
        numbers = _in_order_2(schedule, start._replace(position=steps.edge(step)), rank)
    view, keys = schedule.view_for(start), Keys.of(numbers, epoch)
    return [places(view, keys[row : row + 1]) for row in range(len(keys))]


def _steps_through(schedule: Schedule, start: Progress, ranks: int) -> Steps:
    """The epoch's steps, of which one begins at `start`. A resume may have shifted them."""
    remainder = schedule.remainder
    if start.run.order == 1 and remainder == "even":
        remainder = "pad"
    steps = Steps(0, start.size, ranks, schedule.batch, remainder)
    if start.is_over or steps.edge(steps.holding(start.position)) == start.position:
        return steps
    shift = start.position % (ranks * schedule.batch)
    return Steps(shift, start.size, ranks, schedule.batch, remainder)


def _in_order_1(
    schedule: Schedule, start: Progress, rank: Rank, workers: int, position: int
) -> Ints:
    if start.is_over:  # It no longer says how the epoch was dealt.
        start = start.at_epoch(start.epoch)
    dealt = schedule.plan(start, rank, workers).start
    return schedule.plan(set_back(dealt, position), rank, workers).step_samples(0)


def _in_order_2(schedule: Schedule, start: Progress, rank: Rank) -> Ints:
    if start.run.handover and not handover_before(start):
        raise ValueError(
            "This mixture has changed in the run, and the state that was loaded is from after that "
            "step. Load one from before it, with the mixture as it was then."
        )
    return schedule.plan(start, rank, 1).step_samples(0)
