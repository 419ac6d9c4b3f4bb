"""Antialiased bilinear resizing: the twin of `native/resize.c`."""

import numpy as np

from .arrays import Array, Ints


def resize_pixels(pixels: Array, out: Array) -> None:
    """Both are (height, width, channels), with up to 4 channels of uint8, uint16 or float32.

    The sums are in float32, down and then across, and are rounded once. None passes white.
    """
    height, width, _ = out.shape
    down = _blended(pixels, height).transpose(1, 2, 0)
    across = _blended(down, width).transpose(2, 0, 1)
    if out.dtype == np.float32:
        out[:] = np.minimum(across, 1)
    else:
        out[:] = np.minimum(across + np.float32(0.5), np.iinfo(out.dtype).max)


def _blended(rows: Array, wanted: int) -> Array:
    rows, sums = np.ascontiguousarray(rows), np.zeros((wanted, *rows.shape[1:]), np.float32)
    for sources, weights in zip(*_taps(len(rows), wanted), strict=True):
        sums += rows[sources] * weights[:, None, None]
    return sums


def _taps(stored: int, wanted: int) -> tuple[Ints, Array]:
    """Which stored pixels make each new one, and their weights, both as (taps, wanted).

    Weights fall off in a triangle that reaches one pixel each way: a new pixel or a stored one,
    whichever is larger. Positions are whole numbers, in which the axis is 2 * stored * wanted long.
    """
    reach = 2 * max(stored, wanted)
    count = min(stored, -(-reach // wanted))
    centres = (2 * np.arange(wanted) + 1) * stored
    firsts = (np.maximum(0, centres - reach + wanted) // (2 * wanted)).clip(max=stored - count)
    sources = firsts + np.arange(count)[:, None]
    heights = np.maximum(0, reach - np.abs((2 * sources + 1) * wanted - centres))
    return sources, (heights / heights.sum(axis=0)).astype(np.float32)
