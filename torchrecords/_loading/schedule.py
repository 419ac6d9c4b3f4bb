"""A stream's order: each epoch's plan, and the states that record a place in it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._order.order1.plan import Plan, Topology
from .._order.order1.state import StateKey, dump_state, epoch_of, last_epoch_begun, load_state
from .._order.order1.window import Geometry
from .._order.progress import Progress
from .._views.protocol import View
from .rank import Rank, RankLookup


@dataclass
class Schedule:
    """Nothing in it changes as the stream is read."""

    view: View
    seed: int
    shuffles: tuple[str, ...]  # The mode of new epochs, then others that a resumed one may have.
    batch: int
    remainder: str
    geometry: Geometry
    rank: RankLookup
    _latest_key: tuple[int, StateKey] | None = field(default=None, init=False)

    @property
    def is_shuffled(self) -> bool:
        return self.shuffles[0] != "none"

    def first(self) -> Progress:
        return Progress(0, len(self.view))

    def steps(self, start: Progress, rank: Rank) -> int:
        """How many batches or samples a rank gets from `start` to the end of the epoch."""
        return -(-self.plan(start, rank, 1).count(rank.number, 0) // self.batch)

    def plan(self, start: Progress, rank: Rank, workers: int) -> Plan:
        topology = Topology(rank.world_size, workers, self.batch, self.remainder)
        return Plan(self.seed, start, self.shuffles[0], topology, self.geometry, self.view)

    def dump(self, progress: Progress) -> dict[str, Any]:
        begun = last_epoch_begun(progress.epoch, progress.position)
        return dump_state(self._key(begun), progress, self.shuffles[0])

    def load(self, state: Mapping[str, Any]) -> Progress:
        return load_state(state, self._key(epoch_of(state)), self.shuffles)

    def _key(self, epoch: int) -> StateKey:
        """Kept, as some loops ask for a state at every step, and an identity covers every file."""
        if self._latest_key is None or self._latest_key[0] != epoch:
            digest = hashlib.sha256(self.view.identity(epoch).encode()).hexdigest()[:16]
            self._latest_key = epoch, StateKey(len(self.view), digest, self.seed)
        return self._latest_key[1]
