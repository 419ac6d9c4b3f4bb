"""The file of a cached column."""

import io
import json
import struct
from contextlib import suppress

import crc32c
import numpy as np

from tests.fuzz.support import exact
from torchrecords._catalog.column_file import (
    Label,
    UnusableColumnError,
    parse_column,
    write_column,
)


def check(data):
    """Any file is refused or holds plain numbers, even if its checksums have been made right."""
    for candidate in (data, _with_checksums(data)):
        with suppress(UnusableColumnError):
            for array in parse_column(exact(candidate))[1].values():
                assert array.dtype.kind in "biufc"
                assert len(array.tobytes()) <= len(candidate)


def _with_checksums(data):
    size = struct.unpack_from("<H", data, 12)[0] if len(data) > 20 else 0
    text, body = data[20 : 20 + size], data[20 + size :]
    with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
        header = json.loads(text)
        for entry in header["arrays"].values():
            entry[3] = crc32c.crc32c(body[entry[2] :][:16])
        text = json.dumps(header).encode()
    return b"\x89TRCOLMN" + struct.pack("<III", 1, len(text), crc32c.crc32c(text)) + text + body


def seeds():
    out, arrays = io.BytesIO(), {"values": np.ones((2, 2), "<f4"), "offsets": np.arange(2)}
    write_column(out, Label("fingerprint", "version", "layout", 2, "recipe"), arrays)
    return [out.getvalue()]
