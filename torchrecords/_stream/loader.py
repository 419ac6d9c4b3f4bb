"""RecordLoader: a DataLoader that counts what the loop has consumed."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from torch.utils.data import DataLoader

from .._order.plan import Plan, Progress
from .._order.state import dump_state, load_state
from .iterable import IterableRecordDataset


def _as_it_is(batch: Any) -> Any:
    return batch


class RecordLoader(DataLoader[Any]):
    """Loads a stream, one epoch per iteration, and resumes it under any topology."""

    __module__ = "torchrecords"

    def __init__(
        self, stream: IterableRecordDataset, *, num_workers: int = 0, **dataloader_options: Any
    ) -> None:
        if not isinstance(stream, IterableRecordDataset):
            raise TypeError(
                f"RecordLoader takes an IterableRecordDataset, got {type(stream).__name__}. Wrap "
                "it: IterableRecordDataset(dataset, batch_size, shuffle=True)."
            )
        for name in ("batch_size", "shuffle", "drop_last", "sampler", "batch_sampler"):
            if dataloader_options.pop(name, None):
                raise ValueError(
                    f"RecordLoader takes no {name}: the IterableRecordDataset batches and shuffles."
                )
        if not dataloader_options.get("in_order", True):
            raise ValueError("RecordLoader needs in_order=True, or a count is not a position.")
        dataloader_options["collate_fn"] = dataloader_options.get("collate_fn") or _as_it_is
        super().__init__(stream, batch_size=None, num_workers=num_workers, **dataloader_options)
        self._stream, self._start = stream, stream._start
        self._reached: Progress | None = None  # By the latest iteration.
        stream._workers = max(1, num_workers)

    @property
    def epoch(self) -> int:
        """The epoch under way or, once its last batch is out, the next one."""
        progress = self._progress()
        return progress.epoch + (self._start.spent and self._is_over(progress))

    def set_epoch(self, epoch: int) -> None:
        self._stream.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Small, JSON-safe, and the same on every rank after the same number of steps."""
        return dump_state(self._stream._subject, self._progress())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next iteration yields the rest of the saved epoch, or the next if none is left."""
        progress = load_state(state, self._stream._subject, self._stream._shuffles)
        self._start.move_to(progress, resuming=True)
        self._start.spent = self._is_over(progress)
        self._reached = None

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        # An iteration that yielded nothing is no epoch: frameworks call iter() more than once.
        if self._start.spent:
            self._warn_if_resume_was_cut_short()
            self._start.move_to(Progress(self._start.progress.epoch + 1, self._stream._shuffles[0]))
        self._reached = None
        plan = self._stream._plan(self._start.progress, max(1, self.num_workers))
        return self._counted(super().__iter__(), plan)

    def _warn_if_resume_was_cut_short(self) -> None:
        reached = self._progress()
        if self._start.progress.position and not self._is_over(reached):
            warnings.warn(
                f"The resumed epoch {reached.epoch} was left with "
                f"{len(self._stream.dataset) - reached.position:,} records unread. A trainer that "
                "counts steps, as Lightning does, stops early if steps have grown since the save.",
                stacklevel=3,
            )

    def _counted(self, batches: Iterator[Any], plan: Plan) -> Iterator[Any]:
        steps = 0
        for steps, batch in enumerate(batches, 1):
            self._note(plan.after(steps), first=steps == 1)
            yield batch
        self._note(plan.after(steps + 1), first=not steps)  # This rank may sit out the last step.

    def _note(self, reached: Progress, first: bool) -> None:
        self._reached = reached
        if first and reached.epoch == self._start.progress.epoch:
            self._start.resuming, self._start.spent = False, True

    def _progress(self) -> Progress:
        """Where the latest iteration stands, unless set_epoch has chosen where the next begins."""
        reached, start = self._reached, self._start
        if reached and reached.epoch == start.progress.epoch:
            return reached if start.spent or not self._is_over(reached) else start.progress
        return start.progress

    def _is_over(self, progress: Progress) -> bool:
        return progress.position == len(self._stream.dataset)
