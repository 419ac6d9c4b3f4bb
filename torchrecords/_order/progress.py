"""How far a run has come, with all that fixes the order of what is left."""

from typing import Any, NamedTuple


class Source(NamedTuple):
    """Where one source of a mixture stands."""

    name: str
    data: str  # A digest of its identity.
    draws: int
    block: int  # How many neighbouring samples it gives in a row.
    part: tuple[int, ...] = ()  # The first slot, end, period and depth of a begun part.


class Handover(NamedTuple):
    """The place where a run loaded a state after a mixture's weights or sources had changed.

    From there on the sources' counts no longer follow from the weights alone.
    """

    epoch: int
    position: int
    sources: tuple[Source, ...]  # Those that have left the mixture too, as they may come back.


class Run(NamedTuple):
    """What stays the same from epoch to epoch."""

    order: int = 2
    layout: Any = None  # What new epochs take, so that it follows from the first topology.
    handover: Handover | None = None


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

    @property
    def last_epoch_begun(self) -> int:
        """A state must match the data up to this epoch. What comes later is free to change."""
        return max(0, self.epoch if self.position else self.epoch - 1)

    def at_epoch(self, epoch: int) -> "Progress":
        """The start of another epoch of the same run."""
        return Progress(epoch, self.size, run=self.run)

    def at_end(self) -> "Progress":
        return self._replace(position=self.size)
