"""From a picture's bytes to its format, and from stored pixels to the dtype that was asked for."""

from typing import Any

import numpy as np

from .._kernels.arrays import Array
from .jpeg import Jpeg
from .picture import Box, Picture, require_pillow
from .pillow import PillowPicture
from .png import SIGNATURE, Png

ELEMENTS = tuple(map(np.dtype, ("uint8", "uint16", "float32")))


def open_picture(data: bytes) -> Picture:
    """By its content. Here and in `decode`, a ValueError holds a clause about the data."""
    require_pillow()
    if data.startswith(b"\xff\xd8\xff"):
        return Jpeg(data)
    if data.startswith(SIGNATURE):
        return Png(data)
    if data.startswith(b"GIF8"):
        return PillowPicture(data, "GIF")
    if data.startswith(b"BM"):
        return PillowPicture(data, "BMP")
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return PillowPicture(data, "WEBP")
    start = f"starts with {data[:12]!r}" if data else "is empty"
    raise ValueError(f"it {start}, so it is no JPEG, PNG, GIF, BMP or WebP")


def decode(
    picture: Picture,
    channels: int | None,
    element: np.dtype[Any],
    box: Box | None = None,
    at_least: tuple[int, int] | None = None,
) -> Array:
    """The box as (height, width, channels), perhaps scaled down, but not below `at_least`."""
    box = box or Box(0, 0, picture.height, picture.width)
    pixels = picture.pixels(box, channels, _reduction(box, *at_least) if at_least else 1)
    if pixels.dtype == element:
        return pixels
    if element == np.uint8:
        return (pixels >> 8).astype(np.uint8)
    white = 65_535
    if pixels.dtype == np.uint8:
        pixels, white = pixels.astype(np.uint16) * picture.widening, 255 * picture.widening
    return pixels if element == np.uint16 else pixels * np.float32(1 / white)


def _reduction(box: Box, height: int, width: int) -> int:
    if box.height < 2 * height or box.width < 2 * width:
        return 1
    for factor in (8, 4, 2):
        down = _can_reduce(box.top, box.height, height, factor)
        if down and _can_reduce(box.left, box.width, width, factor):
            return factor
    return 1


def _can_reduce(start: int, length: int, wanted: int, factor: int) -> bool:
    """Edges move to whole pixels of the reduced picture: by a quarter of a final pixel at most."""
    shift = max(min(edge % factor, -edge % factor) for edge in (start, start + length))
    return length >= wanted * max(factor, 4 * shift)
