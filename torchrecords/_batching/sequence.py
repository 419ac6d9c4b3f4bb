"""Taking samples from a map-style dataset or a list that the user brings."""

import os
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from .._views.rows import Pending
from .layout import ANY_KEY, Batching, Layout
from .samples import carrying
from .steps import Apply, SampleStep
from .tensors import owned

_AT_ONCE = 64  # Few enough that Ctrl-C is soon obeyed, and enough for a source's batched reads.

# Set while a sample is being taken, for any dataset of ours that the user's own reads from.
epoch_of_taker: ContextVar[int | None] = ContextVar("epoch_of_taker", default=None)


@dataclass(frozen=True, eq=False)
class Take(SampleStep):
    """Its rows are the numbers of the samples. One thread at a time is inside `samples`."""

    samples: Any
    is_batched: bool  # Whether it has a __getitems__ to use.
    _locks: dict[int, Any] = field(default_factory=dict)  # By process: a fork may copy one held.

    def __reduce__(self) -> tuple[Any, ...]:
        return Take, (self.samples, self.is_batched)

    def layout_after(self, layout: Layout) -> Layout:
        return {ANY_KEY: Batching(False)}

    def prepared(self, rows: Pending) -> Apply:
        layout, numbers = self.layout_after({}), rows.keys.numbers.tolist()
        lock = self._locks.setdefault(os.getpid(), threading.RLock())
        taken, epochs = self._each(numbers), rows.keys.epochs.tolist()

        def apply(_: Any, row: int) -> Any:
            outer = epoch_of_taker.set(epochs[row])
            try:
                with lock:  # The copy too: a source may use one buffer for all its samples.
                    return carrying(owned(next(taken)), layout, rows.locator(row))
            finally:
                epoch_of_taker.reset(outer)

        return apply

    def _each(self, numbers: list[int]) -> Iterator[Any]:
        if not self.is_batched:
            for number in numbers:
                yield self.samples[number]
            return
        for first in range(0, len(numbers), _AT_ONCE):
            some = numbers[first : first + _AT_ONCE]
            found = list(self.samples.__getitems__(some))
            if len(found) != len(some):
                raise ValueError(
                    f"{type(self.samples).__name__}.__getitems__ must give a list with a sample "
                    f"for each index, and gave {len(found):,} for {len(some):,}."
                )
            yield from found
