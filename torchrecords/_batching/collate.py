"""Our own types' entries in the table by which torch's `default_collate` is extended."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch.utils.data._utils.collate import default_collate_fn_map

from .._errors import RowError
from .by_keys import carried_layout, collate_by_keys
from .samples import CARRIERS, Carrier


@dataclass(frozen=True)
class Collated:
    """A finished batch. A list of one of these stands for the samples, where only `default_collate`
    will see them: making each sample and stacking them again takes far longer than reading did.
    """

    batch: Any


def _unwrapped(samples: Sequence[Collated], *, collate_fn_map: Any = None) -> Any:
    return samples[0].batch


def _collated(samples: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    try:
        return collate_by_keys(samples, carried_layout(samples))
    except RowError as error:
        sample = samples[error.row]
        locate = sample.locate if isinstance(sample, Carrier) else None
        raise error.placed(locate() if locate else None) from None


default_collate_fn_map[Collated] = _unwrapped
default_collate_fn_map.update(dict.fromkeys(CARRIERS, _collated))
