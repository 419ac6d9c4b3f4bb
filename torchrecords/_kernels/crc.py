"""CRC-32C. The `crc32c` package is LGPL: this module alone imports it."""

from typing import Any

import crc32c as _package

from .arrays import Buffer

_MASK_DELTA = 0xA282EAD8
_WORD = 0xFFFFFFFF


def crc32c(data: Buffer, previous: int = 0) -> int:
    buffer: Any = data  # NumPy declares the buffer protocol only from Python 3.12 on.
    return _package.crc32c(buffer, previous)


def mask(crc: int) -> int:
    """A CRC as TFRecord stores it."""
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & _WORD


def unmask(stored: int) -> int:
    rotated = (stored - _MASK_DELTA) & _WORD
    return (rotated << 15 | rotated >> 17) & _WORD
