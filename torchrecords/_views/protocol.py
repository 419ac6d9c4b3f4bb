"""What a view is.

Three rules keep a stream's guarantees true for any tree of views:

1. A view's length never depends on the epoch.
2. Neighbouring samples come from neighbouring records, so a window shuffle reads long runs.
3. A view's identity depends on neither storage nor the user's code, and names its algorithm.
"""

import copy
import hashlib
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .._catalog.source import RecordSource
from .._containers.records import Place
from .._kernels.arrays import Ints
from .._order.draws import Draws
from .._schemas.lookup import Lookup, Query
from .._storage.once import made_once
from .keys import Keys
from .rows import Rows

Settings = dict[str, Any]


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
    unit_bytes: float = (
        0  # The stored bytes that several samples share: an episode, a group of packs.
    )
    growth: float = 1  # How many times its stored size that takes in a window.

    @property
    def wants_windows(self) -> bool:
        return self.compressed or self.remote or self.unit_bytes > 0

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
            max((cost.unit_bytes for cost, _ in used), default=0),
            held / stored if stored else 1,
        )


class View(ABC):
    """A numbered sequence of samples. Safe under threads and fork, and small when pickled.

    The defaults are those of a view that has one child and keeps its numbering.
    """

    name: str  # As the user knows it: "pack", "MixedDataset".
    children: tuple["View", ...] = ()
    source: RecordSource | None = None  # If its samples are records, which it reads itself.
    varies = False  # Whether its own work on a sample depends on the epoch.
    seed: int | None = None  # Of the generators that it gives to the user's code.
    is_reused = False  # Whether many samples are cut from each of its own, so that they are held.
    is_one_to_one = True  # Whether each sample is made of one whole sample of a child.
    only_routes = False  # Whether it is such a sample, unchanged.
    defers = True  # Whether its columns may hold images that are yet to be decoded.
    runs_code = False  # Whether it calls the user's code for each sample.
    keeps_to_one_thread = False  # Whether that code must run on the thread that iterates, in order.

    def __len__(self) -> int:
        return len(self.children[0])

    # Reading.

    def route(self, keys: Keys) -> Route:
        """Arithmetic only. The first key of the first request is the first sample's first."""
        return Route(keys, [(0, keys)])

    @abstractmethod
    def assemble(self, route: Route, parts: list[Rows]) -> Rows:
        """The samples, from the rows of each request. It reads no file."""

    def place(self, keys: Keys, row: int = 0) -> Place:
        """Where the first record of one of the samples is."""
        child, inner = self.route(keys[row : row + 1]).requests[0]
        return self.children[child].place(inner)

    def column(self, query: Query) -> Lookup:
        return self.children[0].column(query)

    def columns(self, queries: Sequence[Query]) -> list[Lookup]:
        """For a view that can answer several queries for the price of one."""
        return [self.column(query) for query in queries]

    # What it is.

    def identity(self, epoch: int) -> str:
        """The same text for the same samples in all epochs up to `epoch`."""
        return self.children[0].identity(epoch)

    def settings(self, epoch: int) -> Settings:
        """Its own arguments as a little JSON, by which a refused state says what differs."""
        return {"view": self.name}

    def value_arguments(self) -> object:
        """Its own arguments that change the samples' values, and that `identity` leaves out."""
        return None

    @made_once
    def seeds(self) -> frozenset[int]:
        """Those of all the seeded maps in it."""
        own = frozenset(() if self.seed is None else [self.seed])
        return own.union(*(child.seeds for child in self.children))

    @made_once
    def yields_batches(self) -> bool:
        """Whether a sample is a whole batch."""
        return any(child.yields_batches for child in self.children)

    @made_once
    def holds_packs(self) -> bool:
        """Whether a sample may have several records end to end."""
        return any(child.holds_packs for child in self.children)

    @made_once
    def pads(self) -> dict[str, Any]:
        """The declared padding, by name, of features that may have been cut to one length."""
        return {name: pad for child in self.children for name, pad in child.pads.items()}

    def obstacle_to_cutting(self) -> str | None:
        """What to call this view, if records cannot be packed or cut after it."""
        return None

    def obstacle_to_splitting(self, by: str | None) -> str | None:
        """What to call this view, if it puts the same data in several samples.

        Samples with one value under the key `by` would stay together.
        """
        return None

    # How to order its samples.

    def cost(self) -> Cost:
        return self.children[0].cost()

    def is_scattered(self) -> bool:
        """Whether the user chose an order that breaks rule 2."""
        return self.children[0].is_scattered()

    def in_stored_order(self, positions: Ints) -> Ints:
        """The samples at these positions, were they sorted so that rule 2 holds."""
        return self.children[0].in_stored_order(positions)

    def edges(self) -> Ints | None:
        """The first sample of each unit of storage, such as a row group, and then the length."""
        return self.children[0].edges()

    def strata(self, numbers: Ints, epoch: int) -> Ints | None:
        """A number for each sample's kind, if any stretch of samples has the same share of each."""
        return self.children[0].strata(numbers, epoch)

    def draws(self) -> Draws | None:
        """The draws of the advancing mixture whose numbering this view has, if there is one."""
        return self.children[0].draws()

    def records_cut(self) -> tuple[int, Cost] | None:
        """If it cuts records into spans: how many records there are, and what a span costs."""
        return None

    # Variants.

    def in_order_1(self) -> "View":
        """The view as release 1 made it, for a run that resumes from a state of order 1."""
        return self.over([child.in_order_1() for child in self.children])

    def as_source(self, name: str) -> "View":
        """The view as the source with that name of a mixture."""
        return self.over([child.as_source(name) for child in self.children])

    def with_one_packing(self) -> "View":
        """The view with the same records in each pack and bucket in all epochs.

        A part is taken from this, or else records would move in and out of it.
        """
        return _rewritten(self, lambda view: view.own_fixed_packing())

    def own_fixed_packing(self) -> "View | None":
        """What takes its place in `with_one_packing`, or None to look beneath it."""
        return None

    def without_maps(self) -> "View":
        """The view with those maps left out that lie above any packing or cutting."""
        return _rewritten(self, lambda view: view.own_unmapped())

    def own_unmapped(self) -> "View | None":
        """What takes its place in `without_maps`, or None to look beneath it."""
        return None if self.is_one_to_one else self

    def only(self, names: Sequence[str]) -> "View":
        """The view with the features under these names, and as few others as it can read."""
        if not self.is_one_to_one:
            return self
        narrow = {child: child.only(names) for child in dict.fromkeys(self.children)}
        return self.over([narrow[child] for child in self.children])

    def as_pieces(self) -> tuple[Sequence["View"], Sequence[int]]:
        """Views that end to end are this one, and how many of them each `concat` had joined."""
        return [self], []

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

    def edges(self) -> Ints | None:
        return None

    def strata(self, numbers: Ints, epoch: int) -> Ints | None:
        return None

    def draws(self) -> Draws | None:
        return None


def descendants(view: View) -> Iterator[View]:
    """The view and all beneath it, each once and before its children."""
    seen, waiting = set(), [view]
    while waiting:
        if (view := waiting.pop()) not in seen:
            seen.add(view)
            yield view
            waiting += reversed(view.children)


def _rewritten(top: View, replacement: Callable[[View], View | None]) -> View:
    done: dict[View, View] = {}

    def visit(view: View) -> View:
        if view not in done:
            new = replacement(view)
            done[view] = view.over(list(map(visit, view.children))) if new is None else new
        return done[view]

    return visit(top)


_digests: "weakref.WeakKeyDictionary[View, tuple[int, str]]" = weakref.WeakKeyDictionary()


def digest(view: View, epoch: int) -> str:
    """Sixteen hex digits for the view's identity. One with several children names them by these."""
    known = _digests.get(view)
    if known is None or known[0] != epoch:
        text = view.identity(epoch)
        known = _digests[view] = epoch, hashlib.sha256(text.encode()).hexdigest()[:16]
    return known[1]


def branches(children: Sequence[View]) -> list[int]:
    """For `Keys.down`: 0, or its own number for a child with a seed that an earlier one has."""
    numbers, earlier = [], set[int]()
    for number, child in enumerate(children):
        numbers.append(0 if earlier.isdisjoint(child.seeds) else number)
        earlier |= child.seeds
    return numbers


def require_records_for_collate(view: View) -> None:
    """A collate_fn over buckets is given each bucket's records."""
    if any(inner.runs_code and inner.yields_batches for inner in descendants(view)):
        raise ValueError(
            "A map after bucket() gets whole batches, which leaves a collate_fn no records to "
            "join. Move the map before bucket(), or its work into the collate_fn."
        )
