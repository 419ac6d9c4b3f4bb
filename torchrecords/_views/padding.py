"""The `pad` of packs and buckets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import RowError
from .._kernels.arrays import Array
from .._schemas.columns import Varying, is_numeric
from .._schemas.dtypes import DType, cast
from .._schemas.paths import is_under
from .measured import UnevenRows


@dataclass(frozen=True)
class Pads:
    """What was passed comes first, then what a feature declares, and last 0."""

    passed: dict[str, Any]
    keys: Sequence[str]  # The features that are padded in any case.
    inherited: dict[str, Any]  # What was declared for features that have one length by now.
    heeds_declared: bool = True

    @classmethod
    def of(cls, pad: Any, keys: Sequence[str], inherited: dict[str, Any]) -> "Pads":
        if pad is None:
            return cls({}, keys, inherited)
        if not isinstance(pad, Mapping) and not keys:
            raise TypeError(f"With a stored number, pad must be a dict by key, got {pad!r}.")
        pairs = pad.items() if isinstance(pad, Mapping) else ((key, pad) for key in keys)
        return cls({str(name): _number(value) for name, value in pairs}, keys, inherited)

    def of_feature(self, name: str, declared: Any) -> Any:
        """None if the feature is not padded."""
        covering = [prefix for prefix in self.passed if is_under(name, prefix)]
        if covering:
            return self.passed[max(covering, key=len)]
        if not any(is_under(name, key) for key in self.keys):
            return declared
        found = self.inherited.get(name) if declared is None else declared
        return found if self.heeds_declared and found is not None else 0

    def as_array(self, name: str, declared: Any, dtype: DType) -> Array:
        try:
            return cast(np.array([self.of_feature(name, declared)]), dtype)
        except RowError as error:
            raise ValueError(f"pad for {name!r}: {error.problem}. Pass another pad.") from None

    def require_fit(self, name: str, feature: Varying, purpose: str) -> None:
        if isinstance(feature, UnevenRows):
            raise ValueError(
                f"Feature {name!r} differs in size past its first axis, and {purpose} measures "
                "only the first. Move the axis that varies to the front in a map, or bucket by a "
                "stored number such as a duration."
            )
        if not is_numeric(feature.values):
            raise ValueError(f"Feature {name!r} is not numbers in rows of one shape. Leave it out.")
        self.as_array(name, feature.pad, np.asarray(feature.values).dtype)


def _number(value: Any) -> Any:
    given = np.asarray(value).ravel()
    if len(given) != 1 or given.dtype.kind not in "biuf":
        raise TypeError(f"pad must be one number, or a dict of them by key, got {value!r}.")
    return given.item()
