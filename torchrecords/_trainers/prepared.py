"""A RecordLoader after Accelerate's `prepare`, which leaves it a prepared loader's jobs to do."""

# ruff: noqa: SLF001 (Accelerate's own loaders register themselves in the same way)

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import torch
from torch.utils.data import IterableDataset

from .accelerate import MODULE
from .callers import callers, calling_object

_Class = TypeVar("_Class", bound=type)


class Prepared:
    """Accelerate asks it whether the pass is at its end, to close a gradient accumulation."""

    end_of_dataloader = False
    remainder = 0  # Nothing is for Accelerate to cut from what it has gathered.

    def __init__(self, accelerator: Any, moves_batches: bool) -> None:
        if accelerator.split_batches:
            raise ValueError(
                "A stream's batch_size is for one rank, so Accelerate has no batch to split. "
                "Leave split_batches=False, and divide batch_size by the number of ranks."
            )
        self._accelerator, self._moves_batches = accelerator, moves_batches
        self._padding = 0

    @classmethod
    def by_caller(cls) -> "Prepared | None":
        """If `prepare` is asking whether a loader is prepared already."""
        for _, function, frame in callers({"accelerate.accelerator"}):
            if function == "prepare_data_loader":
                accelerator, wish = frame.f_locals["self"], frame.f_locals["device_placement"]
                return cls(accelerator, accelerator.device_placement if wish is None else wish)
        return None

    def rank(self) -> tuple[int, int]:
        """Ranks that hold parts of one model read the same batches."""
        accelerator = self._accelerator
        config = getattr(accelerator, "parallelism_config", None)
        alike = config.tp_size * config.cp_size if config else 1
        return accelerator.process_index // alike, accelerator.num_processes // alike

    def delivered(self, batch: Any, is_last: bool, padding: int) -> Any:
        """`padding` is how many of the batch's last rows are repeats."""
        self.end_of_dataloader, self._padding = is_last, padding
        if not self._moves_batches:
            return batch
        send = sys.modules["accelerate.utils"].send_to_device
        return send(batch, self._accelerator.device, self._accelerator.non_blocking)

    @contextmanager
    def iterating(self) -> Iterator[None]:
        """Ranks' batches may differ in size, so meanwhile this accelerator gathers any sizes."""
        accelerator = self._accelerator
        own = {"gather": self._gather, "gather_for_metrics": self._gather_for_metrics}
        before = {name: vars(accelerator)[name] for name in own if name in vars(accelerator)}
        self.end_of_dataloader = False
        accelerator.gradient_state._add_dataloader(self)
        vars(accelerator).update(own)
        try:
            yield
        finally:
            for name, method in own.items():
                if vars(accelerator).get(name) == method:
                    delattr(accelerator, name)
            vars(accelerator).update(before)
            if accelerator.gradient_state.initialized:
                accelerator.gradient_state._remove_dataloader(self)

    def _gather(self, data: Any, left_out: int = 0) -> Any:
        apply = sys.modules["accelerate.utils"].recursively_apply
        return apply(partial(self._gather_rows, left_out), data, error_on_other_type=True)

    def _gather_rows(self, left_out: int, tensor: torch.Tensor) -> Any:
        gather = partial(type(self._accelerator).gather, self._accelerator)
        if self._accelerator.num_processes == 1:
            return gather(tensor)
        if not tensor.ndim:  # Of a whole batch, which counts unless all of it is a repeat.
            tensor, left_out = tensor[None], left_out == sys.maxsize
        rows = tensor[: max(0, len(tensor) - left_out)]
        counts = gather(torch.tensor([len(rows)], device=tensor.device)).tolist()
        filler = rows.new_zeros(max(1, *counts) - len(rows), *rows.shape[1:])
        shares = gather(torch.cat([rows, filler])).chunk(len(counts))
        return torch.cat([share[:count] for share, count in zip(shares, counts, strict=True)])

    def _gather_for_metrics(self, input_data: Any, use_gather_object: bool = False) -> Any:
        accelerator, utils = self._accelerator, sys.modules["accelerate.utils"]
        if accelerator.gradient_state.active_dataloader is not self:  # A loop inside ours.
            return type(accelerator).gather_for_metrics(accelerator, input_data, use_gather_object)
        try:
            utils.recursively_apply(lambda tensor: tensor, input_data, error_on_other_type=True)
        except TypeError:
            use_gather_object = True
        if not use_gather_object:
            return self._gather(input_data, self._padding)
        return utils.gather_object(input_data[: -self._padding] if self._padding else input_data)


class _AfterSkipping(IterableDataset[Any]):
    """What `skip_first_batches` makes its loader of: it drops Nones, while a RecordLoader seeks."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        steps = calling_object(MODULE, "__iter__").skip_batches
        yield from [None] * steps
        yield from self._loader._after_first(steps)


_IN_THIS_PROCESS: dict[str, Callable[[Any], Any]] = {
    "dataset": _AfterSkipping,
    "collate_fn": lambda _: lambda batch: batch,
    "num_workers": lambda _: 0,
    "timeout": lambda _: 0,
    "pin_memory": lambda _: False,
    "persistent_workers": lambda _: False,
    "prefetch_factor": lambda _: None,
    "multiprocessing_context": lambda _: None,
    "generator": lambda _: torch.Generator(),
}


def seeks_when_skipped(loader_class: _Class) -> _Class:
    """`skip_first_batches` has no hook: it makes a new loader from the attributes of the old.

    That one would read what it drops, and leave the old one's position behind. So to that function
    alone, the attributes describe a loader that only hands on the old one's batches.
    """
    for name, disguise in _IN_THIS_PROCESS.items():
        setattr(loader_class, name, _disguised(name, getattr(loader_class, name, None), disguise))
    return loader_class


def _disguised(name: str, inherited: Any, disguise: Callable[[Any], Any]) -> property:
    def get(loader: Any) -> Any:
        if any(function == "skip_first_batches" for _, function, _ in callers({MODULE})):
            return disguise(loader)
        return inherited.fget(loader) if inherited else vars(loader)[name]

    def set_(loader: Any, value: Any) -> None:
        vars(loader)[name] = value

    return property(get, inherited.fset if inherited else set_)
