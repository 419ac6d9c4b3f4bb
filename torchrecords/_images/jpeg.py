"""JPEG, through simplejpeg where it can and Pillow otherwise. Both wrap libjpeg-turbo."""

import re
import struct
from importlib import import_module

import numpy as np

from .._kernels.arrays import Array
from .channels import with_channels
from .picture import Box, Picture, is_installed
from .pillow import opened

_MARKER = re.compile(rb"\xff([\x02-\xcf\xda-\xfe])")  # Those that start a segment.
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL_FRAMES = {0xC0, 0xC1}
_SCAN, _ADOBE, _END = 0xDA, 0xEE, b"\xff\xd9"
_SPACES = {1: "GRAY", 3: "RGB", 4: "CMYK"}
# After these warnings libjpeg goes on, and makes up the pixels that it lacks.
_LOST_PIXELS = re.compile("[Pp]remature end|bad (Huffman|arithmetic) code|instead of RST")
_TRUNCATED = "the JPEG is truncated"


class Jpeg(Picture):
    def __init__(self, data: bytes) -> None:
        self._data, self._is_adobe = data, False
        at, marker, frame = 2, 0, None
        while marker != _SCAN:
            found = _MARKER.search(data, at)
            if not found:
                raise ValueError(_TRUNCATED)
            marker, start = found[1][0], found.end()
            at = start + int.from_bytes(data[start : start + 2], "big")
            if marker in _FRAMES and frame is None and at >= start + 8:
                frame, self._is_sequential = start, marker in _SEQUENTIAL_FRAMES
            elif marker == _ADOBE and data.startswith(b"Adobe", start + 2):
                self._is_adobe = True
        if data.rfind(_END) < at:  # Checked here, as a crop may not be decoded as far as the end.
            raise ValueError(_TRUNCATED)
        if frame is None:
            raise ValueError("the JPEG is damaged: it does not give its size")
        self._height_at = frame + 3
        height, width, self._components = struct.unpack_from(">HHB", data, self._height_at)
        if self._components not in _SPACES:
            raise ValueError(f"a JPEG of {self._components} components is not supported")
        super().__init__(height, width)

    def pixels(self, box: Box, channels: int | None, reduction: int) -> Array:
        channels = channels or min(3, self._components)
        components = 1 if self._components == 3 and channels < 3 else self._components
        pixels = None
        if is_installed("simplejpeg"):
            pixels = self._by_simplejpeg(components, box.top + box.height, reduction)
        if pixels is None:
            pixels, reduction = self._by_pillow(components), 1
        pixels = _reduced(box, reduction).cut(pixels)
        return with_channels(self._from_cmyk(pixels) if components == 4 else pixels, channels)

    def _by_simplejpeg(self, components: int, bottom: int, reduction: int) -> Array | None:
        """At least the rows above `bottom`, or None for a file that only Pillow may read."""
        simplejpeg = import_module("simplejpeg")
        # A smaller height in the header makes libjpeg stop there. The margin is for the colour of
        # the last row, which is interpolated with that of the next.
        data, height = self._data, bottom + 2 * reduction
        if self._is_sequential and height < self.height:
            at, view = self._height_at, memoryview(data)
            data = b"".join([view[:at], height.to_bytes(2, "big"), view[at + 2 :]])
        else:
            height = self.height
        rows, columns = -(-height // reduction), -(-self.width // reduction)
        scale = {"min_height": rows, "min_width": columns}
        try:
            if simplejpeg.decode_jpeg_header(data, **scale)[:2] != (rows, columns):
                return None
        except (ValueError, KeyError):  # A blemish in the header, or unusual subsampling.
            return None
        pixels = np.empty((rows, columns, components), np.uint8)
        try:
            simplejpeg.decode_jpeg(data, _SPACES[components], buffer=pixels, **scale)
        except ValueError as error:
            # libjpeg's first warning is raised once every row has been decoded. Rows that were
            # left out are "extraneous bytes" to it.
            if _LOST_PIXELS.search(str(error)):
                raise ValueError(f"the JPEG is truncated or damaged ({error})") from None
            if "extraneous bytes" not in str(error):
                return None
        return pixels

    def _by_pillow(self, components: int) -> Array:
        with opened(self._data, "JPEG") as image:
            if image.size != (self.width, self.height) or image.layers != self._components:
                raise ValueError("it has two headers")
            if components == 1:
                image.draft("L", None)  # The stored luminance, with no detour through RGB.
            pixels = np.atleast_3d(np.array(image))
        return ~pixels if components == 4 else pixels  # Pillow inverts every CMYK file.

    def _from_cmyk(self, cmyk: Array) -> Array:
        light = (cmyk if self._is_adobe else ~cmyk).astype(np.uint16)  # Adobe stores it inverted.
        return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)


def _reduced(box: Box, reduction: int) -> Box:
    """The box in a smaller picture, with each edge at the nearest whole pixel."""
    if reduction == 1:
        return box
    edges = box.top, box.left, box.top + box.height, box.left + box.width
    top, left, bottom, right = ((edge + reduction // 2) // reduction for edge in edges)
    return Box(top, left, bottom - top, right - left)
