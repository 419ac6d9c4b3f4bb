"""A stream as release 1 ordered it, for a run that resumes from a state of order 1.

The sizes and choices here are part of that stored format, and must never change.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._order.geometry import Geometry
from .._order.order1.plan import DealtPlan, Topology
from .._order.order1.state import dump_state, read_state
from .._order.progress import Progress
from .._order.state import other_data, require_same
from .._views.advancing_order1 import BLOCK_BYTES
from .._views.protocol import View, descendants, digest
from .._views.stored import is_stored

_DEFAULT_WINDOW, _LARGEST_DEFAULT_WINDOW = 64 << 20, 1 << 30
_UNITS_IN_A_WINDOW = 64


class Order1:
    def __init__(self, view: View, seed: int, shuffle: str, window_bytes: int | None) -> None:
        """`shuffle` is a mode, or "auto"."""
        self.view, self._seed = view.in_order_1(), seed
        cost = self.view.cost()
        is_mixed = self.view.strata(np.arange(0), 0) is not None
        self._shuffles = [shuffle]
        if shuffle == "auto":
            wants_windows = cost.wants_windows or is_mixed
            self._shuffles = ["window", "global"] if wants_windows else ["global", "window"]
        if window_bytes is None:
            fitting = int(_UNITS_IN_A_WINDOW * cost.unit_bytes * cost.growth)
            if is_mixed and cost.wants_windows:
                fitting = max(fitting, _uses_of_files(self.view) * BLOCK_BYTES)
            window_bytes = max(_DEFAULT_WINDOW, min(fitting, _LARGEST_DEFAULT_WINDOW))
        self.window_bytes = window_bytes
        self._geometry = Geometry.fitting(
            window_bytes,
            cost.sample_bytes,
            cost.compressed,
            cost.remote,
            cost.unit_bytes,
            cost.growth,
        )
        if is_mixed:  # Its draws come from permuted blocks already.
            self._geometry = self._geometry._replace(block=max(1, len(self.view)))

    def plan(self, start: Progress, topology: Topology) -> DealtPlan:
        if topology.remainder == "even":  # The default of release 1 was to pad.
            topology = topology._replace(remainder="pad")
        return DealtPlan(self._seed, start, self._shuffles[0], topology, self._geometry, self.view)

    def dump(self, progress: Progress) -> dict[str, Any]:
        data = digest(self.view, progress.last_epoch_begun)
        return dump_state(data, self._seed, progress, self._shuffles[0])

    def load(self, state: Mapping[str, Any]) -> Progress:
        data, seed, progress = read_state(state)
        own = digest(self.view, progress.last_epoch_begun)
        if (progress.size, data) != (len(self.view), own):
            raise other_data(
                f"it had {progress.size:,} samples with fingerprint {data!r}, and this dataset has "
                f"{len(self.view):,} with {own!r}. {self._what_to_check()}"
            )
        require_same("seed", seed, self._seed)
        require_same("shuffle", progress.layout.shuffle, *self._shuffles)
        return progress

    def _what_to_check(self) -> str:
        checks = (
            "Check the files and their order, any selection or split, the settings of pack, "
            "bucket or spans, and a mixture's length, seed and weights"
        )
        if any(inner.settings(0).get("advance") for inner in descendants(self.view)):
            return (
                "If its MixedDataset was made without advance=, pass advance=False, which was the "
                f"default in the release that saved it. {checks}"
            )
        return checks


def _uses_of_files(view: View) -> int:
    return 1 if is_stored(view) else sum(map(_uses_of_files, view.children))
