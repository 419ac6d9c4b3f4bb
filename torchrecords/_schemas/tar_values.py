"""What a tar member's bytes stand for: text, decimal numbers, JSON or a NumPy array.

The problem of each RowError goes on from the member's name. Nothing is ever unpickled.
"""

import gzip
import io
import math
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NoReturn

import numpy as np

from .._containers.json_text import parse_json
from .._containers.npy import npy_header_size, parse_npy_header
from .._errors import RowError, printable
from .._kernels.arrays import Array
from .dtypes import from_bytes, has_tensor_type
from .json_paths import shown
from .spec import Layout

MAX_INFLATED = 256 << 20  # Bytes in a member such as "txt.gz".
JSON_KINDS = ("json", "jsn")

_TEXT_KINDS = ("txt", "text", "transcript")
_INTEGER_KINDS = ("cls", "cls2", "index", "inx", "id")
_PICKLE_KINDS = ("pkl", "pickle", "pyd", "pth", "pt")
_LONGEST_NPY_HEADER = 10_012
_AS_BYTES = "Give its Feature the dtype bytes, and decode it in a map."

Reader = Callable[[bytes], Any]

_npy_header = lru_cache(256)(parse_npy_header)  # It takes far longer than a small array's data.


def kind_of(field: str) -> str:
    """The last extension, which says how WebDataset decodes a member."""
    return field.removesuffix(".gz").rpartition(".")[2]


def usual_value(field: str, data: bytes) -> Any:
    """What the extension calls for, or the bytes where it calls for nothing or they do not fit."""
    kind = kind_of(field)
    try:
        if kind in JSON_KINDS:
            return json_in(field, data)
        if kind in _TEXT_KINDS:
            return _text(_inflated(field, data))
        if kind in _INTEGER_KINDS:
            return _numbers(0, _inflated(field, data))
        return _array(_inflated(field, data)) if kind == "npy" else data
    except RowError:
        return data


def reader_for(layout: Layout, field: str) -> Reader | None:
    """What makes a Python value or an array of a member, for a Feature. None leaves its bytes."""
    if layout.feature.dtype is bytes:
        return None
    read = _plain_reader(layout, kind_of(field))
    return (lambda data: read(_inflated(field, data))) if field.endswith(".gz") else read


def _plain_reader(layout: Layout, kind: str) -> Reader:
    if layout.feature.raw:
        return partial(_raw, layout)
    if kind in JSON_KINDS and (layout.shape or not layout.is_text):
        return partial(json_in, kind)
    if layout.is_text:
        return _text
    if kind in _PICKLE_KINDS:
        return _refuse_pickle
    if kind == "npy" or layout.feature.serialized:
        return _array
    return partial(_numbers, len(layout.shape))


def _refuse_pickle(data: bytes) -> NoReturn:
    raise RowError(0, f"is a pickle, which is never loaded as it can run code. {_AS_BYTES}")


def json_in(field: str, data: bytes) -> Any:
    data = _inflated(field, data)
    try:
        return parse_json([data])[0]
    except RowError as error:
        remedy = "Correct the member, or read it whole with the dtype bytes."
        raise RowError(0, f"{error.problem}. {remedy}") from None


def _inflated(field: str, data: bytes) -> bytes:
    if not field.endswith(".gz"):
        return data
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            data = file.read(MAX_INFLATED + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise RowError(
            0, f"is not sound gzip data ({printable(str(error))}). {_AS_BYTES}"
        ) from None
    if len(data) > MAX_INFLATED:
        limit = f"inflates to more than {MAX_INFLATED:,} bytes, which is the limit"
        raise RowError(0, f"{limit}. {_AS_BYTES}")
    return data


def _text(data: bytes) -> str:
    try:
        return data.removeprefix(BOM_UTF8).decode()
    except UnicodeDecodeError:
        raise RowError(0, f"is not UTF-8 text. {_AS_BYTES}") from None


def _numbers(rank: int, data: bytes) -> Any:
    """White space separates numbers. With two axes, each line is a row."""
    if not rank and len(data) < 19 and data.isdigit():  # The usual label, five times faster.
        return int(data)
    data = data.removeprefix(BOM_UTF8)
    if rank > 1:
        return [list(map(_number, words)) for line in data.splitlines() if (words := line.split())]
    numbers = list(map(_number, data.split()))
    return numbers[0] if len(numbers) == 1 and not rank else numbers


def _number(word: bytes) -> int | float:
    try:
        if b"_" not in word:  # Python would read 3_1 as 31.
            return int(word) if word.lstrip(b"+-").isdigit() else float(word)
    except ValueError:
        pass
    raise RowError(
        0,
        f"holds {shown(word[:100])}, which is no decimal number. Give its Feature the dtype bytes "
        "or str, or pass raw=True for an array's bare bytes.",
    )


def _raw(layout: Layout, data: bytes) -> Array:
    row_bytes = layout.row_size * layout.element.itemsize
    if len(data) % row_bytes if layout.varies else len(data) != row_bytes:
        misfit = f"has {len(data):,} bytes, which do not fit shape {layout.shape}"
        raise RowError(0, f"{misfit}. Correct the shape or the dtype.")
    shape = [len(data) // row_bytes if size is None else size for size in layout.shape]
    return from_bytes(np.frombuffer(data, np.uint8), layout.element).reshape(shape)


def _array(data: bytes) -> Array:
    try:
        header, by_columns = _npy_header(data[: min(npy_header_size(data), _LONGEST_NPY_HEADER)])
    except ValueError as error:
        reason = printable(str(error)[:200])
        raise RowError(0, f"is no .npy array ({reason}). {_AS_BYTES}") from None
    if not has_tensor_type(header.dtype):
        what = "pickled objects" if header.dtype.hasobject else printable(repr(header.dtype.str))
        raise RowError(0, f"is an array of {what}, not of numbers. {_AS_BYTES}")
    due, found = header.dtype.itemsize * math.prod(header.shape), len(data) - header.size
    if due != found:
        problem = f"has a .npy header that describes {due:,} bytes, but {found:,} follow"
        raise RowError(0, f"{problem}. Write the member again.")
    flat = from_bytes(np.frombuffer(data, np.uint8)[header.size :], header.dtype)
    try:
        return flat.reshape(header.shape, order="F" if by_columns else "C")
    except ValueError:  # One axis is empty, and the others are absurd.
        raise RowError(0, "has a .npy header with an impossible shape. Write it again.") from None
