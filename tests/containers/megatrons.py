"""Megatron's pairs of files for the tests, written from the description of the layout."""

import struct
from itertools import accumulate

import numpy as np

CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "uint16": 8}


def pair(documents, dtype="uint16"):
    """The bytes of the .bin and of the .idx. A document is a list of sequences of tokens."""
    sequences = [sequence for document in documents for sequence in document]
    stored = [
        np.array(sequence, np.dtype(dtype).newbyteorder("<")).tobytes() for sequence in sequences
    ]
    offsets = [0, *accumulate(map(len, stored))][:-1]
    boundaries = [0, *accumulate(map(len, documents))]
    count = len(sequences)
    index = struct.pack("<9sQBQQ", b"MMIDIDX\0\0", 1, CODES[dtype], count, len(boundaries))
    index += struct.pack(f"<{count}i", *map(len, sequences))
    index += struct.pack(f"<{count + len(boundaries)}q", *offsets, *boundaries)
    return b"".join(stored), index


def write_pair(prefix, documents, dtype="uint16"):
    for suffix, data in zip((".bin", ".idx"), pair(documents, dtype), strict=True):
        with open(f"{prefix}{suffix}", "wb") as out:
            out.write(data)
    return prefix
