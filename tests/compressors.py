"""The codecs that have no restart points, as their writers cut the data."""

import bz2
import lzma
import struct

import cramjam
import zstandard


def pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def sized(block):
    return struct.pack(">I", len(block)) + bytes(block)


def snappy(data):
    return sized(cramjam.snappy.compress_raw(data))


def lz4(data):
    return sized(cramjam.lz4.compress_block(data, store_size=False))


def hadoop(compress):
    """Blocks of several pieces, and an empty one at the end, as after a long write."""

    def block(data):
        return struct.pack(">I", len(data)) + b"".join(map(compress, pieces(data, 40_000)))

    return lambda data: b"".join(map(block, pieces(data, 100_000))) + bytes(4)


SEQUENTIAL = {
    "SNAPPY": lambda data: b"".join(map(snappy, pieces(data, 256 << 10))),
    "HADOOP_SNAPPY": hadoop(snappy),
    "HADOOP_LZ4": hadoop(lz4),
    "ZSTD": zstandard.ZstdCompressor(write_checksum=True).compress,
    "BZIP2": lambda data: bz2.compress(data, 1),
    "XZ": lambda data: lzma.compress(data, preset=0),
}
