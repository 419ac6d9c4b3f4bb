"""The table of transitions: what a history of events makes of a loader's position."""

import itertools

import pytest

from torchrecords._order.position import Position, Step
from torchrecords._order.progress import Progress

SIZE = 4


class History:
    """Plays events as a loader reports them. A step is one record, and iterations have letters."""

    def __init__(self, events):
        self.position, self.live, self.iterations = Position(Progress(0, SIZE)), set(), {}
        self.numbers = itertools.count()
        for event in filter(None, events.split(", ")):
            name, *arguments = event.split()
            getattr(self, name)(*(int(word) if word.isdigit() else word for word in arguments))

    def name(self, epoch):
        self.position = self.position.with_epoch(epoch)

    def load(self, epoch, records):
        self.position = self.position.resumed(Progress(epoch, SIZE, records))

    def trainer(self, epoch):
        self.position = self.position.caught_up(epoch)

    def iter(self, letter):
        self.position = self.position.begun(self.live)
        start = self.position.start
        self.iterations[letter] = Step(next(self.numbers), 0, start, start)

    def take(self, letter, steps):
        for _ in range(steps):
            step = self.iterations[letter]
            reached = step.reached._replace(position=step.reached.position + 1)
            step = self.iterations[letter] = step._replace(number=step.number + 1, reached=reached)
            self.live.add(step.iteration)
            self.position = self.position.after(step, self.live)

    def drop(self, letter):
        self.live.discard(self.iterations[letter].iteration)


def pair(progress):
    return progress and (progress.epoch, progress.position)


@pytest.mark.parametrize(
    ("events", "state", "epoch", "next_start"),
    [
        ("", (0, 0), 0, (0, 0)),
        ("iter a, iter b", (0, 0), 0, (0, 0)),
        ("iter a, take a 2", (0, 2), 0, (1, 0)),
        ("iter a, take a 2, drop a", (0, 2), 0, (1, 0)),
        ("iter a, take a 4", (0, 4), 1, (1, 0)),
        ("iter a, take a 4, drop a, iter b", (1, 0), 1, (1, 0)),
        # set_epoch
        ("name 5", (5, 0), 5, (5, 0)),
        ("name 5, iter a, take a 1", (5, 1), 5, (6, 0)),
        ("iter a, take a 4, name 0", (0, 0), 0, (0, 0)),
        ("iter a, take a 1, name 5, take a 1", (5, 0), 5, (5, 0)),
        ("iter a, take a 1, name 0, take a 1", (0, 2), 0, (0, 0)),
        ("iter a, name 5, take a 1", (5, 0), 5, (5, 0)),
        # Loaded states
        ("load 2 3", (2, 3), 2, (2, 3)),
        ("load 2 3, iter a, iter b", (2, 3), 2, (2, 3)),
        ("load 2 3, name 2", (2, 3), 2, (2, 3)),
        ("load 2 3, name 3", (3, 0), 3, (3, 0)),
        ("load 2 1, iter a, take a 1", (2, 2), 2, (3, 0)),
        ("load 2 1, iter a, take a 2, drop a, name 2", (2, 0), 2, (2, 0)),
        ("load 2 4", (2, 4), 3, (3, 0)),
        ("load 2 4, name 2", (2, 4), 2, (2, 4)),
        ("name 5, load 2 3", (2, 3), 2, (2, 3)),
        ("iter a, take a 2, load 2 3, take a 1", (2, 3), 2, (2, 3)),
        ("iter a, take a 2, load 0 1", (0, 1), 0, (0, 1)),
        # A second iteration
        ("iter a, take a 2, iter b", (0, 2), 0, (1, 0)),
        ("iter a, take a 2, iter b, take b 1, drop b", (0, 2), 0, (1, 0)),
        ("iter a, take a 2, iter b, take b 1, drop b, take a 1", (0, 3), 0, (1, 0)),
        ("iter a, take a 2, iter b, take b 4, drop b, take a 1", (0, 3), 0, (1, 0)),
        ("iter a, take a 2, iter b, take b 2", (1, 2), 1, (2, 0)),
        # Looks at one batch
        ("iter a, take a 1, drop a", (0, 1), 0, (0, 0)),
        ("iter a, take a 1, drop a, iter b, take b 1, drop b", (0, 1), 0, (1, 0)),
        ("iter a, take a 1, drop a, iter b, take b 4, iter c, take c 1, drop c", (1, 1), 1, (1, 0)),
        ("name 5, iter a, take a 1, drop a", (5, 1), 5, (5, 0)),
        ("load 2 1, iter a, take a 1, drop a", (2, 2), 2, (2, 1)),
        ("load 2 1, iter a, take a 1, drop a, name 2", (2, 1), 2, (2, 1)),
        ("load 2 3, iter a, take a 1, drop a", (2, 4), 3, (3, 0)),
        ("iter a, take a 1, drop a, iter b, take b 1, drop b, trainer 0", (0, 0), 0, (0, 0)),
        # A trainer's count
        ("trainer 3", (3, 0), 3, (3, 0)),
        ("name 1, trainer 3", (1, 0), 1, (1, 0)),
        ("load 1 4, trainer 3", (2, 0), 2, (2, 0)),
        ("name 5, iter a, take a 4, trainer 3", (6, 0), 6, (6, 0)),
    ],
)
def test_what_is_saved_and_where_the_next_iteration_starts(events, state, epoch, next_start):
    history = History(events)
    assert pair(history.position.reached(history.live)) == state
    assert history.position.epoch(history.live) == epoch
    assert pair(history.position.begun(history.live).start) == next_start


@pytest.mark.parametrize(
    ("events", "passed_over"),
    [
        ("iter a, take a 2, iter b, take b 2", (0, 2)),
        ("iter a, take a 2, iter b, take b 1", (0, 2)),
        ("iter a, take a 2, iter b, take b 1, drop b", None),
        ("iter a, take a 2, iter b, take b 2, drop a", None),
        ("iter a, take a 4, iter b, take b 2", None),
    ],
)
def test_an_open_iteration_that_the_state_leaves_out(events, passed_over):
    history = History(events)
    assert pair(history.position.passed_over(history.live)) == passed_over


@pytest.mark.parametrize(
    ("events", "ended"),
    [
        ("iter a, take a 1, drop a", False),
        ("iter a, take a 1, drop a, iter b, take b 1, drop b", True),
        ("iter a, take a 1, drop a, iter b, take b 2, drop b", False),
        ("iter a, take a 1, drop a, iter b, take b 1, drop b, name 0", False),
        ("iter a, take a 2, iter b, take b 1, drop b, iter c, take c 1, drop c", False),
    ],
)
def test_a_second_look_outside_a_loop_ends_an_epoch(events, ended):
    history = History(events)
    assert history.position.was_ended_by_looks(history.live) == ended
