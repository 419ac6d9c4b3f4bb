"""A stream's order: each epoch's plan, and the states that record a place in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._kernels.arrays import Ints
from .._order.order1.plan import Topology
from .._order.orders import Order, order_of_draws, order_of_samples
from .._order.plan import Plan, Sharing
from .._order.progress import Progress
from .._order.rounds import Layout
from .._order.state import (
    Saved,
    difference,
    dump_state,
    order_of,
    other_data,
    read_state,
    require_same,
)
from .._order.step_plan import StepPlan
from .._order.steps import Steps
from .._storage.once import made_once
from .._views.protocol import View
from .described import described
from .order1 import Order1
from .rank import Rank, RankLookup
from .sizing import default_window_bytes, geometry_of, suitable_shuffle, window_layout
from .sources import Sources, handover_before


@dataclass
class Schedule:
    """Nothing in it changes as the stream is read."""

    view: View
    seed: int
    shuffle: str  # "none", "global", "window", or "auto" for the one that suits the data.
    batch: int
    remainder: str
    given_window_bytes: int | None
    lanes: int | None
    rank: RankLookup

    @property
    def is_shuffled(self) -> bool:
        return self.shuffle != "none"

    @made_once
    def mode(self) -> str:
        """The shuffle of new epochs."""
        return suitable_shuffle(self.view) if self.shuffle == "auto" else self.shuffle

    @made_once
    def window_bytes(self) -> int:
        return self.given_window_bytes or default_window_bytes(self.view)

    def first(self) -> Progress:
        return Progress(0, len(self.view))

    def view_for(self, progress: Progress) -> View:
        """The view whose samples the plans of that run number."""
        return self._order1.view if progress.run.order == 1 else self.view

    def steps(self, start: Progress, rank: Rank) -> int:
        """How many batches or samples a rank gets from `start` to the end of the epoch."""
        steps = Steps(start.position, start.size, rank.world_size, self.batch, self.remainder)
        return steps.count_for(rank.number)

    def plan(self, start: Progress, rank: Rank, workers: int, joins: bool = False) -> Plan:
        """`joins` says that the loader can join a step's batch from parts that its workers make."""
        sharing = Sharing.TURNS
        if workers > 1 and self.view.cost().wants_windows:
            sharing = Sharing.PARTS if joins else Sharing.REGROUPED
        return self._plan(start, rank.world_size, workers, sharing, outright=True)

    def skipped(self, progress: Progress, rank: Rank, workers: int, steps: int) -> Progress:
        """The progress after that many more steps, which may end in a later epoch."""
        first_rank = Rank(0, rank.world_size)  # It sits out no step.
        left, whole = (self.steps(start, first_rank) for start in (progress, self.first()))
        if steps > left and whole:
            epochs, steps = divmod(steps - left - 1, whole)
            start = self.plan(progress, rank, workers).start
            progress, steps = start.at_epoch(progress.epoch + 1 + epochs), steps + 1
        return self.plan(progress, rank, workers).after(steps)

    def indices(self, start: Progress, rank: Rank, workers: int) -> Ints:
        """A rank's samples from `start` on, by their numbers in the dataset."""
        if handover_before(start):
            raise ValueError(
                "This mixture has changed in the run, so its draws have no numbers in the dataset. "
                "loader.trace(epoch, step) gives their records."
            )
        return self._plan(start, rank.world_size, workers).rank_samples(rank.number)

    def dump(self, progress: Progress) -> dict[str, Any]:
        if progress.run.order == 1:
            return self._order1.dump(progress)
        progress = self._with_layout(progress)
        saved = Saved(described(self.view, progress.last_epoch_begun), self.seed, progress)
        if self._sources:
            standing = self._sources.standing(progress, self._order(progress, False).rounds)
            saved = saved._replace(sources=standing, is_changed=bool(handover_before(progress)))
        return dump_state(saved)

    def load(self, state: Mapping[str, Any]) -> Progress:
        if order_of(state) == 1:
            return self._order1.load(state)
        saved = read_state(state)
        own, progress = described(self.view, saved.progress.last_epoch_begun), saved.progress
        is_same = (own.records, own.data) == (saved.data.records, saved.data.data)
        if self._sources and saved.sources and (saved.is_changed or not is_same):
            progress = self._sources.handed_over(saved, own)
        elif not is_same:
            raise other_data(difference(saved.data, own))
        require_same("seed", saved.seed, self.seed)
        admitted = ["global", "window"] if self.shuffle == "auto" else []
        require_same("shuffle", progress.layout.shuffle, self.mode, *admitted)
        return progress if progress.position else progress._replace(layout=None)

    @made_once
    def _order1(self) -> Order1:
        return Order1(self.view, self.seed, self.shuffle, self.given_window_bytes)

    @made_once
    def _sources(self) -> Sources | None:
        draws = self.view.draws()
        return Sources(self.view, draws) if draws else None

    def _plan(
        self,
        start: Progress,
        ranks: int,
        workers: int,
        sharing: Sharing = Sharing.TURNS,
        outright: bool = False,
    ) -> Plan:
        if start.run.order == 1:
            return self._order1.plan(start, Topology(ranks, workers, self.batch, self.remainder))
        start = self._with_layout(start, ranks)
        steps = Steps(start.position, start.size, ranks, self.batch, self.remainder)
        room = geometry_of(self.view, self.window_bytes).window
        sharing = sharing if start.layout.shuffle == "window" else Sharing.TURNS
        return StepPlan(start, self._order(start, outright), steps, workers, room, sharing)

    def _order(self, start: Progress, outright: bool) -> Order:
        view, epoch, layout = self.view, start.epoch, start.layout
        if not self._sources:
            edges = view.edges() if layout.shuffle == "window" else None
            return order_of_samples(
                len(view), self.seed, epoch, layout, view.in_stored_order, edges
            )
        draws, unfinished = self._sources.draws_from(start)
        # A seeded map of the mixture draws by a sample's number, which must be that of dataset[i].
        outright = bool(handover_before(start)) or (outright and not self._sources.has_seeded_map)
        return order_of_draws(draws, self.seed, epoch, layout, unfinished, outright)

    def _with_layout(self, progress: Progress, ranks: int | None = None) -> Progress:
        """An epoch keeps the layout that it began with, and a run the lanes of its first epoch."""
        if progress.layout is not None:
            return progress
        layout, ranks = progress.run.layout, ranks or self.rank().world_size
        if self.mode != "window":
            layout = Layout(self.mode)
        else:
            if not layout or layout.shuffle != "window" or self.lanes not in (None, layout.lanes):
                geometry = geometry_of(self.view, self.window_bytes)
                layout = window_layout(len(self.view), geometry, self.lanes, ranks)
            layout = layout._replace(step=ranks * self.batch)
        return progress._replace(layout=layout, run=progress.run._replace(layout=layout))
