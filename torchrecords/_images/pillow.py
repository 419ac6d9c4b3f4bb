"""GIF, BMP and WebP, of which an animation gives its first frame."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._kernels.arrays import Array
from .channels import with_channels
from .picture import Box, Picture, require_pillow, require_within_limit


@contextmanager
def _opened(data: bytes, format: str) -> Iterator[Any]:
    """A Pillow image. Whatever Pillow raises for bad data becomes a ValueError."""
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(data), formats=[format]) as image:
            yield image
    except UnidentifiedImageError:
        raise ValueError(f"the {format}'s header is truncated or damaged") from None
    except Image.DecompressionBombError as error:
        raise ValueError(f"the {format} is past the limit on pixels ({error})") from None
    except (OSError, EOFError, SyntaxError, ValueError, IndexError, struct.error) as error:
        raise ValueError(f"the {format} is truncated or damaged ({error})") from None


class PillowPicture(Picture):
    def __init__(self, data: bytes, format: str) -> None:
        self._data, self._format = data, format
        if format == "WEBP":  # Pillow allocates a WebP's canvas as it opens it.
            require_within_limit(*_webp_size(data))
        with _opened(data, format) as image:
            width, height = image.size
        super().__init__(height, width)

    def pixels(self, box: Box, channels: int | None, reduction: int) -> Array:
        with _opened(self._data, self._format) as image:
            if self._format == "GIF":
                return with_channels(box.cut(_on_black(image)), channels or 3)
            stored = {"1": 1, "L": 1, "RGBA": 4}.get(image.mode, 3)
            return with_channels(box.cut(np.array(image.convert("RGBA"))), channels or stored)

    def labels(self) -> Array:
        with _opened(self._data, self._format) as image:
            return np.atleast_3d(np.array(image)).astype(np.uint8)


def gif_frames(data: bytes) -> Array:
    """All of them, as (frames, height, width, 3). The limit on pixels is for their sum."""
    require_pillow()
    with _opened(data, "GIF") as image:
        count, (width, height) = image.n_frames, image.size
    require_within_limit(count * height, width)
    frames = np.empty((count, height, width, 3), np.uint8)
    with _opened(data, "GIF") as image:
        for number in range(count):
            image.seek(number)
            frames[number] = _on_black(image)[..., :3]
    return frames


def _on_black(frame: Any) -> Array:
    """A GIF's RGBA, as TensorFlow draws it."""
    rgba = np.array(frame.convert("RGBA"))
    rgba[rgba[..., 3] == 0] = 0
    return rgba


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
