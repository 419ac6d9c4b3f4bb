"""Rows as Arrow tables of plain types, and taking some rows from many tables."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa

from ..._kernels import copy_ranges
from ..._kernels.arrays import Array, Buffer, Ints, new_buffer, offsets_of
from ..records import Records

Take = Callable[[Ints], pa.Array]


@dataclass(frozen=True)
class ArrowRecords(Records):
    """Their values are in `table`, whose memory nobody else has. Each has the mean size."""

    table: pa.Table

    @classmethod
    def holding(cls, table: pa.Table, count: int) -> "ArrowRecords":
        sizes = np.full(count, table.get_total_buffer_size() // max(1, count))
        return cls(new_buffer(0), np.zeros_like(sizes), sizes, table)

    def taken(self, rows: Ints) -> "ArrowRecords":
        return pooled([self])(rows)


def pooled(parts: list[Records]) -> Callable[[Ints], ArrowRecords]:
    pool = Pool([cast(ArrowRecords, part).table for part in parts])
    return lambda rows: ArrowRecords.holding(pool.take(rows), len(rows))


def joined(tables: list[pa.Table]) -> pa.Table:
    """End to end, over the same memory. Files may have their columns in different orders."""
    names = tables[0].column_names
    return pa.concat_tables([t if t.column_names == names else t.select(names) for t in tables])


class Pool:
    """Some tables, end to end, from which rows are copied.

    pyarrow takes quickly only from one chunk, and from a list value by value. So the columns whose
    rows are runs of bytes, which are the large ones, stay where they are and are copied run by run.
    """

    def __init__(self, tables: list[pa.Table]) -> None:
        table = joined(tables)
        self._schema = table.schema
        takes = dict(enumerate(_of_runs(column.chunks) for column in table.columns))
        self._takes = {number: take for number, take in takes.items() if take}
        self._others = table.select([n for n, take in takes.items() if not take]).combine_chunks()

    def take(self, rows: Ints) -> pa.Table:
        others = self._others.take(rows) if self._others.num_columns else self._others
        if not self._takes:
            return others
        columns = others.columns
        for number, take in self._takes.items():
            columns.insert(number, take(rows))
        return pa.Table.from_arrays(columns, schema=self._schema)


def _of_runs(chunks: list[pa.Array]) -> Take | None:
    """For text, bytes, lists of numbers, and structs with any of those."""
    type = chunks[0].type
    if type in (pa.large_string(), pa.large_binary()):
        return _Runs(chunks)
    if isinstance(type, pa.LargeListType):
        is_numbers = pa.types.is_integer(type.value_type) or pa.types.is_floating(type.value_type)
        is_whole = is_numbers and not any(chunk.values.null_count for chunk in chunks)
        return _Runs(chunks) if is_whole else None
    if not isinstance(type, pa.StructType):
        return None
    fields = [[chunk.field(number) for chunk in chunks] for number in range(type.num_fields)]
    of_runs = list(map(_of_runs, fields))
    if not any(of_runs):
        return None
    takes = [take or pa.concat_arrays(f).take for take, f in zip(of_runs, fields, strict=True)]
    present = _presence(chunks)
    return lambda rows: pa.Array.from_buffers(
        type, len(rows), [_bitmap(present, rows)], children=[take(rows) for take in takes]
    )


class _Runs:
    """A column in which each row is a run of bytes, or of numbers, in its chunk's buffer."""

    def __init__(self, chunks: list[pa.Array]) -> None:
        self._type, self._present = chunks[0].type, _presence(chunks)
        self._is_list = isinstance(self._type, pa.LargeListType)
        self._width = self._type.value_type.byte_width if self._is_list else 1
        offsets = list(map(offsets_in, chunks))
        self._buffers = [
            self._buffer(c, int(own[0])) for c, own in zip(chunks, offsets, strict=True)
        ]
        self._first_rows = offsets_of(np.array(list(map(len, chunks))))[:-1]
        self._offsets = offsets_of(np.concatenate(list(map(np.diff, offsets))))
        self._first_offsets = self._offsets[self._first_rows]

    def _buffer(self, chunk: pa.Array, first: int) -> Buffer:
        if self._is_list:
            data, first = chunk.values.buffers()[1], first + chunk.values.offset
        else:
            data = chunk.buffers()[2]
        return np.frombuffer(data or b"", np.uint8)[first * self._width :]

    def __call__(self, rows: Ints) -> pa.Array:
        which = self._first_rows.searchsorted(rows, "right") - 1
        starts, width = self._offsets[rows], self._width
        lengths = self._offsets[rows + 1] - starts
        offsets = offsets_of(lengths)
        out = new_buffer(int(offsets[-1]) * width)
        starts -= self._first_offsets[which]
        copy_ranges(
            self._buffers, which, starts * width, lengths * width, offsets[:-1] * width, out
        )
        buffers, data = [_bitmap(self._present, rows), pa.py_buffer(offsets)], pa.py_buffer(out)
        if not self._is_list:
            return pa.Array.from_buffers(self._type, len(rows), [*buffers, data])
        values = pa.Array.from_buffers(self._type.value_type, int(offsets[-1]), [None, data])
        return pa.Array.from_buffers(self._type, len(rows), buffers, children=[values])


def offsets_in(array: pa.Array) -> Ints:
    """Of text, bytes or lists: where each row starts among the values, and where the last ends."""
    if not len(array):
        return np.zeros(1, np.int64)
    return np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, 8 * array.offset)


def _presence(chunks: list[pa.Array]) -> Array | None:
    if not any(chunk.null_count for chunk in chunks):
        return None
    return np.concatenate([chunk.is_valid().to_numpy(zero_copy_only=False) for chunk in chunks])


def _bitmap(present: Array | None, rows: Ints) -> pa.Buffer | None:
    return None if present is None else pa.py_buffer(np.packbits(present[rows], bitorder="little"))
