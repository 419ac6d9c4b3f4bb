"""From a worker's rows to what the loop receives: batches, or single samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain
from typing import Any

from .._batching.rows import EmptyBatchError, batch_of, batches_of, bucket_of, samples_of
from .._views.mapped import has_map, has_work_for_threads, runs_in_order
from .._views.protocol import View
from .._views.rows import Rows
from .cutting import cut, split_after
from .readahead import Pool
from .working import worked_ahead

SINGLE_SAMPLES_AT_ONCE = 8  # Handing a job to a thread costs more than a light map does.


class Missing(Enum):
    """Stands in for a batch, so that its step is still counted."""

    BATCH = auto()  # A map left all of its samples out.


@dataclass(frozen=True)
class Finisher:
    view: View
    batch: int | None  # None gives single samples.
    collate_fn: Callable[[list[Any]], Any] | None
    may_miss_batches: bool  # Otherwise an empty one is an error: other ranks would wait for it.
    are_mapped: bool = False  # Whether decoding and the maps have been done already.

    @property
    def has_work(self) -> bool:
        """Whether finishing takes much longer than reading, and so gains from more threads."""
        return bool(self.collate_fn) or (not self.are_mapped and has_work_for_threads(self.view))

    def items(self, fetches: Iterator[Rows], short_end: int | None, pool: Pool) -> Iterator[Any]:
        """A batch ends after `short_end` rows, though it is not full."""
        stretches = split_after(fetches, short_end)
        if self.has_work:
            size = self.batch or SINGLE_SAMPLES_AT_ONCE
            pieces = chain.from_iterable(cut(stretch, size) for stretch in stretches)
            may_draw = bool(self.collate_fn) or has_map(self.view)
            yield from worked_ahead(pieces, self._each, pool, may_draw, runs_in_order(self.view))
        elif self.batch and not has_map(self.view):
            for stretch in stretches:
                for rows in cut(stretch, self.batch, several=True):
                    yield from batches_of(rows, self.batch)
        else:
            for stretch in stretches:
                for rows in cut(stretch, self.batch or 1):
                    yield self._one(rows)

    def _each(self, rows: Rows) -> Iterator[Any]:
        for piece in cut([rows], self.batch or 1):
            yield self._one(piece)

    def _one(self, rows: Rows) -> Any:
        try:
            if self.batch:
                return batch_of(rows, self.collate_fn)
            return bucket_of(rows, self.collate_fn) if self.collate_fn else samples_of(rows)[0]
        except EmptyBatchError as error:
            if self.may_miss_batches:
                return Missing.BATCH
            raise EmptyBatchError(
                f"{error} To go on without that step, call loader.skip(1) on every rank when it "
                "comes next."
            ) from None
