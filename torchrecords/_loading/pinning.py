"""Pinning batches that are made in the loader's own process."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from .._epochs.passes import Uncounted
from .bundles import as_it_is


class _Given(IterableDataset[Any], Uncounted):
    def __init__(self, items: Iterator[Any]) -> None:
        self._items = items

    def __iter__(self) -> Iterator[Any]:
        return self._items


def pinned(batches: Iterator[Any], like: DataLoader[Any]) -> Iterator[Any]:
    """A DataLoader is torch's only public way to pin a batch of any shape."""
    options: dict[str, Any] = {
        "pin_memory_device": like.pin_memory_device,
        "generator": torch.Generator(),
    }
    return iter(DataLoader(_Given(batches), None, collate_fn=as_it_is, pin_memory=True, **options))
