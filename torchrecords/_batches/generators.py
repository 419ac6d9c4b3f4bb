"""The random generator that a seeded map gives each sample."""

import hashlib
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from .._views.protocol import Keys


def generators_for(seed: int, keys: Keys) -> list[np.random.Generator]:
    places = zip(keys.epochs.tolist(), keys.numbers.tolist(), strict=True)
    seeds: list[Any] = [_Seed(f"{seed} {epoch} {number}") for epoch, number in places]
    return [np.random.Generator(np.random.PCG64(own)) for own in seeds]


class _Seed(ISpawnableSeedSequence):
    """The hash of a name. NumPy's own SeedSequence takes longer than a light map does."""

    def __init__(self, name: str) -> None:
        self._name, self._children = name, 0

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        size = n_words * np.dtype(dtype).itemsize
        return np.frombuffer(hashlib.shake_128(self._name.encode()).digest(size), dtype)

    def spawn(self, n_children: int) -> list["_Seed"]:
        first, self._children = self._children, self._children + n_children
        return [_Seed(f"{self._name} {child}") for child in range(first, self._children)]
