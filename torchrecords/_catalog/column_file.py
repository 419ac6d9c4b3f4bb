"""The file that holds one column of one data file, as `docs/formats.md` specifies it."""

import json
import math
import re
import struct
from dataclasses import asdict, dataclass
from typing import IO, Any

import numpy as np

from .._kernels.arrays import Array, Bytes
from .._kernels.crc import crc32c

MAGIC = b"\x89TRCOLMN"
VERSION = 1
MAX_HEADER = 64 << 10

_PREAMBLE = struct.Struct("<8sIII")  # Magic, version, the header's size and its CRC.


class UnusableColumnError(ValueError):
    """Not a column, a damaged one, or one from a later release. It is built again."""


@dataclass(frozen=True)
class Label:
    """What a column was made from."""

    fingerprint: str
    file_version: str
    layout: str
    records: int
    recipe: str


def write_column(out: IO[bytes], label: Label, arrays: dict[str, Array]) -> None:
    table, pieces, offset = {}, [], 0
    for name, array in arrays.items():
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        table[name] = [array.dtype.str, array.shape, offset, crc32c(data)]
        pieces += [data.data, memoryview(bytes(-len(data) % 16))]
        offset += len(data) + -len(data) % 16
    header = json.dumps({**asdict(label), "arrays": table}).encode()
    header += b" " * (-(_PREAMBLE.size + len(header)) % 16)
    out.write(_PREAMBLE.pack(MAGIC, VERSION, len(header), crc32c(header)) + header)
    out.writelines(pieces)


def parse_column(data: Bytes) -> tuple[Label, dict[str, Array]]:
    """Every byte is checked, as nothing later would notice a wrong value."""
    try:
        magic, version, size, crc = _PREAMBLE.unpack_from(data.data)
        _require(magic == MAGIC and version == VERSION and size <= MAX_HEADER, "unknown format")
        text, body = np.split(data[_PREAMBLE.size :], [size])
        _require(crc32c(text) == crc, "the header's CRC differs")
        header = json.loads(text.tobytes())
        arrays = {name: _array(body, *entry) for name, entry in header.pop("arrays").items()}
        return Label(**header), arrays
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError, struct.error) as e:
        raise UnusableColumnError(str(e)) from None


def _array(body: Bytes, dtype: Any, shape: list[int], offset: int, crc: int) -> Array:
    _require(bool(re.fullmatch("[<>|][biufc][0-9]+", dtype)), "an unknown type")
    _require(all(type(n) is int and n >= 0 for n in [offset, *shape]), "a wrong size")
    data = body[offset:][: math.prod(shape) * np.dtype(dtype).itemsize]
    _require(crc32c(data) == crc, "an array's CRC differs")
    array: Array = data.view(dtype).reshape(shape)
    return array


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise UnusableColumnError(what)
