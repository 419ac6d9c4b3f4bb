"""Some of the numbers below a size, held in as little memory as their pattern allows."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._kernels.arrays import Array, Bytes, Ints, Words, distinct, narrowed, offsets_of, runs_of
from .permutation import make_key, permute

_SPARSE = 32  # With fewer than one in so many, a list of the numbers is smaller than a bitmap.
_AT_ONCE = 1 << 16


class Choice(ABC):
    is_sorted = True

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def at(self, positions: Ints) -> Ints: ...

    @abstractmethod
    def identity(self, inner: str) -> str:
        """Given the identity of what is chosen from."""

    def repeats(self, positions: Ints) -> Ints | None:
        """How many earlier positions have each one's number. None if no number comes twice."""
        return None

    def count_distinct(self) -> int:
        return len(self)

    def positions_past(self, edges: Ints) -> Ints:
        """For a sorted choice: the first position on the other side of each edge from position 0.

        That is the length if there is none. An edge lies just below its number.
        """
        lows, highs = np.zeros_like(edges), np.full_like(edges, len(self))
        for _ in range(len(self).bit_length()):
            middles = np.minimum((lows + highs) // 2, len(self) - 1)
            is_past = (self.at(middles) >= edges) != (self.at(np.zeros_like(edges)) >= edges)
            lows, highs = np.where(is_past, lows, middles + 1), np.where(is_past, middles, highs)
        return highs


def choice_of(indices: Ints, size: int) -> Choice:
    """The same numbers give the same choice, and so the same identity, in whatever form."""
    steps = np.diff(indices)
    if not len(steps) or (steps[0] and (steps == steps[0]).all()):
        start, step = int(indices[:1].sum()), int(steps[0]) if len(steps) else 1
        return Progression(range(start, start + step * len(indices), step))
    if len(indices) * _SPARSE < size or (steps <= 0).any():
        return _Listed(indices, is_sorted=bool((steps >= 0).all()))
    mask = np.zeros(size, bool)
    mask[indices] = True
    return Bitmap(np.packbits(mask, bitorder="little"))


def choice_of_mask(mask: Array) -> Choice:
    count = int(np.count_nonzero(mask))
    if count * _SPARSE < len(mask) or count < 2:
        return choice_of(np.flatnonzero(mask), len(mask))
    first = int(mask.argmax())
    step = int(mask[first + 1 :].argmax()) + 1
    if np.count_nonzero(mask[first : first + step * count : step]) == count:
        return Progression(range(first, first + step * count, step))
    return Bitmap(np.packbits(mask, bitorder="little"))


class Progression(Choice):
    def __init__(self, numbers: range) -> None:
        self._count = len(numbers)
        self._start, self._step = (
            numbers.start if numbers else 0,
            numbers.step if numbers[1:] else 1,
        )

    def __len__(self) -> int:
        return self._count

    def at(self, positions: Ints) -> Ints:
        return positions * self._step + self._start

    def identity(self, inner: str) -> str:
        return f"select/1 range {self._start} {self._step} {self._count} [{inner}]"


class Prefix(Progression):
    """For a subclass that shortens `__len__`, which leaves a dataset's identity as it is."""

    def identity(self, inner: str) -> str:
        return inner


class Stretches(Choice):
    """The slices of a TFDS split."""

    def __init__(self, ranges: Sequence[range]) -> None:
        self._firsts = offsets_of(np.array([len(stretch) for stretch in ranges], np.int64))
        self._shifts = np.array([stretch.start for stretch in ranges]) - self._firsts[:-1]

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def at(self, positions: Ints) -> Ints:
        shifts: Ints = self._shifts[np.searchsorted(self._firsts, positions, "right") - 1]
        return positions + shifts

    def identity(self, inner: str) -> str:
        return f"{inner} {self._firsts.tolist()} {self._shifts.tolist()}"


class _Listed(Choice):
    def __init__(self, indices: Ints, is_sorted: bool) -> None:
        self._indices, self.is_sorted = narrowed(indices), is_sorted
        self._digest = hashlib.sha256(indices.astype("<i8").tobytes()).hexdigest()
        self._repeats: Array | None = None  # Made on first use, and empty if there are none.

    def __len__(self) -> int:
        return len(self._indices)

    def at(self, positions: Ints) -> Ints:
        return self._indices[positions].astype(np.int64)

    def identity(self, inner: str) -> str:
        return f"select/1 list {self._digest} [{inner}]"

    def repeats(self, positions: Ints) -> Ints | None:
        if self._repeats is None:
            order = np.argsort(self._indices, kind="stable")
            runs = runs_of(self._indices[order])
            repeats = np.empty(len(self), np.int64)
            repeats[order] = np.arange(len(self)) - np.repeat(runs[:-1], np.diff(runs))
            self._repeats = narrowed(repeats if repeats.any() else repeats[:0])
        return self._repeats[positions].astype(np.int64) if len(self._repeats) else None

    def count_distinct(self) -> int:
        return len(distinct(self._indices))


def _each_byte(value: int) -> np.uint64:
    return np.uint64(value * 0x0101010101010101)


_ONES, _TOPS = _each_byte(1), _each_byte(0x80)
_1, _2, _4, _7, _8, _56, _255 = map(np.uint64, (1, 2, 4, 7, 8, 56, 255))
# At 8 * byte + n: which bit of the byte is the one that has n set bits below it.
_NTH_BIT = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, axis=1, kind="stable").ravel()


class Bitmap(Choice):
    """A bit for each number, and for each word of 64 the count of set bits before it."""

    def __init__(self, bits: Bytes) -> None:
        self._words: Words = np.append(bits, np.zeros(-len(bits) % 8, np.uint8)).view("<u8")
        self._before = np.zeros(len(self._words) + 1, np.int64)
        for first in range(0, len(self._words), _AT_ONCE):
            counts = _running_counts(self._words[first : first + _AT_ONCE]) >> _56
            self._before[first + 1 :][:_AT_ONCE] = counts
        np.cumsum(self._before, out=self._before)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bitmap, (self._words.view(np.uint8),)

    def __len__(self) -> int:
        return int(self._before[-1])

    def at(self, positions: Ints) -> Ints:
        which = np.searchsorted(self._before, positions, "right") - 1
        words, rank = self._words[which], (positions - self._before[which]).view(np.uint64)
        counts = _running_counts(words)
        # All eight counts are compared with the rank at once: a top bit survives where it is more.
        passed = ((rank * _ONES | _TOPS) - counts & _TOPS) >> _7
        shift = (passed * _ONES >> _56) * _8
        rank -= counts << _8 >> shift & _255
        bits: Ints = _NTH_BIT[((words >> shift & _255) * _8 + rank).view(np.int64)]
        return which * 64 + shift.view(np.int64) + bits

    def identity(self, inner: str) -> str:
        return f"select/1 mask {hashlib.sha256(self._words.data).hexdigest()} [{inner}]"


def _running_counts(words: Words) -> Words:
    """Byte i of each result is the count of set bits in the word's bytes 0 to i."""
    pairs = words - (words >> _1 & _each_byte(0x55))
    nibbles = (pairs & _each_byte(0x33)) + (pairs >> _2 & _each_byte(0x33))
    counts: Words = (nibbles + (nibbles >> _4) & _each_byte(0x0F)) * _ONES
    return counts


class RandomPart(Bitmap):
    """The numbers that a seeded permutation of range(size) takes into range(start, stop)."""

    def __init__(self, size: int, start: int, stop: int, seed: int) -> None:
        self._arguments, key = (size, start, stop, seed), make_key("split", seed)
        bits = np.empty(-(-size // 8), np.uint8)
        for first in range(0, size, _AT_ONCE):
            places = permute(np.arange(first, min(first + _AT_ONCE, size)), size, key)
            chosen = (start <= places) & (places < stop)
            bits[first // 8 :][: _AT_ONCE // 8] = np.packbits(chosen, bitorder="little")
        super().__init__(bits)

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomPart, self._arguments

    def identity(self, inner: str) -> str:
        return f"split/1 {' '.join(map(str, self._arguments))} [{inner}]"
