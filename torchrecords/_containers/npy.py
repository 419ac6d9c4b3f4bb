"""The header of a NumPy `.npy` file."""

import ast
import io
import math
import tokenize
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as numpy_format

from .._errors import CorruptRecordError, printable
from .._storage import Storage
from .foreign import NPY_MAGIC, looks_like

_LONGEST_HEADER = 10_000  # NumPy's own limit.
_PREAMBLE = 12  # The magic, the version and the header's size.


class NpyHeader(NamedTuple):
    size: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def read_npy_header(plain: Storage, head: bytes = b"") -> NpyHeader:
    """The header of a file that holds exactly one whole array, row by row."""
    if len(head) < plain.size and b"\n" not in head[_PREAMBLE:]:
        head = plain.read(0, _PREAMBLE + _LONGEST_HEADER)

    def refused(problem: str) -> CorruptRecordError:
        return CorruptRecordError(problem, plain.name, 0, 0)

    if not head.startswith(NPY_MAGIC):
        what = looks_like(plain.name, head)
        remedy = f"It looks like {what}." if what else "Pass the size of its header, or 0."
        raise refused(f'header_bytes is "npy", but this is no .npy file. {remedy}')
    try:
        header, by_columns = parse_npy_header(head)
    except ValueError as error:
        reason = printable(str(error)[:200])
        raise refused(f"its .npy header cannot be read ({reason}). Copy the file again.") from None
    if header.dtype.hasobject:
        raise refused("it holds pickled objects. Save an array of numbers instead.")
    if by_columns and sum(size > 1 for size in header.shape) > 1:
        raise refused("it is in Fortran order. Save np.ascontiguousarray(array) instead.")
    due, found = header.dtype.itemsize * math.prod(header.shape), plain.size - header.size
    if due != found:
        remedy = "is truncated: copy it again" if found < due else "must hold one array alone"
        raise refused(
            f"its header describes {due:,} bytes, but {found:,} follow. The file {remedy}."
        )
    return header


def require_readable_as(path: str, stored: np.dtype[Any], wanted: np.dtype[Any] | None) -> None:
    """Bytes can be viewed as anything, and torch often needs the other sign. The rest is a slip."""
    if wanted is None or wanted.base == stored:
        return
    wanted = wanted.base
    if any(dtype.kind in "VS" or dtype == np.uint8 for dtype in (stored, wanted)):
        return
    if wanted.str.replace("u", "i") != stored.str.replace("u", "i"):
        raise ValueError(
            f"{printable(path)} holds {stored.str!r} values, but dtype is {wanted.str!r}. Pass the "
            "file's own dtype, and convert afterwards."
        )


def npy_header_size(head: bytes) -> int:
    """What the first bytes of a .npy file say, unchecked."""
    end = 10 if head[6:7] == b"\1" else _PREAMBLE
    return end + int.from_bytes(head[8:end], "little")


def parse_npy_header(head: bytes) -> tuple[NpyHeader, bool]:
    """The header, and whether the array is in Fortran order. A bad one raises ValueError."""
    try:
        return _parse(head)
    except (TypeError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        raise ValueError(str(error)) from None


def _parse(head: bytes) -> tuple[NpyHeader, bool]:
    stream = io.BytesIO(head)
    major, _ = numpy_format.read_magic(stream)
    if major not in (1, 2, 3):
        raise ValueError(f"it has version {major}")
    read = numpy_format.read_array_header_1_0 if major == 1 else numpy_format.read_array_header_2_0
    shape, by_columns, dtype = read(stream)
    if major == 3:  # As version 2, but for the names of fields, which are in UTF-8.
        text = head[_PREAMBLE : stream.tell()].decode()
        dtype = numpy_format.descr_to_dtype(ast.literal_eval(text)["descr"])
    if min(shape, default=0) < 0:
        raise ValueError(f"its shape is {shape}")
    return NpyHeader(stream.tell(), dtype, shape), by_columns
