"""Columns of Examples as they are stored. They need no Feature, so the command line builds them."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from .._catalog.scanning import Report
from .._catalog.source import RecordSource
from .._containers.records import Records
from .._errors import FeatureError, RowError
from .._kernels import parse_examples
from .._kernels.arrays import Array, Ints, narrowed, offsets_of
from .._kernels.examples import (
    BYTES_LIST,
    CONTEXT,
    FEATURE_LISTS,
    FLOAT_LIST,
    INT64_LIST,
    Wanted,
)
from .column_arrays import Arrays
from .decoder import StoredKey
from .dtypes import KIND_NAMES, cast
from .example import NOT_AN_EXAMPLE

_BYTES_AT_ONCE = 8 << 20
_RECORDS_AT_ONCE = 1 << 16


def stored_recipe(key: bytes, lengths: bool) -> str:
    return f"stored {'lengths' if lengths else 'values'} {key.hex()}"


def in_pieces(
    source: RecordSource, numbers: range, report: Report
) -> Iterator[tuple[Ints, Records]]:
    """The records in order, a bounded number of bytes at a time."""
    for first in range(numbers.start, numbers.stop, _RECORDS_AT_ONCE):
        some = np.arange(first, min(first + _RECORDS_AT_ONCE, numbers.stop))
        pieces = offsets_of(source.sizes(some))[:-1] // _BYTES_AT_ONCE
        for piece in np.split(some, np.flatnonzero(np.diff(pieces)) + 1):
            report((int(piece[0]) - numbers.start) / len(numbers))
            yield piece, source.read(piece)


def measure_stored(
    source: RecordSource, numbers: range, key: bytes, lengths: bool, report: Report
) -> Arrays:
    """Arrays named for the kinds of list that hold the key in some record."""
    pieces: list[Arrays] = []
    width = None
    for piece, records in in_pieces(source, numbers, report):
        try:
            pieces.append(_lengths(records, key) if lengths else _values(records, key, width))
        except RowError as error:
            raise FeatureError(error.problem, *source.locate(int(piece[error.row]))) from None
        if not lengths:
            ((kind, values),) = pieces[-1].items()
            width = kind, values.shape[1]
    arrays = {name: np.concatenate([p[name] for p in pieces]) for name in next(iter(pieces), ())}
    return {name: array for name, array in arrays.items() if not lengths or array.any()}


def _parse(records: Records, wanted: list[Wanted]) -> list[tuple[bytearray, Ints, Ints]]:
    parsed = parse_examples(records.buffer, records.starts, records.sizes, tuple(wanted))
    if isinstance(parsed, int):
        raise RowError(parsed, NOT_AN_EXAMPLE)
    return [(flat, np.frombuffer(a, "<i8"), np.frombuffer(b, "<i8")) for flat, a, b in parsed]


def _lengths(records: Records, key: bytes) -> Arrays:
    wanted = [Wanted(CONTEXT, key, kind) for kind in KIND_NAMES]
    *lists, (_, _, steps) = _parse(records, [*wanted, Wanted(FEATURE_LISTS, key, BYTES_LIST)])
    arrays = {"steps": steps.clip(0)}
    for (kind, name), (flat, counts, _) in zip(KIND_NAMES.items(), lists, strict=True):
        arrays[name] = counts.clip(0)
        if kind == BYTES_LIST:
            ends = offsets_of(np.frombuffer(flat, "<i8")[1::2])
            arrays["sizes"] = np.diff(ends[offsets_of(arrays[name])])
    return {name: narrowed(array) for name, array in arrays.items()}


def _values(records: Records, key: bytes, width: tuple[str, int] | None) -> Arrays:
    """`width` is the kind and the number of values that the file's earlier records had."""
    kinds = {KIND_NAMES[kind]: Wanted(CONTEXT, key, kind) for kind in (INT64_LIST, FLOAT_LIST)}
    parsed = dict(zip(kinds, _parse(records, list(kinds.values())), strict=True))
    kind, count = width or max(((k, int(parsed[k][1][0])) for k in kinds), key=lambda kc: kc[1])
    flat, counts, _ = parsed[kind]
    if count < 1 or (counts != count).any():
        raise RowError(
            0 if count < 1 else int((counts != count).argmax()),
            f"feature {key.decode(errors='replace')!r} is not the same number of numbers in every "
            "record. Check its name, or use --lengths. If some records lack it, a dataset that "
            "gives it a default= builds the column on first use.",
        )
    return {kind: np.frombuffer(flat, kind).reshape(-1, count)}


def as_declared(arrays: Arrays, stored: StoredKey, lengths: bool) -> tuple[Array, int] | None:
    """The column that the key's Feature asks for, and what to divide it by.

    None if that takes the decoder: to fill in defaults, say, or to explain what is wrong.
    """
    layout, kind = stored.layout, KIND_NAMES[stored.layout.kind]
    if stored.section == FEATURE_LISTS:
        steps = arrays.get("steps") if lengths else None
        return (
            (steps, 1) if steps is not None and (layout.fill is not None or steps.all()) else None
        )
    if arrays.keys() & KIND_NAMES.values() != {kind} or layout.feature.serialized:
        return None
    array = arrays[kind]
    if not lengths:
        if not layout.varies and array.shape[1] == layout.row_size:
            with suppress(RowError):
                return cast(array.flatten(), layout.element).reshape(-1, *layout.row_shape), 1
        return None
    sizes = arrays.get("sizes")
    if layout.is_text and not layout.shape:
        return (sizes, 1) if sizes is not None and (array == 1).all() else None
    if layout.shape != (None, *layout.row_shape) or layout.fill is None:
        return None
    if layout.fill.size and not array.all():
        return None
    unit = layout.row_size * (layout.element.itemsize if layout.feature.raw else 1)
    counts = sizes if layout.feature.raw else array
    if counts is None or (unit > 1 and (counts % np.int64(unit)).any()):
        return None
    return counts, unit
