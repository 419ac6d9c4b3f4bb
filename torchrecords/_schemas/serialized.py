"""The values of a `Feature(serialized=True)`, as a flat run of numbers or strings."""

import math

import numpy as np

from .._containers.records import Records
from .._errors import RowError
from .._kernels.arrays import Array, Ints, view_of
from .dtypes import BFLOAT16, DType, convert, from_bytes
from .shapes import fits, smallest
from .spec import Layout
from .tensor_proto import MAX_IMPLIED_VALUES, TensorProto

_IMPLIES_TOO_MUCH = (
    f"implies, with the rest of its batch, more than {MAX_IMPLIED_VALUES:,} values that are not "
    "stored. Read it as bytes, and give each to parse_tensor."
)


def deserialize(layout: Layout, stored: Records, counts: Ints) -> tuple[Array, Ints]:
    """All the values, and the shape of each row. `counts` has each row's number of messages.

    A row with none has no values.
    """
    if counts.max(initial=0) > 1:
        row = int((counts > 1).argmax())
        raise RowError(
            row,
            f"has {counts[row]} values, not one serialized tensor. Read them as bytes with the "
            "shape (None,), and give each to parse_tensor.",
        )
    rows = np.flatnonzero(counts)
    shapes = np.tile(np.array(smallest(layout.shape), np.int64), (len(counts), 1))
    if not len(rows):
        return np.empty(0, layout.element), shapes
    data, pieces = view_of(stored.buffer), list[Array]()
    allowance = MAX_IMPLIED_VALUES + int(stored.sizes.sum())
    for row, start, size in np.stack([rows, stored.starts, stored.sizes], axis=1).tolist():
        try:
            proto = TensorProto.parse(data[start : start + size])
            _require_fit(proto, layout)
            allowance -= math.prod(proto.shape)
            if allowance < 0:
                raise RowError(0, _IMPLIES_TOO_MUCH)
            if not pieces and (values := _all_alike(stored, proto)) is not None:
                shapes[rows] = proto.shape
                return _widened(values, layout.element), shapes
            # Each by itself, as joining arrays of different types could round their values.
            pieces.append(convert(_widened(proto.flat_values(), layout.element), layout.element))
        except RowError as error:
            raise error.at(row) from None
        except ValueError as error:
            raise RowError(
                row,
                f"cannot be read as a serialized tensor: {error}. For an array's bare bytes, pass "
                "raw=True instead.",
            ) from None
        shapes[row] = proto.shape
    return np.concatenate(pieces), shapes


def _require_fit(proto: TensorProto, layout: Layout) -> None:
    if _family(proto.element) != _family(layout.element):
        dtype = "bytes" if proto.type_name == "bytes" else f"torch.{proto.type_name}"
        raise RowError(
            0, f"is a serialized {proto.type_name} tensor. Give its Feature the dtype {dtype}."
        )
    if not fits(proto.shape, layout.shape):
        raise RowError(
            0,
            f"is a serialized tensor of shape {proto.shape}, not {layout.shape}. Correct the "
            "shape, with None for each size that varies.",
        )


def _family(element: DType) -> str:
    """As in an Example's own lists, a type converts to others of its family."""
    if element == BFLOAT16:
        return "f"
    return "i" if element.kind in "biu" else element.kind


def _widened(values: Array, element: DType) -> Array:
    """NumPy can convert from bfloat16 only by way of its bits."""
    if values.dtype == BFLOAT16 != element:
        return (values.view("<u2").astype(np.uint32) << 16).view(np.float32)
    return values


def _all_alike(stored: Records, first: TensorProto) -> Array | None:
    """Every message's values at once, if each is the first one's header and then its memory."""
    start, end = first.content
    if first.type_name == "bytes" or not first.is_whole or not math.prod(first.shape):
        return None
    if (stored.sizes != end).any():
        return None
    headers = stored.buffer[stored.starts[:, None] + np.arange(start)]
    if (headers != headers[0]).any():
        return None
    memory = Records(stored.buffer, stored.starts + start, stored.sizes - start)
    return from_bytes(memory.joined(), first.element)
