"""Where a RecordLoader stands in its epochs: a value, and what each event makes of it."""

from collections.abc import Container
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from .progress import Progress


class Stage(Enum):
    """How `Position.start` came about."""

    CHOSEN = auto()  # By set_epoch.
    RESUMING = auto()  # By a loaded state.
    ENDED = auto()  # By a loaded state that has nothing left of its epoch.
    NEW = auto()  # It is the first epoch, or the one after the last.
    USED = auto()  # An iteration has yielded from it.


class Step(NamedTuple):
    """An iteration has yielded a batch, or has found that there is no more."""

    iteration: int
    number: int  # From 1.
    start: Progress
    reached: Progress
    may_be_look: bool = True  # Not if a trainer is iterating, or a loop goes on after a skip.


class Looks(NamedTuple):
    """Iterations in a row that have taken one batch each, and the position before the first."""

    times: int
    start: Progress
    stage: Stage


@dataclass(frozen=True)
class Position:
    """Iterations may overlap, so some methods ask which of them are `live`: able to go on."""

    start: Progress  # Of the latest iteration if that has yielded, else of the next.
    stage: Stage = Stage.NEW
    latest: Step | None = None
    interrupted: Step | None = None  # Of the iteration before, if the latest cut into it.
    was_resumed: bool = False
    looks: Looks | None = None

    def with_epoch(self, epoch: int) -> "Position":
        """Naming the epoch being resumed keeps its place: trainers name it after loading."""
        before = self.before_looks()
        if before.stage in (Stage.RESUMING, Stage.ENDED) and epoch == before.start.epoch:
            return replace(before, stage=Stage.RESUMING)
        return replace(self, start=self.start.at_epoch(epoch), stage=Stage.CHOSEN, looks=None)

    def resumed(self, saved: Progress) -> "Position":
        stage = Stage.ENDED if saved.is_over else Stage.RESUMING
        return Position(saved, stage, was_resumed=True)

    def begun(self, live: Container[int] = ()) -> "Position":
        """After `iter()`. One that never yields is no epoch: trainers call it more than once.

        Nor is one that was dropped after a batch. But only the first such look in a row is free,
        or a loop of them would get one batch for ever.
        """
        if self.stage not in (Stage.USED, Stage.ENDED):
            return self
        is_dropped = self.latest is not None and self.latest.iteration not in live
        if self.looks and self.looks.times == 1 and is_dropped:
            return replace(self.before_looks(), looks=self.looks)
        return replace(self, start=self.start.at_epoch(self.start.epoch + 1), stage=Stage.NEW)

    def caught_up(self, epoch: int) -> "Position":
        """Begun, and no earlier than a trainer's count, unless set_epoch or a state knew better."""
        begun = self.before_looks().begun()
        if begun.stage is Stage.NEW and not self.was_resumed and begun.start.epoch < epoch:
            return replace(begun, start=self.start.at_epoch(epoch))
        return begun

    def before_looks(self) -> "Position":
        """As if the latest looks at one batch had not been taken."""
        if self.looks is None:
            return self
        stage = Stage.NEW if self.looks.stage is Stage.USED else self.looks.stage
        return replace(self, start=self.looks.start, stage=stage, looks=None)

    def after(self, step: Step, live: Container[int]) -> "Position":
        is_first = step.number == 1
        if self._has_choice() and not (is_first and step.start == self.start):
            return replace(self, latest=step)  # The choice is for the next iteration.
        if self.latest and self.latest.iteration == step.iteration:
            interrupted = self.interrupted
        else:
            interrupted = self._under_way(live) if is_first else None
        looks = None
        if is_first and step.may_be_look and not step.reached.is_over:
            looks = self.looks or Looks(0, step.start, self.stage)
            looks = looks._replace(times=looks.times + 1)
        return Position(  # `replace` takes several times as long, and this runs at every step.
            step.start, Stage.USED, step, interrupted, self.was_resumed, looks
        )

    def reached(self, live: Container[int]) -> Progress:
        """What a state records: the loop's progress, unless the next iteration has been chosen."""
        step = self._under_way(live)
        if step and (not self._has_choice() or step.start.epoch == self.start.epoch):
            return step.reached
        return self.latest.reached if self.latest and self.stage is Stage.USED else self.start

    def epoch(self, live: Container[int]) -> int:
        """The epoch under way or, once its last batch is out, the next one."""
        reached = self.reached(live)
        if reached.is_over and self.stage in (Stage.USED, Stage.ENDED):
            return reached.epoch + 1
        return reached.epoch

    def passed_over(self, live: Container[int]) -> Progress | None:
        """The progress of a loop that may yet go on, and that `reached` does not describe."""
        step = self.interrupted
        if step and step.number > 1 and step.iteration in live and not self._has_choice():
            return None if step == self._under_way(live) else step.reached
        return None

    def was_ended_by_looks(self, live: Container[int]) -> bool:
        """Whether looks outside any loop have used up an epoch."""
        outer = self.interrupted
        is_in_loop = outer is not None and outer.number > 1 and outer.iteration in live
        return self.looks is not None and self.looks.times > 1 and not is_in_loop

    def _has_choice(self) -> bool:
        return self.stage not in (Stage.NEW, Stage.USED)

    def _under_way(self, live: Container[int]) -> Step | None:
        """An iteration that was dropped after one batch was a look into the one it interrupted."""
        step = self.latest
        if step and step.iteration not in live and step.number == 1:
            step = self.interrupted
        if step and step.iteration in live and not step.reached.is_over:
            return step
        return None
