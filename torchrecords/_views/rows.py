"""Rows: some samples of a view, as a value that can be sliced. `_batching` makes them tensors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any, Protocol

import numpy as np

from .._containers.records import Place
from .._errors import FeatureError, RowError
from .._kernels.arrays import Ints
from .._schemas.columns import Column, between, interleave, signature, size_of
from .._schemas.decoder import Path
from .._schemas.paths import find, is_under, leaves, name_of, nested
from .keys import Keys
from .reconcile import reconciled, with_declared_pad


class Origin(Protocol):
    """What rows know of the view that they are samples of."""

    @property
    def defers(self) -> bool: ...

    @property
    def pads(self) -> dict[str, Any]: ...

    def place(self, keys: Keys, row: int = 0) -> Place: ...


class Rows(ABC):
    __slots__ = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def between(self, start: int, stop: int) -> "Rows":
        """Some neighbouring rows, over the same memory."""

    @abstractmethod
    def locator(self, row: int) -> Callable[[], Place]:
        """Finds the row's first record when it is called, and keeps none of the rows alive."""

    def locate(self, row: int) -> Place:
        return self.locator(row)()

    @abstractmethod
    def size(self) -> int:
        """About how many bytes of arrays they hold."""

    @abstractmethod
    def columns(self, names: Sequence[str], others: bool) -> Column:
        """The values under `names`, which may differ in length, and the others if asked."""

    def located(self, error: RowError) -> Exception:
        return error.placed(self.locate(error.row))


@dataclass(slots=True, eq=False)
class Columns(Rows):
    """The samples of `view` under `keys`."""

    column: Any
    view: Origin
    keys: Keys

    def __len__(self) -> int:
        return len(self.keys)

    def between(self, start: int, stop: int) -> "Columns":
        return Columns(between(self.column, start, stop), self.view, self.keys[start:stop])

    def locator(self, row: int) -> Callable[[], Place]:
        return partial(self.view.place, self.keys, row)

    def size(self) -> int:
        return size_of(self.column)

    def columns(self, names: Sequence[str], others: bool) -> Column:
        return self.column if others else under(self.column, names)  # type: ignore[no-any-return]


class Step(Protocol):
    """Code to run on each sample. `_batching/steps.py` has its kinds, as they handle tensors."""

    @property
    def pads(self) -> dict[str, Any]:
        """The padding that it declares, by name."""

    def layout_after(self, layout: Any) -> Any:
        """How its results are batched, given how the samples would be."""

    def run(self, rows: "Pending") -> Iterator[Any]: ...

    def columns(
        self, rows: "Pending", names: Sequence[str], others: bool, stop: Event | None = None
    ) -> Column:
        """As `Rows.columns`. It gives up between two samples once `stop` is set."""

    def lengths(self, rows: "Pending", names: Sequence[str], stop: Event) -> Ints:
        """A row for each sample, with the length under each name."""

    def declares_varying(self, rows: "Pending", name: str) -> bool: ...

    def global_states(self) -> object:
        """Equal at two times, unless a global random generator was used between them."""


@dataclass(slots=True, eq=False)
class Pending(Rows):
    """Rows that a step has yet to be run on."""

    inner: Rows
    step: Step
    keys: Keys

    def __len__(self) -> int:
        return len(self.keys)

    def between(self, start: int, stop: int) -> "Pending":
        return Pending(self.inner.between(start, stop), self.step, self.keys[start:stop])

    def locator(self, row: int) -> Callable[[], Place]:
        return self.inner.locator(row)

    def size(self) -> int:
        return self.inner.size()

    def columns(self, names: Sequence[str], others: bool) -> Column:
        return self.step.columns(self, names, others)


@dataclass(slots=True, eq=False)
class Joined(Rows):
    """Row `places[i][j]` is row j of part i. Each part's places ascend."""

    parts: Sequence[Rows]
    places: Sequence[Ints]

    @classmethod
    def end_to_end(cls, parts: Sequence[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        ends = np.cumsum([len(part) for part in parts])
        return cls(parts, np.split(np.arange(ends[-1]), ends[:-1]))

    def __len__(self) -> int:
        return sum(map(len, self.places))

    def between(self, start: int, stop: int) -> "Joined":
        parts, places = [], []
        for part, rows in zip(self.parts, self.places, strict=True):
            first, last = np.searchsorted(rows, [start, stop]).tolist()
            if first < last:
                parts.append(part.between(first, last))
                places.append(rows[first:last] - start)
        return Joined(parts, places)

    def locator(self, row: int) -> Callable[[], Place]:
        for part, rows in zip(self.parts, self.places, strict=True):
            if (own := int(rows.searchsorted(row))) < len(rows) and rows[own] == row:
                return part.locator(own)
        raise IndexError(row)

    def size(self) -> int:
        return sum(part.size() for part in self.parts)

    def columns(self, names: Sequence[str], others: bool) -> Column:
        columns = [part.columns(names, others) for part in self.parts]
        if not are_alike(columns):
            columns = self._made_alike(columns, names)
        return interleave(columns, self.places)  # type: ignore[no-any-return]

    def _made_alike(self, columns: list[Column], names: Sequence[str]) -> list[Column]:
        trees = [dict(leaves(column)) for column in columns]
        for path in dict.fromkeys(path for tree in trees for path in tree):
            pieces = reconciled([tree.get(path) for tree in trees])
            if any(is_under(name_of(path), name) for name in names):
                pieces = with_declared_pad(pieces)
            kinds = [piece if piece is None else signature(piece) for piece in pieces]
            for part, tree, piece, kind in zip(self.parts, trees, pieces, kinds, strict=True):
                if kind != kinds[0]:
                    raise FeatureError(
                        f"feature {name_of(path)!r} is not as in the other datasets that this one "
                        "is joined with. Give them the same features, with the same pad.",
                        *part.locate(0),
                    )
                tree[path] = piece
        return [tree[()] if () in tree else nested(tree.items()) for tree in trees]


@dataclass(slots=True, eq=False)
class Bucket:
    """The records of one batch, yet to be padded."""

    records: Rows
    pad_for: Callable[[str, Any], Any]  # From a feature's name and declared pad to its pad.
    # Given which of the records are left, the padded features' lengths, and all values by path.
    check: Callable[[Ints, dict[Path, Ints], dict[Path, Any]], None]


@dataclass(slots=True, eq=False)
class Batches(Rows):
    """Each row is a whole batch."""

    buckets: Sequence[Bucket]

    def __len__(self) -> int:
        return len(self.buckets)

    def between(self, start: int, stop: int) -> "Batches":
        return Batches(self.buckets[start:stop])

    def locator(self, row: int) -> Callable[[], Place]:
        return self.buckets[row].records.locator(0)

    def size(self) -> int:
        return sum(bucket.records.size() for bucket in self.buckets)

    def columns(self, names: Sequence[str], others: bool) -> Column:
        raise ValueError("The samples of bucket() are whole batches, which have no columns.")


def joined(parts: Sequence[Rows], places: Sequence[Ints], view: Origin, keys: Keys) -> Rows:
    """One set of columns if the parts allow it, as those are cut into batches far faster."""
    columns = [part.column for part in parts if isinstance(part, Columns)]
    if len(columns) < len(parts) or not are_alike(columns):
        return Joined(parts, places)
    return Columns(columns[0] if len(columns) == 1 else interleave(columns, places), view, keys)


def are_alike(columns: Sequence[Column]) -> bool:
    first, *others = map(signature, columns)
    return all(other == first for other in others)


def under(tree: Any, names: Sequence[str]) -> Any:
    """Only the values with these names, and those in dicts with these names."""
    for name in names:
        find(tree, name)
    return nested(
        (path, value)
        for path, value in leaves(tree)
        if any(is_under(name_of(path), name) for name in names)
    )
