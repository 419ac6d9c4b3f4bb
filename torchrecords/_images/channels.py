"""Between grey, grey with alpha, RGB and RGBA, with the arithmetic of TensorFlow's libpng."""

import numpy as np

from .._kernels.arrays import Array

_LUMA = np.array([9797, 19234, 3737], np.uint32)  # 0.299, 0.587 and 0.114, in 15 bits.


def with_channels(pixels: Array, channels: int, gamma: float | None = None) -> Array:
    """Alpha is dropped, not blended, and is opaque if it is new. `gamma` is a PNG's own."""
    stored = pixels.shape[2]
    if stored == channels:
        return pixels
    colour = pixels[..., :1] if stored < 3 else pixels[..., :3]
    if stored >= 3 > channels:
        colour = _grey(colour, gamma)
    result = np.empty((*pixels.shape[:2], channels), pixels.dtype)
    for channel in range(1 if channels < 3 else 3):  # Faster than broadcasting along a short axis.
        result[..., channel] = colour[..., channel % colour.shape[2]]
    if channels % 2 == 0:
        result[..., -1] = pixels[..., -1] if stored % 2 == 0 else np.iinfo(pixels.dtype).max
    return result


def _grey(rgb: Array, gamma: float | None) -> Array:
    if gamma is None:
        rounding = 1 << 14 if rgb.dtype == np.uint16 else 0
        return np.asarray(rgb @ _LUMA + rounding >> 15)[..., None]
    white = np.iinfo(rgb.dtype).max
    levels = np.arange(white + 1) / white
    to_linear, back = ((white * levels**p + 0.5).astype(np.uint32) for p in (1 / gamma, gamma))
    mixed = back[to_linear[rgb] @ _LUMA + (1 << 14) >> 15][..., None]
    return np.where((rgb == rgb[..., :1]).all(axis=2, keepdims=True), rgb[..., :1], mixed)
