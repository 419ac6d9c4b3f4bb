"""The views that run code on each sample."""

from collections.abc import Callable, Sequence

from .._schemas.lookup import Lookup, Query
from .keys import Keys
from .mapped_column import Pass
from .protocol import Route, View, descendants
from .rows import Pending, Rows, Step
from .stored import stored_views

_LAST_BRANCH = 2**32 - 1


class Transformed(View):
    """A dataset's `transform=`, which may be set or replaced at any time."""

    name = "transform="

    def __init__(self, child: View, current: Callable[[], Step | None]) -> None:
        self.children, self._current = (child,), current

    def assemble(self, route: Route, parts: list[Rows]) -> Rows:
        step = self._current()
        return parts[0] if step is None else Pending(parts[0], step, route.keys)

    @property
    def only_routes(self) -> bool:  # type: ignore[override]
        return self._current() is None

    @property
    def keeps_to_one_thread(self) -> bool:  # type: ignore[override]
        return self._current() is not None

    def value_arguments(self) -> object:
        return self._current() is not None

    def obstacle_to_cutting(self) -> str | None:
        return None if self._current() is None else self.name


class Mapped(View):
    name = "map"
    runs_code = True

    def __init__(self, child: View, step: Step, seed: int | None = None) -> None:
        self.children, self._step = (child,), step
        self.seed, self.varies, self.pads = seed, seed is not None, child.pads | step.pads
        namesakes = sum(inner.seed == seed for inner in descendants(child)) if self.varies else 0
        # Counted down from the top, where no branch of a view beneath can be.
        self._branch = _LAST_BRANCH - namesakes if namesakes else None

    def assemble(self, route: Route, parts: list[Rows]) -> Pending:
        keys = route.keys
        if self._branch:
            keys = keys.down(keys.numbers, branch=self._branch)
        return Pending(parts[0], self._step, keys)

    def column(self, query: Query) -> Lookup:
        return self.columns([query])[0]

    def columns(self, queries: Sequence[Query]) -> list[Lookup]:
        before, each = (
            self._step.global_states(),
            Pass(self.children[0], self._step, runs_in_order(self)),
        )
        if all(query.lengths and not query.steps for query in queries):
            lookups = each.lengths([query.name for query in queries])
        else:
            lookups = [each.values(query) for query in queries]
        if self._step.global_states() != before:
            self.keeps_to_one_thread = True
        for query, lookup in zip(queries, lookups, strict=True):
            if query.to_cut and not query.steps and not lookup.between(0, len(self)).any():
                for stored in stored_views(self):
                    stored.require_held()
        return lookups

    def value_arguments(self) -> object:
        return self.seed

    def obstacle_to_cutting(self) -> str | None:
        return "a seeded map" if self.varies else None

    def in_order_1(self) -> View:
        child = self.children[0].in_order_1()
        return _MappedInOrder1(child, self._step, self.seed) if self.varies else self.over([child])

    def own_unmapped(self) -> View:
        return self.children[0].without_maps()

    def only(self, names: Sequence[str]) -> View:
        return self


class _MappedInOrder1(Mapped):
    """Its generators follow from the seed, the epoch and the sample's number alone."""

    def assemble(self, route: Route, parts: list[Rows]) -> Pending:
        return Pending(parts[0], self._step, Keys(route.keys.numbers, route.keys.epochs))


class PythonValues(Mapped):
    """Samples that declare nothing, such as JSON's. Its step is ours, and only says so."""

    name = "values"
    runs_code = False

    def own_unmapped(self) -> View:
        return self


class Taken(PythonValues):
    """The samples of a dataset that the user brings, which may well be tied to one thread."""

    name = "samples"
    runs_code = keeps_to_one_thread = True


def runs_in_order(view: View) -> bool:
    """Whether all of the user's code has to run on the thread that iterates, in order."""
    return any(inner.keeps_to_one_thread for inner in descendants(view))


def has_map(view: View) -> bool:
    """Whether making a sample calls any of the user's code."""
    return any(inner.runs_code for inner in descendants(view))


def needs_no_threads(view: View) -> bool:
    """Whether `build` calls code that has to run on the thread that iterates."""
    cuts = (inner for inner in descendants(view) if not inner.is_one_to_one)
    return any(runs_in_order(child) for cut in cuts for child in cut.children)


def has_work_for_threads(view: View) -> bool:
    """Whether making a batch from its rows takes much longer than reading them did."""
    return has_map(view) or any(stored.defers for stored in stored_views(view))
