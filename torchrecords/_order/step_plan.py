"""The plan of order 2: the same steps on any topology, cut into shares for ranks and workers."""

from collections.abc import Iterator

import numpy as np

from .._kernels.arrays import Ints
from .geometry import Window
from .orders import Chosen, Order
from .plan import Plan, Sharing
from .progress import Progress
from .steps import Steps


class StepPlan(Plan):
    def __init__(
        self,
        start: Progress,
        order: Order,
        steps: Steps,
        workers: int,
        room: int,
        sharing: Sharing = Sharing.TURNS,
    ) -> None:
        """`room` is how many samples a process may hold in one window."""
        self.start, self.shuffle = start, str(start.layout.shuffle)
        self.ranks, self.workers, self.batch = steps.ranks, workers, steps.batch
        self.sharing = sharing
        self._order, self._steps, self._room = order, steps, room

    def after(self, steps: int) -> Progress:
        if steps >= self._steps.count:
            return self.start.at_end()
        if steps < self._steps.full:  # The usual case, which is asked for at every step.
            position = self._steps.start + steps * self.ranks * self.batch
        else:
            position = self._steps.edge(steps)
        epoch, size, _, run, layout = self.start
        return Progress(epoch, size, position, run, layout)

    def padding(self, rank: int) -> int:
        return self._steps.padding(rank)

    def count(self, rank: int, worker: int) -> int:
        steps = self._steps
        count = len(range(worker, steps.full, self.workers)) * self.batch
        count -= self.short_batch_end(rank, worker) is not None
        if steps.full % self.workers == worker:
            count += steps.last_share(rank) + steps.padding(rank)
        return count

    def short_batch_end(self, rank: int, worker: int) -> int | None:
        turn, owner = divmod(self._steps.full - 1, self.workers)
        is_short = owner == worker and self._steps.lends(rank)
        return (turn + 1) * self.batch - 1 if is_short else None

    def rank_short_batch_end(self, rank: int) -> int | None:
        return self._items_before(rank, self._steps.full) if self._steps.lends(rank) else None

    def samples(self, rank: int, worker: int, first: int, stop: int) -> Ints:
        turn = first // self.batch
        steps = range(worker, self._steps.count, self.workers)[turn : stop // self.batch + 1]
        return self._chosen(rank, steps).numbers[first - turn * self.batch :][: stop - first]

    def rank_samples(self, rank: int) -> Ints:
        return self._chosen(rank, range(self._steps.count)).numbers

    def step_samples(self, step: int) -> Ints:
        steps = range(self._steps.count)[step : step + 1]
        return np.concatenate([self._chosen(rank, steps).numbers for rank in range(self.ranks)])

    def windows(self, rank: int, worker: int, taken: int) -> Iterator[Window]:
        in_turns = self.sharing is Sharing.TURNS
        for number, steps in self._stretches(taken * self.workers):
            chosen = self._chosen(rank, steps[worker :: self.workers] if in_turns else steps)
            first, stop = self._rows_in_round(chosen, number)
            if in_turns:
                window = Window.of(chosen.numbers[first:stop])
            else:
                rows = first + np.flatnonzero(
                    self._owners(rank, steps, chosen)[first:stop] == worker
                )
                window = Window.of(
                    chosen.numbers[rows], rows + self._items_before(rank, steps.start)
                )
            del chosen
            if len(window.samples):
                yield window

    def _rows_in_round(self, chosen: Chosen, number: int | None) -> tuple[int, int]:
        """Padding counts towards the last round."""
        if number is None or chosen.drawn is None or self._order.rounds is None:
            return 0, len(chosen.numbers)
        first, stop = np.searchsorted(chosen.drawn.rounds(), [number, number + 1]).tolist()
        is_last = (number + 1) * self._order.rounds.length >= self._steps.end
        return first, len(chosen.numbers) if is_last else stop

    def _stretches(self, first: int) -> Iterator[tuple[int | None, range]]:
        """Each window's round and steps. A step that spans two rounds is in a window of each."""
        steps, rounds = self._steps, self._order.rounds
        most = max(1, self._room // self.batch) * self.workers
        if first >= steps.count:
            return
        if not rounds or rounds.length < self.ranks * self.batch or self.shuffle != "window":
            for start in range(first, steps.count, most):
                yield None, range(start, min(start + most, steps.count))
            return
        for number in range(steps.edge(first) // rounds.length, -(-steps.end // rounds.length)):
            begin = max(first, steps.holding(number * rounds.length))
            end = steps.holding(min(steps.end, (number + 1) * rounds.length) - 1) + 1
            turns = range(begin // self.workers, -(-end // self.workers))
            pieces = -(-len(turns) // (most // self.workers + 2))  # Two for the steps at its edges.
            for piece in range(pieces):
                own = turns[len(turns) * piece // pieces : len(turns) * (piece + 1) // pieces]
                yield number, range(steps.count)[own.start * self.workers : own.stop * self.workers]

    def _owners(self, rank: int, steps: range, chosen: Chosen) -> Ints:
        """Which worker reads each sample of some whole turns of steps."""
        places = chosen.drawn.places() if chosen.drawn else np.zeros(0)
        owners = np.full(len(chosen.numbers), self._steps.full % self.workers)  # As padding's is.
        if self.sharing is Sharing.PARTS:
            # A few lie just outside the rank's part of the round. Folding gives them to the worker
            # at that edge, and spreads those of tiny sources, which lie anywhere.
            within = np.abs((places * self.ranks - rank + 1) % 2 - 1)
            owners[: len(places)] = np.minimum(within * self.workers, self.workers - 1)
        else:
            numbers = np.arange(steps.start, steps.stop)
            turns, workers = np.divmod(
                np.repeat(numbers, self._steps.shares(rank, numbers)), self.workers
            )
            owners[np.lexsort((places, turns))] = workers
        return owners

    def _items_before(self, rank: int, step: int) -> int:
        return step * self.batch - (step >= self._steps.full and self._steps.lends(rank))

    def _chosen(self, rank: int, which: range) -> Chosen:
        if not which:
            return Chosen(np.arange(0))
        steps, numbers = self._steps, np.arange(which.start, which.stop, which.step)
        starts, stops = steps.edges(numbers), steps.edges(numbers + 1)
        cuts = steps.before(rank, numbers), steps.before(rank + 1, numbers)
        chosen = self._order.chosen(starts, stops, *cuts)
        if which[-1] < steps.full or not steps.padding(rank):
            return chosen
        row = np.array([steps.repeated(rank)])
        repeat = self._order.chosen(starts[-1:], stops[-1:], row, row + 1)
        return chosen._replace(numbers=np.append(chosen.numbers, repeat.numbers))
