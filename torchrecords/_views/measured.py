"""What packs, buckets and spans share: features that are cut by lengths known beforehand."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from .._containers.records import Place
from .._errors import RowError, StaleIndexError
from .._kernels.arrays import Ints
from .._kernels.crc import crc32c
from .._kernels.packing import MOST_RECORDS
from .._platform import usable_cores
from .._schemas.columns import Varying, size_of
from .._schemas.decoder import Path
from .._schemas.lookup import Query
from .._schemas.paths import as_varying, find, is_under, leaves, name_of
from .protocol import Keys, View, require_cuttable
from .reused import Parsed
from .walk import build

_T = TypeVar("_T")

_MOST_THREADS = 8
_PROBES = 3


class Measured:
    """The lengths of the features that `key` names, which are equal in each of a view's samples."""

    def __init__(self, view: View, key: str | Sequence[str], purpose: str) -> None:
        self.names = [key] if isinstance(key, str) else list(key)
        if not self.names or not all(isinstance(name, str) for name in self.names):
            raise TypeError(f"key must be a feature's name or a list of names, got {key!r}.")
        require_cuttable(view, purpose)
        self._view, self._purpose = view, purpose
        self._lengths = view.column(Query(self.names[0], lengths=True, to_cut=True))

    def take(self, numbers: Ints) -> Ints:
        return np.asarray(self._lengths.take(numbers), np.int64)

    def scan(self, work: Callable[[int, Ints], _T], stored_order: bool) -> tuple[list[_T], str]:
        """`work(first, lengths)` for each stretch of MOST_RECORDS, and a digest of all lengths."""

        def one(first: int) -> tuple[_T, int]:
            stop = min(first + MOST_RECORDS, len(self._view))
            if stored_order and self._view.is_scattered():
                lengths = self.take(self._view.in_stored_order(np.arange(first, stop)))
            else:
                lengths = np.asarray(self._lengths.between(first, stop), np.int64)
            return work(first, lengths), crc32c(lengths.astype("<u4"))

        with ThreadPoolExecutor(min(_MOST_THREADS, usable_cores()), "torchrecords-plan") as pool:
            done = list(pool.map(one, range(0, len(self._view), MOST_RECORDS)))
        digest = crc32c(np.array([crc for _, crc in done], "<u4"))
        return [result for result, _ in done], f"{digest:08x}"

    def locate(self, number: int) -> Place:
        return self._view.place(Keys.of(np.array([number])))

    def probe(self, numbers: Ints, others: bool) -> tuple[dict[Path, Varying], float]:
        """Reads a few of these samples, so that a wrong key is an error when the view is made.

        Returns their features, and how many bytes of arrays they take for each that is stored.
        """
        keys = Keys.of(numbers[:: max(1, -(-len(numbers) // _PROBES))])
        rows = Parsed.of(build(self._view, keys), self._view, keys, self.names, others)
        if not len(keys) and not rows.column:  # A map of nothing has no keys to check.
            return {}, 1
        stored = len(keys) * self._view.cost().sample_bytes
        return dict(self._features(rows.column)), max(1, size_of(rows.column) / max(1, stored))

    def features(self, rows: Parsed, expected: Ints) -> dict[Path, Varying]:
        """The features, once each sample is seen to have the length that was planned for."""
        features = dict(self._features(rows.column))
        first = None
        for path, feature in features.items():
            lengths = feature.offsets[rows.picks + 1] - feature.offsets[rows.picks]
            if len(wrong := np.flatnonzero(lengths != expected)):
                row = int(wrong[0])
                found = f"feature {name_of(path)!r} has length {lengths[row]:,}"
                if first is not None:
                    problem = (
                        f"{found}, and {first!r} has {expected[row]:,}. {self._purpose} needs "
                        "them equally long: leave one out, or drop such records with select."
                    )
                    raise rows.located(RowError(row, problem))
                self._lengths.renew(rows.keys.numbers[wrong])
                problem = (
                    f"{found}, and had {expected[row]:,} when {self._purpose} measured it. Either "
                    "the file was edited: make the dataset again. Or a map beneath does not give "
                    "the same result each time: move its random part after."
                )
                raise rows.located(RowError(row, problem, StaleIndexError))
            first = first or name_of(path)
        return features

    def _features(self, tree: Any) -> Iterator[tuple[Path, Varying]]:
        for name in self.names:
            find(tree, name)
            found = [pair for pair in leaves(tree) if name_of(pair[0]) == name]
            for path, column in found or leaves(tree):
                if not is_under(name_of(path), name):
                    continue
                if (varying := as_varying(column)) is None:
                    raise ValueError(
                        f"Feature {name_of(path)!r} is one value, and {self._purpose} needs a "
                        "sequence. Give it a shape that starts with None (with raw=True for "
                        "stored bytes), or map it to one first."
                    )
                yield path, varying
