"""GIF, BMP and WebP, of which an animation gives its first frame."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._kernels.arrays import Array
from .channels import with_channels
from .picture import Box, Picture, require_within_limit


@contextmanager
def opened(data: bytes, format: str) -> Iterator[Any]:
    """A Pillow image. Whatever Pillow raises for bad data becomes a ValueError."""
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(data), formats=[format]) as image:
            yield image
    except UnidentifiedImageError:
        raise ValueError(f"the {format}'s header is truncated or damaged") from None
    except Image.DecompressionBombError as error:
        raise ValueError(f"the {format} is past the limit on pixels ({error})") from None
    except (OSError, EOFError, SyntaxError, ValueError) as error:
        raise ValueError(f"the {format} is truncated or damaged ({error})") from None


class PillowPicture(Picture):
    def __init__(self, data: bytes, format: str) -> None:
        self._data, self._format = data, format
        if format == "WEBP":  # Pillow allocates a WebP's canvas as it opens it.
            require_within_limit(*_webp_size(data))
        with opened(data, format) as image:
            width, height = image.size
        super().__init__(height, width)

    def pixels(self, box: Box, channels: int | None, reduction: int) -> Array:
        with opened(self._data, self._format) as image:
            stored = {"1": 1, "L": 1, "RGBA": 4}.get(image.mode, 3)
            rgba = box.cut(np.array(image.convert("RGBA")))
        if self._format == "GIF":  # TensorFlow draws it on black.
            stored = 3
            rgba[rgba[..., 3] == 0] = 0
        return with_channels(rgba, channels or stored)


def _webp_size(data: bytes) -> tuple[int, int]:
    if len(data) < max(30, 8 + int.from_bytes(data[4:8], "little")):
        raise ValueError("the WEBP is truncated")
    if data[12:16] == b"VP8X":
        return int.from_bytes(data[27:30], "little") + 1, int.from_bytes(data[24:27], "little") + 1
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits >> 14 & 0x3FFF) + 1, (bits & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", data, 26)
    return height & 0x3FFF, width & 0x3FFF
