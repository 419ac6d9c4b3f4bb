"""Telling Hugging Face's Trainer where a run stands, in steps of the size that it now takes."""

from typing import NamedTuple


class Resume(NamedTuple):
    """A step is one update of the weights, from up to `accumulated` batches."""

    global_step: int  # As saved. It goes on counting, as it names checkpoints and drives schedules.
    epoch: int
    batches_left: int
    batches_in_epoch: int
    accumulated: int

    @property
    def steps_in_epoch(self) -> int:
        return max(1, -(-self.batches_in_epoch // self.accumulated))

    @property
    def batches_skipped(self) -> int:
        """The Trainer skips whole steps, and must leave room for all the batches that are left."""
        done = self.batches_in_epoch - self.batches_left
        return done - done % self.accumulated

    @property
    def equivalent_step(self) -> int:
        """The `global_step` from which the Trainer works out this epoch and those batches."""
        return self.epoch * self.steps_in_epoch + self.batches_skipped // self.accumulated

    def max_steps(self, of_fresh_run: int) -> int:
        """For a run that ends where a fresh one with steps of this size would."""
        return self.global_step + of_fresh_run - self._end_of_epoch + self._steps_left

    def epochs(self, max_steps: int) -> int:
        """How many epochs, from 0, it takes to reach `max_steps`."""
        beyond = max(0, max_steps - self.global_step - self._steps_left)
        return self.epoch + 1 + -(-beyond // self.steps_in_epoch)

    @property
    def _steps_left(self) -> int:
        return -(-self.batches_left // self.accumulated)

    @property
    def _end_of_epoch(self) -> int:
        return (self.epoch + 1) * self.steps_in_epoch
