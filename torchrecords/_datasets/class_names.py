"""The `class_names` of a dataset that is made from others."""

from collections.abc import Sequence
from typing import Any

from torch.utils.data import ConcatDataset, Subset


def common_class_names(datasets: Sequence[Any]) -> dict[str, list[str]] | None:
    """Those of the labels whose classes are the same in all, if all have `class_names`."""
    found = list(map(_class_names_of, datasets))
    if not found or not all(isinstance(own, dict) for own in found):
        return None
    first, *others = found
    return {key: own for key, own in first.items() if all(own == one.get(key) for one in others)}


def _class_names_of(dataset: Any) -> Any:
    if isinstance(dataset, Subset):
        return _class_names_of(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        return common_class_names(dataset.datasets)
    return getattr(dataset, "class_names", None)
