"""How far a run has come, with all that fixes the order of what is left."""

from typing import Any, NamedTuple

LATEST_ORDER = 2


class Run(NamedTuple):
    """What stays the same from epoch to epoch."""

    order: int = 1


class Progress(NamedTuple):
    """The first `position` of an epoch's `size` samples are consumed."""

    epoch: int
    size: int
    position: int = 0
    run: Run = Run()
    layout: Any = None  # The epoch's shuffle and its settings, once a plan or a state has them.

    @property
    def is_over(self) -> bool:
        return self.position == self.size

    def at_epoch(self, epoch: int) -> "Progress":
        """The start of another epoch of the same run."""
        return Progress(epoch, self.size, run=self.run)

    def at_end(self) -> "Progress":
        return self._replace(position=self.size)
