"""What a view is.

Three rules keep a stream's guarantees true for any tree of views:

1. A view's length never depends on the epoch.
2. Neighbouring samples come from neighbouring records, so a window shuffle reads long runs.
3. A view's identity depends on neither storage nor the user's code, and names its algorithm.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._kernels.arrays import Ints
from .._schemas.lookup import Lookup, Query

if TYPE_CHECKING:
    from .rows import Rows


@dataclass(slots=True)
class Keys:
    """Samples. Each has an epoch of its own, as a mixture passes a source's pass number down."""

    numbers: Ints
    epochs: Ints

    @classmethod
    def of(cls, numbers: Ints, epoch: int = 0) -> "Keys":
        return cls(numbers, np.full(len(numbers), epoch))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Ints | slice) -> "Keys":
        return Keys(self.numbers[rows], self.epochs[rows])


class Route(NamedTuple):
    """What a view needs from its children for some keys."""

    keys: Keys
    requests: list[tuple[int, Keys]]  # A child's number, and its keys.
    notes: Any = None  # Whatever `assemble` would otherwise have to work out again.


class Cost(NamedTuple):
    """What reading a view takes."""

    sample_bytes: float  # The mean, as stored.
    compressed: bool = False
    remote: bool = False
    grain: float = 0  # The stored bytes that several samples share: an episode, a group of packs.
    growth: float = 1  # How many times its stored size that takes in a window.

    @property
    def wants_windows(self) -> bool:
        return self.compressed or self.remote or self.grain > 0

    @classmethod
    def of_all(cls, costs: Sequence["Cost"], shares: Sequence[float]) -> "Cost":
        """For samples of several kinds. The shares sum to 1."""
        used = [(cost, share) for cost, share in zip(costs, shares, strict=True) if share]
        stored = sum(cost.sample_bytes * share for cost, share in used)
        held = sum(cost.sample_bytes * cost.growth * share for cost, share in used)
        return cls(
            stored,
            any(cost.compressed for cost, _ in used),
            any(cost.remote for cost, _ in used),
            max((cost.grain for cost, _ in used), default=0),
            held / stored if stored else 1,
        )


class View(ABC):
    """A numbered sequence of samples. Safe under threads and fork, and small when pickled.

    The defaults are those of a view that has one child and keeps its numbering.
    """

    children: tuple["View", ...] = ()
    varies = False  # Whether its own work on a sample depends on the epoch.

    def __len__(self) -> int:
        return len(self.children[0])

    def identity(self, epoch: int) -> str:
        """The same text for the same samples in all epochs up to `epoch`."""
        return self.children[0].identity(epoch)

    def cost(self) -> Cost:
        return self.children[0].cost()

    def route(self, keys: Keys) -> Route:
        """Arithmetic only. The first key of the first request is the first sample's first."""
        return Route(keys, [(0, keys)])

    @abstractmethod
    def assemble(self, route: Route, parts: list["Rows"]) -> "Rows":
        """The samples, from the rows of each request. It reads no file."""

    @abstractmethod
    def column(self, query: Query) -> Lookup: ...

    def is_scattered(self) -> bool:
        """Whether the user chose an order that breaks rule 2."""
        return self.children[0].is_scattered()

    def in_stored_order(self, positions: Ints) -> Ints:
        """The samples at these positions, were they sorted so that rule 2 holds."""
        return self.children[0].in_stored_order(positions)

    def strata(self, numbers: Ints, epoch: int) -> Ints | None:
        """A number for each sample's kind, if any stretch of samples has the same share of each."""
        return self.children[0].strata(numbers, epoch)

    def unsteady(self) -> str | None:
        """What to call this view, if records cannot be packed or cut after it."""
        return None

    def in_order_1(self) -> "View":
        """The view as release 1 made it, for a run that resumes from a state of order 1."""
        return self.over([child.in_order_1() for child in self.children])

    def over(self, children: Sequence["View"]) -> "View":
        """The same view of other children. A view that keeps facts of its own must renew them."""
        if all(new is old for new, old in zip(children, self.children, strict=True)):
            return self
        twin = copy.copy(self)
        twin.children = tuple(children)
        return twin


class Renumbering(View):
    """A view with a numbering of its own, which keeps rule 2 unless it says otherwise."""

    def is_scattered(self) -> bool:
        return False

    def in_stored_order(self, positions: Ints) -> Ints:
        return positions

    def strata(self, numbers: Ints, epoch: int) -> Ints | None:
        return None


def descendants(view: View) -> Iterator[View]:
    """The view and all beneath it."""
    yield view
    for child in view.children:
        yield from descendants(child)


def require_steady(view: View, purpose: str) -> None:
    for obstacle in filter(None, (inner.unsteady() for inner in descendants(view))):
        then = "map" if obstacle == "transform=" else obstacle
        instead = " An unseeded map may also come before it." if "map" in then else ""
        raise ValueError(
            f"{purpose} cannot come after {obstacle}: it needs neighbouring records, with lengths "
            f"that are the same in every epoch. Call {purpose} first, and then {then}.{instead}"
        )


def source_of_variation(view: View) -> str | None:
    """What makes the view's samples depend on the epoch, if anything does."""
    return next((inner.unsteady() for inner in descendants(view) if inner.varies), None)
