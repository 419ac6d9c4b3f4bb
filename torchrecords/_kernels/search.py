"""Binary search: the twin of `native/search.c`."""

import numpy as np

from .arrays import Ints


def search_sorted(edges: Ints, values: Ints, out: Ints) -> None:
    """For each value, the position of the last of the ascending `edges` that is not above it."""
    out[:] = np.searchsorted(edges, values, "right") - 1
