"""The view at the bottom of every tree: a source's records, through a decoder."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TypeGuard

import numpy as np

from .._catalog.source import RecordSource
from .._containers.records import Place, Records
from .._errors import RowError
from .._kernels.arrays import Allocator, Ints, new_buffer
from .._schemas.column_cache import cached_column
from .._schemas.columns import Varying, has_deferred
from .._schemas.decoder import Decoder
from .._schemas.lookup import Lookup, Query
from .._schemas.paths import is_under, leaves, name_of
from .._schemas.stored_columns import in_pieces
from .._storage.once import made_once
from .._timing import PARSING, READING, stage
from .keys import Keys
from .protocol import Cost, Renumbering, Route, Settings, View, descendants, digest
from .rows import Columns, Rows


class Stored(Renumbering):
    name = "records"
    source: RecordSource
    is_one_to_one = False

    def __init__(self, source: RecordSource, decoder: Decoder) -> None:
        self.source, self.decoder = source, decoder
        self._narrowed: dict[tuple[str, ...], Stored] = {}  # So that packs of it share a view.

    def __len__(self) -> int:
        return len(self.source)

    def identity(self, epoch: int) -> str:
        return self.source.identity()

    def settings(self, epoch: int) -> Settings:
        return {"view": self.name, "records": len(self), "files": digest(self, 0)}

    def value_arguments(self) -> object:
        features = leaves(self.decoder(Records.of([])))
        recipe = self.decoder.recipe
        return [(path, recipe(path), getattr(own, "pad", None)) for path, own in features]

    def edges(self) -> Ints | None:
        return self.source.edges()

    def cost(self) -> Cost:
        cost = self.source.cost
        return Cost(cost.record_bytes, cost.compressed, cost.remote, cost.unit_bytes)

    @made_once
    def defers(self) -> bool:
        """Whether the decoder leaves images for the batch to decode."""
        return has_deferred(self.decoder(Records.of([])))

    def locate(self, number: int) -> Place:
        return self.source.locate(number)

    def place(self, keys: Keys, row: int = 0) -> Place:
        return self.locate(int(keys.numbers[row]))

    def read(self, keys: Keys, allocate: Allocator = new_buffer) -> Columns:
        return self.decode(self.records(keys.numbers, allocate), keys)

    def records(self, numbers: Ints, allocate: Allocator = new_buffer) -> Records:
        with stage(READING):
            return self.source.read(numbers, allocate)

    def decode(self, records: Records, keys: Keys, origin: View | None = None) -> Columns:
        """`keys` are those of `origin`, if the records are of datasets that are joined in that."""
        _keep_batch_memory()
        origin = self if origin is None else origin
        try:
            with stage(PARSING):
                return Columns(self.decoder(records), origin, keys)
        except RowError as error:
            raise error.placed(origin.place(keys, error.row)) from None

    def route(self, keys: Keys) -> Route:
        return Route(keys, [])

    def assemble(self, route: Route, parts: list[Rows]) -> Rows:
        raise TypeError("Records are read, and not assembled.")

    def column(self, query: Query) -> Lookup:
        lookup = cached_column(self.source, self.decoder, query)
        if query.to_cut and not query.steps:
            stretches = _growing_stretches(len(self))
            if not any(lookup.between(*stretch).any() for stretch in stretches):
                self.require_held(query.name)
        return lookup

    def only(self, names: Sequence[str]) -> View:
        decoder = self.decoder.under(names)
        if decoder is self.decoder:
            return self
        narrow = Stored(self.source.only(decoder.keys), decoder)
        return self._narrowed.setdefault(tuple(names), narrow)

    def require_held(self, name: str | None = None) -> None:
        """That some record has this sequence, or each one: a missing one reads as empty."""
        for path, column in leaves(self.decoder(self.source.read(np.arange(0)))):
            if not isinstance(column, Varying) or not is_under(
                name_of(path), name or name_of(path)
            ):
                continue
            pieces = in_pieces(self.source, range(len(self)), lambda share: None)
            if len(self) and not any(self.decoder.holds(records, path) for _, records in pieces):
                raise ValueError(
                    f"None of the {len(self):,} records in {self.source!r} has the feature "
                    f"{name_of(path)!r}. Check its spelling: `torchrecords info` lists the names."
                )

    def obstacle_to_splitting(self, by: str | None) -> str | None:
        overlaps = by is None and self.source.overlaps
        return "a hop_bytes that makes records overlap" if overlaps else None


def _growing_stretches(size: int) -> Iterator[tuple[int, int]]:
    start = 0
    while start < size:
        yield start, (start := min(size, start + min(2 * start + 64, 1 << 20)))


def is_stored(view: View) -> TypeGuard[Stored]:
    return view.source is not None


def stored_views(view: View) -> list[Stored]:
    """The views beneath it that read files."""
    return [inner for inner in descendants(view) if is_stored(inner)]


@cache
def _keep_batch_memory() -> None:
    """Stop glibc from giving each batch's memory back, only to fault it in again for the next.

    It keeps freed blocks up to the size of the largest it has had to unmap, so show it a large one.
    """
    np.empty(24 << 20, np.uint8)
