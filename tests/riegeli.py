"""ArrayRecord files: from Google's writer, or made here so that their sizes can lie."""

import struct

import numpy as np

from tests.support import field, require, varint
from torchrecords._kernels import hash_ranges

BLOCK = 65536


def write_array_record(path, records, options="group_size:1"):
    require("array_record")
    from array_record.python.array_record_module import ArrayRecordWriter

    writer = ArrayRecordWriter(str(path), options)
    for record in records:
        writer.write(record)
    writer.close()
    return path


def hashed(data):
    out = np.zeros(1, np.uint64)
    hash_ranges(data, np.array([0]), np.array([len(data)]), out)
    return out.tobytes()


def chunk(data, count, decoded, kind="r", size=None):
    size = len(data) if size is None else size
    rest = struct.pack("<Q8sQQ", size, hashed(data), count << 8 | ord(kind), decoded)
    return hashed(rest) + rest + data


def simple(records, codec=b"\0", compress=None):
    """A chunk's data."""
    sections = b"".join(varint(len(record)) for record in records), b"".join(records)
    if compress:
        sections = [varint(len(section)) + bytes(compress(section)) for section in sections]
    return codec + varint(len(sections[0])) + sections[0] + sections[1]


def chunk_of(records, *codec):
    return chunk(simple(records, *codec), len(records), sum(map(len, records)))


def numbers(*values):
    return b"".join(varint(8 * tag) + varint(value) for tag, value in enumerate(values, 1))


def footer_of(entries):
    """The footer's records, for each chunk's offset, decoded size and record count."""
    about = numbers(1, len(entries), sum(count for *_, count in entries))
    return [field(1, about), *(numbers(*entry) for entry in entries)]


def file_of(chunks, footer=footer_of):
    """Chunks that fit one block. `footer` may return a whole chunk in place of its records."""
    body, entries = chunk(b"", 0, 0, "s"), []
    for stored in chunks:
        count, decoded = struct.unpack_from("<QQ", stored, 24)
        entries.append((24 + len(body), decoded, count >> 8))
        body += stored.ljust(min(count >> 8, 1000), b"\0")
    ending, listed = chunk_of([numbers(24 + len(body), 0x71930E704FDAE05E)] * 3), footer(entries)
    body += listed if isinstance(listed, bytes) else chunk_of(listed)
    first, second = struct.pack("<QQ", 0, 64), struct.pack("<QQ", 0, 24 + len(ending))
    blocks = hashed(first) + first + body, hashed(second) + second + ending
    return b"".join(block.ljust(BLOCK, b"\0") for block in blocks)
