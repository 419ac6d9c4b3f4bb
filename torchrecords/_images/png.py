"""PNG. The chunks are read here, and Pillow decodes their pixels.

Pillow's own reader keeps only 8 bits of 16-bit colour, and checks no pixel data's CRC.
"""

import struct
import zlib
from collections import defaultdict

import numpy as np

from .._kernels.arrays import Array
from .channels import with_channels
from .picture import Box, Picture

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_SAMPLES = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGBA: 4}
_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8)}
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # Pillow's, by the bytes in a pixel.
# Each pass over the picture: its first row and column, and the steps between them.
_ONE_PASS = [(0, 0, 1, 1)]
_ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]
_SRGB_GAMMA = 0.45455
_TRUNCATED = "the PNG is truncated"


class Png(Picture):
    widening = 257

    def __init__(self, data: bytes) -> None:
        header = data[16:29]
        if len(header) < 13:
            raise ValueError(_TRUNCATED)
        width, height, self._depth, self._type, *methods = struct.unpack(">IIBBBBB", header)
        super().__init__(height, width)
        if (
            data[8:16] != b"\0\0\0\x0dIHDR"
            or self._type not in _SAMPLES
            or self._depth not in _DEPTHS.get(self._type, (8, 16))
            or methods not in ([0, 0, 0], [0, 0, 1])
        ):
            raise ValueError("the PNG's header is damaged")
        self._is_interlaced = methods[2]
        self._chunks = _chunks(data)

    def pixels(self, box: Box, channels: int | None, reduction: int) -> Array:
        samples = box.cut(self.labels())
        has_alpha = self._type in (_GREY_ALPHA, _RGBA) or bool(self._chunks[b"tRNS"])
        if self._type == _PALETTE:
            channels = channels or (4 if has_alpha else 3)
            palette = with_channels(self._palette(), channels, self._gamma())[0]
            return np.take(palette, samples[..., 0], axis=0)
        channels = channels or _SAMPLES[self._type]
        pixels = samples * np.uint8(255 // (2**self._depth - 1)) if self._depth < 8 else samples
        pixels = with_channels(pixels, channels, self._gamma())
        if channels % 2 == 0 and self._type in (_GREY, _RGB):
            pixels[..., -1] = self._alpha(samples)
        return pixels

    def labels(self) -> Array:
        count = _SAMPLES[self._type]
        if self._depth < 8:
            samples = self._unpacked("P", f"P;{self._depth}")
        elif self._depth == 8:
            samples = self._unpacked(_MODES[count], _MODES[count])
        elif count < 3:
            mode = _MODES[2 * count]
            samples = self._unpacked(mode, mode).view(">u2").astype(np.uint16)
        else:  # Pillow takes one byte of each sample: the high one, given the true byte order.
            high, low = (self._unpacked(_MODES[count], f"{_MODES[count]};16{end}") for end in "BL")
            samples = high.astype(np.uint16) << 8 | low
        # Pillow leaves zeros where the data ends early, which shows in one of the last two rows.
        if not samples[-2:, -1].any(axis=1).all():
            self._require_every_row()
        return samples

    def _unpacked(self, mode: str, layout: str) -> Array:
        from PIL import Image

        size, data = (self.width, self.height), self._chunks[b"IDAT"]
        try:
            image = Image.frombytes(mode, size, data, "zip", layout, self._is_interlaced)
        except ValueError as error:
            raise ValueError(f"the PNG is truncated or damaged ({error})") from None
        return np.atleast_3d(np.array(image))

    def _require_every_row(self) -> None:
        bits, size = self._depth * _SAMPLES[self._type], 0
        for top, left, down, across in _ADAM7 if self._is_interlaced else _ONE_PASS:
            if columns := len(range(left, self.width, across)):
                size += len(range(top, self.height, down)) * (1 + (columns * bits + 7) // 8)
        try:
            if len(zlib.decompressobj().decompress(self._chunks[b"IDAT"], size)) < size:
                raise ValueError(_TRUNCATED)
        except zlib.error as error:
            raise ValueError(f"the PNG is damaged ({error})") from None

    def _palette(self) -> Array:
        """A picture of one row, with each index's RGBA."""
        colours, alphas = self._chunks[b"PLTE"], self._chunks[b"tRNS"][:256]
        if not colours or len(colours) % 3 or len(colours) > 3 * 256:
            raise ValueError("the PNG's palette is damaged")
        rgb = np.frombuffer(colours.ljust(3 * 256, b"\0"), np.uint8).reshape(1, 256, 3)
        alpha = np.frombuffer(alphas.ljust(256, b"\xff" if alphas else self._filler), np.uint8)
        return np.dstack([rgb, alpha])

    @property
    def _filler(self) -> bytes:
        return bytes([2**self._depth - 1])

    def _alpha(self, samples: Array) -> Array | int:
        """Of a picture that has no such channel, but may name one colour as transparent."""
        transparent = self._chunks[b"tRNS"]
        if len(transparent) != 2 * samples.shape[2]:
            return int(2**self._depth - 1)
        is_clear = (samples == np.frombuffer(transparent, ">u2")).all(axis=2)
        return np.where(is_clear, 0, np.iinfo(samples.dtype).max)

    def _gamma(self) -> float | None:
        """None if there is none, or if libpng would take it for linear."""
        stated = int.from_bytes(self._chunks[b"gAMA"][:4], "big") / 100_000
        gamma = _SRGB_GAMMA if self._chunks[b"sRGB"] else stated
        return gamma if gamma and abs(gamma - 1) > 0.05 else None


def _chunks(data: bytes) -> dict[bytes, bytes]:
    """Each kind of chunk's contents, joined. A kind that the file lacks reads as empty."""
    found, view = defaultdict(list), memoryview(data)
    at, kind = len(SIGNATURE), b""
    while kind != b"IEND":
        end = at + 8 + int.from_bytes(data[at : at + 4], "big")
        if end + 4 > len(data):
            raise ValueError(_TRUNCATED)
        kind = data[at + 4 : at + 8]
        if zlib.crc32(view[at + 4 : end]) == int.from_bytes(data[end : end + 4], "big"):
            found[kind].append(view[at + 8 : end])
        elif kind[:1].isupper():  # Others are optional, and libpng leaves a damaged one out.
            raise ValueError(f"the PNG is damaged: its chunk at byte {at:,} fails its CRC")
        at = end + 4
    return defaultdict(bytes, {kind: b"".join(pieces) for kind, pieces in found.items()})
