"""decode_image."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from .._arguments import integer
from .._images.decode import ELEMENTS, decode, open_picture
from .._images.mask import (
    MASK_ELEMENTS,
    require_labels_fit,
    resized_by_nearest,
    with_label_channels,
)
from .._images.picture import MAX_PIXELS, Box, Picture
from .._kernels import resize_pixels
from .._kernels.arrays import Array
from .._schemas.dtypes import DType, element_type

Crop = Sequence[int] | Callable[[int, int], Sequence[int]]


def decode_image(
    data: bytes | bytearray | memoryview | torch.Tensor | Mapping[str, Any],
    *,
    crop: Crop | None = None,
    size: Sequence[int] | None = None,
    channels: int | None = 3,
    dtype: torch.dtype = torch.uint8,
    mask: bool = False,
) -> torch.Tensor:
    """A JPEG, PNG, GIF, BMP or WebP as a tensor of shape (height, width, channels).

    data:     the file's bytes, or the dict of "bytes" and "path" that Hugging Face datasets store.
    crop:     (top, left, height, width), or a function from the picture's height and width to that.
    size:     the (height, width) to reach after the crop, by antialiased bilinear resizing.
    channels: 1 for grey, 2 for grey and alpha, 3 for RGB, 4 for RGBA, or None for those stored.
    dtype:    torch.uint8, torch.uint16, or torch.float32 for values from 0 to 1.
    mask:     True for labels. It gives the stored values or palette indices, in the stored channels
              and unscaled, and resizes by nearest. dtype may then also be int16, int32 or int64.
    """
    element, shape = _element(dtype, bool(mask)), None if size is None else _size(size)
    if channels is not None and integer("channels", channels) > 4:
        raise ValueError(f"channels must be 1, 2, 3, 4 or None, got {channels}.")
    encoded = _as_bytes(data)
    try:
        picture = open_picture(encoded)
    except ValueError as error:
        raise _undecodable(error) from None
    box = None if crop is None else _box(crop, picture)
    if mask:
        return torch.from_numpy(_labels(picture, channels or None, element, box, shape))
    try:
        pixels = decode(picture, channels or None, element, box, shape)
    except ValueError as error:
        raise _undecodable(error) from None
    if shape is None or shape == pixels.shape[:2]:
        return torch.from_numpy(np.ascontiguousarray(pixels))
    resized = np.empty((*shape, pixels.shape[2]), element)
    resize_pixels(pixels, resized)
    return torch.from_numpy(resized)


def _labels(
    picture: Picture,
    channels: int | None,
    element: DType,
    box: Box | None,
    shape: tuple[int, int] | None,
) -> Array:
    try:
        labels = picture.labels()
    except ValueError as error:
        raise _undecodable(error) from None
    # The whole mask is checked, so that no crop is refused where another would pass.
    labels = with_label_channels(labels, channels)
    require_labels_fit(labels, element)
    if box:
        labels = box.cut(labels)
    if shape:
        labels = resized_by_nearest(labels, *shape)
    return np.ascontiguousarray(labels, element)


def _undecodable(error: ValueError) -> ValueError:
    return ValueError(
        f"Cannot decode the image: {error}. To leave such samples out, catch this error in the "
        "function given to map, and return None."
    )


@lru_cache
def _element(dtype: Any, mask: bool) -> DType:
    allowed = MASK_ELEMENTS if mask else ELEMENTS
    with suppress(TypeError):
        if (element := element_type(dtype)) in allowed:
            return element
    names = ", ".join(f"torch.{element}" for element in allowed)
    raise ValueError(f"dtype must be one of {names}, got {dtype!r}.")


def _as_bytes(data: Any) -> bytes:
    if type(data) is bytes:
        return data
    if isinstance(data, Mapping) and "bytes" in data:
        if data["bytes"] is None:
            raise ValueError(
                "The picture is not embedded in the record, which only names the file "
                f"{data.get('path')!r}. Read that file, and pass its bytes."
            )
        data = data["bytes"]
    if isinstance(data, torch.Tensor):
        data = data.numpy(force=True)
    if isinstance(data, np.ndarray) and data.dtype == np.uint8 and data.ndim == 1:
        return data.tobytes()
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(
            "decode_image takes one encoded image, as bytes or a flat uint8 tensor, got "
            f"{type(data).__name__}."
        )
    return bytes(data)


def _size(size: Any) -> tuple[int, int]:
    if not hasattr(size, "__len__") or len(size) != 2:
        raise TypeError(f"size must be (height, width), got {size!r}.")
    height, width = size
    height, width = integer("Each side in size", height, 1), integer("Each side in size", width, 1)
    if height * width > MAX_PIXELS:
        raise ValueError(f"size {size!r} is past the limit of {MAX_PIXELS:,} pixels.")
    return height, width


def _box(crop: Crop, picture: Picture) -> Box:
    given = crop(picture.height, picture.width) if callable(crop) else crop
    if not hasattr(given, "__len__") or len(given) != 4:
        raise TypeError(f"crop must be, or return, (top, left, height, width); got {given!r}.")
    top, left, height, width = box = Box(*[integer("Each number in crop", n, None) for n in given])
    if not (
        0 <= top < top + height <= picture.height and 0 <= left < left + width <= picture.width
    ):
        raise ValueError(
            f"crop {tuple(box)} is empty or reaches outside the picture, which is {picture.height} "
            f"high and {picture.width} wide. A crop is (top, left, height, width)."
        )
    return box
