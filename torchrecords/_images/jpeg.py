"""JPEG, through simplejpeg where it can and Pillow otherwise. Both wrap libjpeg-turbo."""

import re
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from .._kernels import KERNELS
from .._kernels.arrays import Array
from .channels import with_channels
from .jpeg_crop import cropped
from .jpeg_header import Header
from .picture import Box, Picture, is_installed
from .pillow import opened

_SPACES = {1: "GRAY", 3: "RGB", 4: "CMYK"}
# After these warnings libjpeg goes on, and makes up the pixels that it lacks.
_LOST_PIXELS = re.compile("[Pp]remature end|bad (Huffman|arithmetic) code|instead of RST")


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
            pixels = box.cut(self._by_pillow(components))
        return with_channels(self._from_cmyk(pixels) if components == 4 else pixels, channels)

    def _from_some_blocks(self, components: int, box: Box, reduction: int) -> Array | None:
        """None if the file is unusual in any way. Decoding all of it then finds out how."""
        # The kernel's Python twin takes far longer than decoding everything does.
        smaller = KERNELS == "native" and cropped(self._data, self._header, box, reduction)
        if not smaller:
            return None
        data, part = smaller
        rows, columns = -(-part.height // reduction), -(-part.width // reduction)
        try:
            pixels = _simplejpeg().decode_jpeg(
                data, _SPACES[components], min_height=rows, min_width=columns
            )
        except ValueError:
            return None
        within = Box(box.top - part.top, box.left - part.left, box.height, box.width)
        is_to_scale = pixels.shape == (rows, columns, components)
        return _reduced(within, reduction).cut(pixels) if is_to_scale else None

    def _from_all_blocks(self, components: int, box: Box, reduction: int) -> Array | None:
        """None for a file that only Pillow may read."""
        rows, columns = -(-self.height // reduction), -(-self.width // reduction)
        scale = {"min_height": rows, "min_width": columns}
        try:
            if _simplejpeg().decode_jpeg_header(self._data, **scale)[:2] != (rows, columns):
                return None
        except (ValueError, KeyError):  # A blemish in the header, or unusual subsampling.
            return None
        pixels = np.empty((rows, columns, components), np.uint8)
        try:
            _simplejpeg().decode_jpeg(self._data, _SPACES[components], buffer=pixels, **scale)
        except ValueError as error:  # libjpeg's first warning is raised after the last row.
            if _LOST_PIXELS.search(str(error)):
                raise ValueError(f"the JPEG is truncated or damaged ({error})") from None
            if "extraneous bytes" not in str(error):
                return None
        return _reduced(box, reduction).cut(pixels)

    def _by_pillow(self, components: int) -> Array:
        with opened(self._data, "JPEG") as image:
            if image.size != (self.width, self.height) or image.layers != self._components:
                raise ValueError("it has two headers")
            if components == 1:
                image.draft("L", None)  # The stored luminance, with no detour through RGB.
            pixels = np.atleast_3d(np.array(image))
        return ~pixels if components == 4 else pixels  # Pillow inverts every CMYK file.

    def _from_cmyk(self, cmyk: Array) -> Array:
        light = (cmyk if self._header.is_adobe else ~cmyk).astype(np.uint16)  # Adobe inverts it.
        return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)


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
