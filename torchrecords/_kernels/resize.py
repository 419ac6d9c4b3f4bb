"""Antialiased bilinear resizing: the twin of `native/resize.c` and `resize_bytes.c`."""

import numpy as np

from .arrays import Array, Ints

_MOST_BYTE_TAPS = 8


def resize_pixels(pixels: Array, out: Array) -> None:
    """Both are (height, width, channels), with up to 4 channels of uint8, uint16 or float32.

    The sums go down and then across, and are rounded once. None passes white. They are in float32,
    except that uint8 which shrinks by 4 at most has whole numbers: levels times 256.
    """
    down, across = _taps(pixels.shape[0], out.shape[0]), _taps(pixels.shape[1], out.shape[1])
    if out.dtype == np.uint8 and max(len(down[0]), len(across[0])) <= _MOST_BYTE_TAPS:
        sums = _blended_bytes(pixels.astype(np.uint32) << 8, *down).transpose(1, 2, 0)
        out[:] = _blended_bytes(sums, *across).transpose(2, 0, 1) + 128 >> 8
        return
    sums = _blended(_blended(pixels, *down).transpose(1, 2, 0), *across).transpose(2, 0, 1)
    if out.dtype == np.float32:
        out[:] = np.minimum(sums, 1)
    else:
        out[:] = np.minimum(sums + np.float32(0.5), np.iinfo(out.dtype).max)


def _blended(rows: Array, sources: Ints, weights: Array) -> Array:
    rows = np.ascontiguousarray(rows)
    sums = np.zeros((sources.shape[1], *rows.shape[1:]), np.float32)
    for source, weight in zip(sources, weights, strict=True):
        sums += rows[source] * weight[:, None, None]
    return sums


def _blended_bytes(rows: Array, sources: Ints, weights: Array) -> Array:
    """Each product is rounded down, so a sum starts from half their number."""
    rows = np.ascontiguousarray(rows)
    fractions = np.minimum(weights * 65_536 + np.float32(0.5), 65_535).astype(np.uint32)
    sums = np.full((sources.shape[1], *rows.shape[1:]), len(sources) // 2, np.uint32)
    for source, fraction in zip(sources, fractions, strict=True):
        sums += rows[source] * fraction[:, None, None] >> 16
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
