"""from_sequence: any map-style dataset as a source."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from torch.utils.data import IterableDataset, Subset

from .._batching.sequence import Take
from .._views.mapped import Taken
from .._views.numbered import Numbered
from .base import Derived, RecordDataset, view_of


def from_sequence(samples: Any, *, name: str) -> RecordDataset:
    """Anything with `len` and indexing, such as a list or another library's dataset, as a source.

    A saved state knows it by `name` and its length, so change the name when its content changes.
    It need not be thread-safe: a stream reads it only on the thread that iterates.
    """
    if not isinstance(name, str) or not name:
        raise TypeError(f"name must be a str that tells this data from other data, got {name!r}.")
    kind = type(samples).__name__
    if isinstance(samples, Mapping):
        raise TypeError(f"samples is a {kind}. Pass one of its values, such as a split.")
    is_indexed = hasattr(samples, "__len__") and hasattr(samples, "__getitem__")
    if not is_indexed or isinstance(samples, str | bytes | IterableDataset):
        raise TypeError(
            f"samples must have a length and give a sample for each index, and is a {kind}. Put "
            "its samples in a list, or write them with a TFRecordWriter."
        )
    # Our own __getitems__ may give a whole batch where a DataLoader is among its callers.
    is_batched = hasattr(samples, "__getitems__") and not isinstance(
        samples, RecordDataset | Subset
    )
    wrapped = None
    with suppress(TypeError):  # What another library's dataset holds cannot be known.
        wrapped = view_of(samples)
    view = Taken(Numbered(name, len(samples), wrapped), Take(samples, is_batched))
    return Derived(view, f"from_sequence({len(view):,} samples of a {kind}, name={name!r})")
