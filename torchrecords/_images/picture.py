"""What every format offers: a size from its header, and then its pixels."""

from abc import ABC, abstractmethod
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

from .._kernels.arrays import Array

MAX_PIXELS = 178_956_970  # Where Pillow stops too.


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    def cut(self, pixels: Array) -> Array:
        return pixels[self.top : self.top + self.height, self.left : self.left + self.width]


class Picture(ABC):
    """Making one reads its header and allocates no pixels. Bad data is a ValueError."""

    # What takes 8 bits to 16. TensorFlow shifts them, except in a PNG, where it repeats them.
    widening = 256

    def __init__(self, height: int, width: int) -> None:
        require_within_limit(height, width)
        self.height, self.width = height, width

    @abstractmethod
    def pixels(self, box: Box, channels: int | None, reduction: int) -> Array:
        """The box as (height, width, channels), in uint8 or uint16, whichever is stored.

        With `channels=None` they are the stored ones. A format may divide the height and the width
        by `reduction`, which is 1, 2, 4 or 8, if that saves it work.
        """

    def labels(self) -> Array:
        """The stored numbers or palette indices, as (height, width, channels)."""
        return self.pixels(Box(0, 0, self.height, self.width), None, 1)


def require_within_limit(height: int, width: int) -> None:
    if not height or not width:
        raise ValueError(f"a picture of {height:,} by {width:,} has no pixels")
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"a picture of {height:,} by {width:,} is past the limit of {MAX_PIXELS:,} pixels"
        )


@cache
def is_installed(module: str) -> bool:
    return find_spec(module) is not None


def require_pillow() -> None:
    if not is_installed("PIL"):
        raise ImportError(
            'Decoding images needs Pillow. Run: pip install "path/to/torchrecords[images]"'
        )
