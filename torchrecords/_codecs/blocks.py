"""Decoding a block that is in memory, with the libraries of the [codecs] extra.

Bad data raises ValueError. No size that a block states is allocated unless it could be true.
"""

import threading
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from .._kernels.arrays import Buffer, Bytes, Ints, new_buffer

# The most that one stored byte can stand for.
_SNAPPY_GROWTH, _LZ4_GROWTH = 22, 255

LARGEST_WINDOW = 1 << 30

_per_thread = threading.local()


def library(module: str, codec: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ImportError(
            f"{codec} data needs the package {module}. Install the [codecs] extra: "
            'pip install "path/to/torchrecords[codecs]"'
        ) from None


def snappy_block(block: Buffer, most: int) -> Bytes:
    cramjam = library("cramjam", "Snappy")
    try:
        size = cramjam.snappy.decompress_raw_len(block)
        if size > min(most, _SNAPPY_GROWTH * len(block)):
            raise ValueError(f"a block claims {size:,} bytes")
        return np.frombuffer(cramjam.snappy.decompress_raw(block), np.uint8)
    except cramjam.DecompressionError as error:
        raise ValueError(str(error)) from None


def lz4_block(block: Buffer, most: int) -> Bytes:
    cramjam = library("cramjam", "LZ4")
    out = new_buffer(min(most, _LZ4_GROWTH * len(block)))
    try:
        return out[: cramjam.lz4.decompress_block_into(block, out, len(out))]
    except cramjam.DecompressionError as error:
        raise ValueError(str(error)) from None


def brotli_block(block: Buffer, most: int) -> Bytes:
    cramjam = library("cramjam", "Brotli")
    out = new_buffer(most)
    try:
        return out[: cramjam.brotli.decompress_into(block, out)]
    except cramjam.DecompressionError as error:
        raise ValueError(str(error)) from None


def zstandard_blocks(buffer: Bytes, frames: Ints) -> Bytes:
    """Decoded back to back. Each row of `frames` is a start, a size and the size once decoded."""
    zstd = library("zstandard", "Zstandard")
    if not frames[:, 2].all():  # zstandard takes a size of 0 to mean that it is unknown.
        frames = frames[frames[:, 2] > 0]
    if not len(frames):
        return new_buffer(0)
    if not hasattr(_per_thread, "zstandard"):
        _per_thread.zstandard = zstd.ZstdDecompressor(max_window_size=LARGEST_WINDOW)
    context = _per_thread.zstandard
    if "multi_decompress_to_buffer" in zstd.backend_features:  # Not if it links the system's zstd.
        stored = zstd.BufferWithSegments(buffer, frames[:, :2].tobytes())
        with suppress(zstd.ZstdError):  # It also refuses windows of more than 128 MiB.
            # On this thread alone: starting others for one batch costs as much as they save.
            plain = context.multi_decompress_to_buffer(stored, frames[:, 2].tobytes())
            return np.frombuffer(bytearray().join(plain), np.uint8)
    pieces = []
    for start, size, decoded in frames.tolist():
        try:
            pieces.append(context.stream_reader(buffer[start : start + size]).read(decoded + 1))
        except zstd.ZstdError as error:
            raise ValueError(str(error)) from None
        if len(pieces[-1]) != decoded:
            raise ValueError(f"a block does not have its {decoded:,} bytes")
    return np.frombuffer(bytearray().join(pieces), np.uint8)
