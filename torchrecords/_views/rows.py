"""Rows: some samples of a view, as a value that can be sliced. `_batching` makes them tensors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from .._containers.records import Place
from .._errors import FeatureError, RowError
from .._kernels.arrays import Ints
from .._schemas.columns import Column, between, interleave, signature, size_of
from .._schemas.paths import find, is_under, leaves, name_of, nested
from .keys import Keys


class Origin(Protocol):
    """What rows know of the view that they are samples of."""

    @property
    def defers(self) -> bool: ...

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
    """The user's code for one sample. `_batching/steps.py` has its kinds."""

    @property
    def layout(self) -> dict[str, Any]:
        """What it adds to how the samples are batched."""

    def run(self, rows: "Pending") -> Iterator[Any]: ...

    def columns(self, rows: "Pending", names: Sequence[str], others: bool) -> Column: ...

    def lengths(self, rows: "Pending", name: str) -> Ints: ...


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
        first = dict(leaves(signature(columns[0])))
        for part, column in zip(self.parts, columns, strict=True):
            own = dict(leaves(signature(column)))
            for path in (path for path in first | own if first.get(path) != own.get(path)):
                raise FeatureError(
                    f"feature {name_of(path)!r} is not as in the other datasets that this one is "
                    "joined with. Give them the same features.",
                    *part.locate(0),
                )
        return interleave(columns, self.places)  # type: ignore[no-any-return]


@dataclass(slots=True, eq=False)
class Batches(Rows):
    """Each row is a whole batch."""

    batches: Sequence[Columns]

    def __len__(self) -> int:
        return len(self.batches)

    def between(self, start: int, stop: int) -> "Batches":
        return Batches(self.batches[start:stop])

    def locator(self, row: int) -> Callable[[], Place]:
        return self.batches[row].locator(0)

    def size(self) -> int:
        return sum(batch.size() for batch in self.batches)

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
