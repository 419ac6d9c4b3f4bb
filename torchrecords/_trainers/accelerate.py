"""Accelerate's own loaders, which take every rank to hold the whole dataset, and share it out."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import torch

from .callers import callers

MODULE = "accelerate.data_loader"
_BATCHES_TRIED = 4


class Count(NamedTuple):
    """What a prepared loader knows of its pass."""

    epoch: int  # It stands still when a pass is left early, or was made by skip_first_batches.
    is_resumed: bool
    lookahead: int  # How many batches it fetches to yield one.


def calling_loader() -> Any:
    """The loader that `prepare` or `skip_first_batches` made, if it is among the callers."""
    for *_, frame in callers({MODULE}):
        if _is(caller := frame.f_locals.get("self"), "DataLoaderShard", "DataLoaderDispatcher"):
            return caller
    return None


def count() -> Count | None:
    loader = calling_loader()
    if loader is None:
        return None
    known = vars(loader)  # It may be in its constructor still.
    skips = known.get("skip_batches") or _is(_batch_sampler(loader), "SkipBatchSampler")
    turns = known["state"].num_processes if "state" in known else 1
    return Count(known.get("iteration", 0), bool(skips), 2 * turns)


def is_starting_a_pass() -> bool:
    return any(function == "__iter__" for _, function, _ in callers({MODULE}))


def shares_out(dataset: object = None) -> bool:
    """Whether Accelerate will divide what a stream yields among the ranks."""
    for *_, frame in callers({MODULE}):
        if _is(frame.f_locals.get("self"), "DataLoaderDispatcher", "IterableDatasetShard"):
            return True
    return _is(dataset, "IterableDatasetShard")


def unsharded(dataset: Any) -> tuple[Any, int]:
    """What a loader's dataset reads, and how many of its samples make one of the loader's."""
    if _is(dataset, "IterableDatasetShard"):
        return dataset.dataset, dataset.num_processes
    return dataset, 1


def admit_stream(loader: Any, samples: int, batches: Iterator[Any]) -> None:
    """Called on every rank as a pass over a stream begins, and before any of them waits."""
    if _is(shard := loader.dataset, "IterableDatasetShard"):
        if shard.batch_size is None:
            raise ValueError(
                "With dispatch_batches=False, Accelerate cannot share out whole batches. "
                "Prepare RecordLoader(stream) in place of this DataLoader."
            )
        if not shard.drop_last:  # It works this out from a length that includes its padding.
            ranks = 1 if shard.split_batches else shard.num_processes
            loader.remainder = samples % (shard.batch_size * ranks)
    elif _is(loader, "DataLoaderDispatcher") and loader.state.num_processes > 1:
        if "_torchrecords_admitted" in vars(loader):
            return
        with torch.random.fork_rng(devices=[]):  # A collator may draw.
            shapes = [list(_row_shapes(batch)) for batch in islice(batches, _BATCHES_TRIED)]
        are_alike = loader.split_batches or all(own == shapes[0] for own in shapes)
        if not are_alike or any(None in own for own in shapes):
            raise ValueError(
                "Accelerate joins and cuts a stream's batches on one rank, which takes tensors of "
                "one shape, and these batches hold bytes or differ in length. Prepare "
                "RecordLoader(stream), or use torchrecords.huggingface.Trainer."
            )
        vars(loader)["_torchrecords_admitted"] = True


def _row_shapes(batch: Any) -> Iterator[torch.Size | None]:
    """None stands for whatever is no tensor."""
    if isinstance(batch, Mapping | list | tuple):
        for value in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _row_shapes(value)
    else:
        yield batch.shape[1:] if isinstance(batch, torch.Tensor) else None


def _batch_sampler(loader: Any) -> Any:
    base = vars(loader).get("base_dataloader")
    return getattr(base, "_index_sampler", None)


def _is(value: object, *names: str) -> bool:
    """Its loaders claim to be of torch's class, so `isinstance` would not do."""
    return any(kind.__module__ == MODULE and kind.__name__ in names for kind in type(value).__mro__)
