"""Where a stream's next iteration starts, in a form that reaches persistent workers."""

import pickle
from typing import Any

import numpy as np
import torch

from .._order.plan import Progress

_ROOM = 8192  # Bytes, for a Progress with the most deals.


class Start:
    def __init__(self, progress: Progress) -> None:
        self._shared = torch.zeros(_ROOM, dtype=torch.uint8).share_memory_()  # type: ignore[no-untyped-call]
        self._has_iterated_in_worker = False
        self.move_to(progress)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._shared.share_memory_()  # A deep copy or a plain pickle is no longer shared.

    def move_to(self, progress: Progress, resuming: bool = False) -> None:
        self.progress = progress
        self.resuming = resuming  # A loaded state that no batch has been taken from yet.
        self.spent = False  # RecordLoader has used this epoch, and goes on to the next.
        encoded = np.frombuffer(pickle.dumps(progress), np.uint8)
        self._shared.numpy()[: len(encoded)] = encoded

    def set_epoch(self, fresh: Progress) -> None:
        if self.resuming and fresh.epoch == self.progress.epoch:
            self.spent = False
        else:
            self.move_to(fresh)

    def for_iteration(self, in_worker: bool) -> Progress:
        """A new worker uses its own copy, made at the moment of `iter(loader)`.

        It may start late, after the shared one has moved on. A persistent worker is waited for.
        """
        if self._has_iterated_in_worker:
            self.progress = pickle.loads(self._shared.numpy().data)
        self._has_iterated_in_worker = in_worker
        return self.progress
