"""JPEG, through simplejpeg where it can and Pillow otherwise. Both wrap libjpeg-turbo.

The faster ways take only a file in which they find nothing amiss from start to end. Any other goes
to `checked_pixels`, so whether a file is refused depends on neither the crop nor the decoder.
"""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from .._kernels import KERNELS
from .._kernels.arrays import Array
from .channels import with_channels
from .jpeg_crop import cropped
from .jpeg_header import Header
from .jpeg_whole import checked_pixels
from .picture import Box, Picture, is_installed

_SPACES = {1: "GRAY", 3: "RGB", 4: "CMYK"}


class Jpeg(Picture):
    def __init__(self, data: bytes) -> None:
        self._data, self._header = data, Header(data)
        self._components = self._header.components
        if self._components not in _SPACES:
            raise ValueError(f"a JPEG of {self._components} components is not supported")
        super().__init__(self._header.height, self._header.width)

    def pixels(self, box: Box, channels: int | None, reduction: int) -> Array:
        channels = channels or min(3, self._components)
        components = 1 if self._components == 3 and channels < 3 else self._components
        pixels = None
        if is_installed("simplejpeg"):
            pixels = self._from_some_blocks(components, box, reduction)
            if pixels is None:
                pixels = self._from_all_blocks(components, box, reduction)
        if pixels is None:
            pixels = box.cut(checked_pixels(self._data, self._header, components))
        return with_channels(self._from_cmyk(pixels) if components == 4 else pixels, channels)

    def _from_some_blocks(self, components: int, box: Box, reduction: int) -> Array | None:
        """None if the file is unusual in any way. Decoding all of it then finds out how."""
        # The kernel's Python twin takes far longer than decoding everything does.
        smaller = KERNELS == "native" and cropped(self._data, self._header, box, reduction)
        if not smaller:
            return None
        data, part = smaller
        pixels = _by_simplejpeg(data, part.height, part.width, components, reduction)
        within = Box(box.top - part.top, box.left - part.left, box.height, box.width)
        return None if pixels is None else _reduced(within, reduction).cut(pixels)

    def _from_all_blocks(self, components: int, box: Box, reduction: int) -> Array | None:
        """None if libjpeg has any complaint."""
        pixels = _by_simplejpeg(self._data, self.height, self.width, components, reduction)
        return None if pixels is None else _reduced(box, reduction).cut(pixels)

    def _from_cmyk(self, cmyk: Array) -> Array:
        light = (cmyk if self._header.is_adobe else ~cmyk).astype(np.uint16)  # Adobe inverts it.
        return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)


def _by_simplejpeg(
    data: bytes, height: int, width: int, components: int, reduction: int
) -> Array | None:
    rows, columns = -(-height // reduction), -(-width // reduction)
    try:
        pixels: Array = _simplejpeg().decode_jpeg(
            data, _SPACES[components], min_height=rows, min_width=columns
        )
    except (ValueError, KeyError):  # An error or a warning; or unusual subsampling.
        return None
    return pixels if pixels.shape == (rows, columns, components) else None


@cache
def _simplejpeg() -> Any:
    return import_module("simplejpeg")


def _reduced(box: Box, reduction: int) -> Box:
    """The box in a smaller picture, with each edge at the nearest whole pixel."""
    if reduction == 1:
        return box
    edges = box.top, box.left, box.top + box.height, box.left + box.width
    top, left, bottom, right = ((edge + reduction // 2) // reduction for edge in edges)
    return Box(top, left, bottom - top, right - left)
