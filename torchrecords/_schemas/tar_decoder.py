"""Samples of tar shards to dicts of bytes, or to the columns that Features ask for."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from .._containers.base import remedy
from .._containers.records import Records
from .._containers.tar_members import KEY, Members
from .._containers.tar_walk import quoted
from .._errors import CorruptRecordError, RowError
from .._kernels.arrays import Array
from .._kernels.tar import Stop
from .columns import Column, Varying, objects
from .decoder import Decoder, Path
from .dtypes import convert
from .explain import MissingError
from .json_columns import column_from, with_defaults
from .json_paths import keys_of, values_at
from .shapes import column_of, fits
from .spec import Layout
from .tar_values import JSON_KINDS, Reader, json_in, kind_of, reader_for
from .value_decoder import ValueDecoder


class Samples:
    """The members of a batch of records. Their headers are checked, and their data not yet read."""

    def __init__(self, records: Records) -> None:
        self.count, self.members = len(records), Members.of(records)
        self.fields = self.members.fields()
        # Where each sample's members start, and where the last one's end.
        self._edges = self.members.stretch.searchsorted(np.arange(self.count + 1))
        self._require_whole(records)
        self._codes = {field: code for code, field in enumerate(set(self.fields))}
        self._coded = np.fromiter(map(self._codes.__getitem__, self.fields), np.int64)
        self._parsed: dict[str, list[Any]] = {}

    def _require_whole(self, records: Records) -> None:
        members, ends = self.members, records.starts + records.sizes
        wrong = (members.stops[:, 1] != Stop.END) | (members.stops[:, 0] < ends)
        wrong |= self._edges[1:] == self._edges[:-1]
        overhangs = members.data.starts + members.data.sizes > ends[members.stretch]
        wrong[members.stretch[overhangs]] = True
        if wrong.any():
            raise RowError(
                int(wrong.argmax()),
                f"its headers are not those that were indexed. {remedy('damaged')} If it was "
                "rewritten, run `torchrecords index --force`.",
                CorruptRecordError,
            )

    def sample_keys(self) -> list[str]:
        return self.members.keys(self._edges[:-1])

    def dicts(self, value_of: Callable[[str, bytes], Any] | None = None) -> list[dict[str, Any]]:
        """Each sample's key and its members: their bytes, or what `value_of` makes of those."""
        samples: list[dict[str, Any]] = [{KEY: key} for key in self.sample_keys()]
        stored = zip(self.fields, self.members.data.payloads(), strict=True)
        for row, (field, data) in zip(self.members.stretch.tolist(), stored, strict=True):
            samples[row][field] = value_of(field, data) if value_of else data
        return samples

    def outlines(self) -> list[dict[str, Any]]:
        """As `dicts`, with nothing read but the members that have been parsed as JSON."""
        samples: list[dict[str, Any]] = [{} for _ in range(self.count)]
        for row, field in zip(self.members.stretch.tolist(), self.fields, strict=True):
            samples[row][field] = self._parsed[field][row] if field in self._parsed else b""
        return samples

    def values(self, field: str, read: Reader | None) -> list[Any]:
        """For each sample, its member of that field, through `read`; or None."""
        chosen = np.flatnonzero(self._coded == self._codes.get(field, -1))
        rows, contents = self.members.stretch[chosen], self.members.contents(chosen)
        return _each(read, contents, rows.tolist(), self.count)

    def parsed(self, field: str) -> list[Any]:
        if field not in self._parsed:
            self._parsed[field] = self.values(field, partial(json_in, field))
        return self._parsed[field]

    def members_of(self, row: int) -> dict[str, int]:
        """By field."""
        return {self.fields[at]: at for at in range(*self._edges[row : row + 2])}


class TarSamples(Decoder):
    """Each record is a dict of its key and its members' bytes."""

    def __repr__(self) -> str:
        return "as dicts of bytes"

    def __call__(self, records: Records) -> Column:
        return objects(Samples(records).dicts())


class TarDecoder(ValueDecoder):
    """A key is a field, or several such as "jpg;png", and then any path into JSON."""

    format = "tar"

    def holds(self, records: Records, path: Path) -> bool:
        fields, inner = _parts_of(self._keys[path[0]])
        found = _values(Samples(records), fields, inner, self._layouts[path[0]])
        return any(value is not None for value in found)

    def _columns(self, records: Records) -> dict[str, Any]:
        samples, columns = Samples(records), {}
        for name, key in self._keys.items():
            (fields, path), layout = _parts_of(key), self._layouts[name]
            try:
                columns[name] = _column(_values(samples, fields, path, layout), layout)
            except RowError as error:
                raise _explained(error, samples, key, fields, path) from None
        if self._basis:
            self._refuse_unseen_keys(samples.outlines())
        return columns


def _parts_of(key: str) -> tuple[list[str], str]:
    """The fields, and the path into their JSON."""
    fields, _, path = key.partition("/")
    return fields.lower().split(";"), path


def _values(samples: Samples, fields: list[str], path: str, layout: Layout) -> list[Any]:
    """From the first of the fields that each sample has."""
    found, *others = (_field_values(samples, field, path, layout) for field in fields)
    for values in others:
        found = [
            other if value is None else value for value, other in zip(found, values, strict=True)
        ]
    return found


def _field_values(samples: Samples, field: str, path: str, layout: Layout) -> list[Any]:
    if field == KEY:
        if layout.feature.dtype is str:
            return samples.sample_keys()
        keys = [key.encode(errors="surrogateescape") for key in samples.sample_keys()]
        return _each(reader_for(layout, KEY), keys, range(samples.count), samples.count)
    if path:
        return values_at(samples.parsed(field), path)
    return samples.values(field, reader_for(layout, field))


def _each(read: Reader | None, contents: list[bytes], rows: Iterable[int], count: int) -> list[Any]:
    """A list of `count` values, with what is read of the contents in `rows`, and else None."""
    if read is None and len(contents) == count:
        return contents
    values: list[Any] = [None] * count
    for row, data in zip(rows, contents, strict=True):
        try:
            values[row] = read(data) if read else data
        except RowError as error:
            raise error.at(row) from None
    return values


def _column(values: list[Any], layout: Layout) -> Array | Varying:
    if not layout.is_packed and np.ndarray not in set(map(type, values)):
        return column_from(values, layout)
    rows = [row for row, value in enumerate(values) if value is not None]
    arrays = [_fitted(values[row], layout, row) for row in rows]
    column = column_of(arrays, layout.shape, layout.element, layout.feature.pad)
    return with_defaults(column, rows, len(values), layout)


def _fitted(array: Any, layout: Layout, row: int) -> Array:
    if not isinstance(array, np.ndarray):
        raise RowError(row, "is no .npy array. Give it a Feature of its own, without serialized=.")
    if array.dtype.kind == "c" != layout.element.kind:
        raise RowError(row, "holds complex numbers. Give it a complex dtype, and serialized=True.")
    if layout.shape == (None,) and not array.ndim:
        array = array.reshape(1)
    if not fits(array.shape, layout.shape):
        raise RowError(
            row,
            f"is an array of shape {array.shape}, not {layout.shape}. Correct the shape, with None "
            "for each size that varies.",
        )
    try:
        return convert(array.ravel(), layout.element).reshape(array.shape)
    except RowError as error:
        raise error.at(row) from None


def _explained(
    error: RowError, samples: Samples, key: str, fields: list[str], path: str
) -> RowError:
    row, has = error.row, samples.members_of(error.row)
    field = next((field for field in fields if field in has), None)
    if field is None:
        place = f"sample {quoted(samples.sample_keys()[row])}"
    else:
        place = f"member {quoted(samples.members.name(has[field]))}"
    if not isinstance(error, MissingError):
        return RowError(row, f"{place}: feature {key!r} {error.problem}")
    if field is not None and (path or kind_of(field) in JSON_KINDS):
        found = f"It has {keys_of(samples.parsed(field)[row], path)}."
        problem = f"feature {key!r} is missing or null. {found} Correct the name, or pass default=."
    else:
        problem = (
            f"feature {key!r} is missing. The sample has {keys_of(has)}. Correct the name, or pass "
            "default=. A sample's members must be neighbours, as `tar --sort=name` leaves them."
        )
    return RowError(row, f"{place}: {problem}")
