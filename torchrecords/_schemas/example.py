"""Examples and SequenceExamples to columns: the kernel's flat values, checked and shaped."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from .._containers.records import Records
from .._errors import RowError
from .._kernels import find_keys, parse_examples, split_bytes
from .._kernels.arrays import Array, Ints, offsets_of
from .._kernels.examples import (
    ABSENT,
    BYTES_LIST,
    CONTEXT,
    FEATURE_LISTS,
    FLOAT_LIST,
    INT64_LIST,
    Wanted,
)
from .columns import Varying, objects, row_holding, stretches
from .decoder import Decoder, Path, StoredKey
from .dtypes import KIND_NAMES, convert, from_bytes
from .explain import MissingError, advising, explained
from .serialized import deserialize
from .shapes import column_of, wildcards
from .spec import Feature, Layout, require_feature
from .survey import key_bytes

_STORED = {BYTES_LIST: "<i8", FLOAT_LIST: "<f4", INT64_LIST: "<i8"}
NOT_AN_EXAMPLE = (
    "its payload is not an Example or a SequenceExample. Leave out features= to get each record's "
    "bytes, and parse them in transform=."
)


class ExampleDecoder(Decoder):
    """`remedy` replaces the advice in its errors, for a caller whose user wrote no Features."""

    def __init__(
        self,
        features: Mapping[str, Feature],
        sequence_features: Mapping[str, Feature],
        remedy: str | None = None,
    ) -> None:
        self._remedy = remedy
        self._layouts: dict[str, Layout] = {}
        wanted = []
        for section, group in ((CONTEXT, features), (FEATURE_LISTS, sequence_features)):
            for name, feature in group.items():
                self._check(section, name, feature)
                layout = self._layouts[name] = Layout(feature)
                key = key_bytes(name if feature.key is None else feature.key)
                expected = 1 if layout.is_packed else min(layout.row_size, 2**31)
                wanted.append(Wanted(section, key, layout.kind, expected))
        self._wanted = tuple(wanted)

    def _check(self, section: int, name: str, feature: Feature) -> None:
        require_feature(name, feature, is_step=section != CONTEXT)
        if name in self._layouts:
            raise ValueError(
                f"{name!r} is in both features and sequence_features. Rename one, and give its "
                "stored name as key=."
            )

    def __repr__(self) -> str:
        return f"features={list(self._layouts)}"

    def only(self, path: Path) -> "ExampleDecoder":
        for (name, layout), wanted in zip(self._layouts.items(), self._wanted, strict=True):
            if (name,) == path:
                one = {name: layout.feature}
                in_context = wanted.section == CONTEXT
                return ExampleDecoder(one, {}) if in_context else ExampleDecoder({}, one)
        return self

    def stored_key(self, path: Path) -> StoredKey:
        wanted = self._wanted[list(self._layouts).index(path[0])]
        return StoredKey(wanted.section, wanted.key, self._layouts[path[0]])

    def holds(self, records: Records, path: Path) -> bool:
        section, key, _ = self.stored_key(path)
        found = find_keys(records.buffer, records.starts, records.sizes)
        return isinstance(found, int) or any(seen[:2] == (section, key) for seen in found)

    def recipe(self, path: Path) -> str:
        section, key, layout = self.stored_key(path)
        fill = None if layout.fill is None else layout.fill.tolist()
        options = layout.shape, layout.feature.raw, layout.feature.serialized, fill
        return f"example {section} {key.hex()} {layout.element} {options}"

    def default_bytes(self) -> int:
        return sum(
            0 if layout.fill is None else layout.fill.nbytes for layout in self._layouts.values()
        )

    def __call__(self, records: Records) -> dict[str, Any]:
        return self.parse(records, set())

    @property
    def wanted_keys(self) -> set[tuple[int, bytes]]:
        return {(wanted.section, wanted.key) for wanted in self._wanted}

    def parse(self, records: Records, others: set[int]) -> dict[str, Any]:
        """`others` gets each section in which a record has keys that no feature reads."""
        parsed = parse_examples(records.buffer, records.starts, records.sizes, self._wanted, others)
        if isinstance(parsed, int):
            raise RowError(parsed, advising(NOT_AN_EXAMPLE, self._remedy))
        columns = {}
        for (name, layout), wanted, (flat, per_row, per_record) in zip(
            self._layouts.items(), self._wanted, parsed, strict=True
        ):
            values, counts = (
                np.frombuffer(flat, _STORED[wanted.kind]),
                np.frombuffer(per_row, "<i8"),
            )
            try:
                if wanted.section == CONTEXT:
                    columns[name] = _column(layout, records, values, counts)
                else:
                    steps = np.frombuffer(per_record, "<i8")
                    columns[name] = _sequence(layout, records, values, counts, steps)
            except RowError as error:
                raise explained(error, wanted, records, self._remedy) from None
        return columns


def _sequence(
    layout: Layout, records: Records, values: Array, counts: Ints, steps: Ints
) -> Varying:
    if layout.fill is None and (steps == ABSENT).any():
        raise MissingError(int(steps.argmin()), "")
    offsets = offsets_of(np.maximum(steps, 0))
    try:
        return Varying(_column(layout, records, values, counts), offsets, layout.feature.pad)
    except RowError as error:
        row = row_holding(offsets, error.row)
        problem = error.problem or "has no value. Pass default=, or start its shape with None."
        raise RowError(row, f"at step {error.row - offsets[row]} {problem}") from None


def _column(layout: Layout, records: Records, values: Array, counts: Ints) -> Array | Varying:
    """One row for each of `counts`: a record, or a step of one."""
    if not layout.varies and not layout.is_packed and _are_all(counts, layout.row_size):
        return _full_rows(layout, records, values, counts)
    absent, shapes = None, None
    if len(counts) and counts.min() < 0:
        absent = _absent_rows(layout, counts)
        counts = np.maximum(counts, 0)
    if layout.kind == BYTES_LIST:
        stored = Records(records.buffer, values[::2].copy(), values[1::2].copy())
        if layout.feature.serialized:
            values, shapes = deserialize(layout, stored, counts)
            counts = counts * shapes.prod(axis=1)
        elif layout.feature.raw:
            values, counts = _from_raw(layout, stored, counts)
        else:
            values = objects(stored.payloads())
    _require_counts(layout, counts, absent)
    values = _as_declared(layout, values, counts)
    if absent is not None and (fill := layout.fill) is not None:
        if fill.size:
            starts = np.where(absent, len(values), offsets_of(counts)[:-1])
            counts = np.where(absent, fill.size, counts)
            values = stretches(np.concatenate([values, fill.ravel()]), starts, counts)
        if shapes is not None:
            shapes[absent] = fill.shape
    return _shaped(layout, values, counts, shapes)


def _are_all(counts: Ints, count: int) -> bool:
    """Just after a batch has swept the caches, NumPy's ufuncs take many times as long as this."""
    return count < 2**63 and counts.tobytes() == count.to_bytes(8, "little") * len(counts)


def _full_rows(layout: Layout, records: Records, values: Array, counts: Ints) -> Array:
    if layout.kind == BYTES_LIST:
        values = objects(split_bytes(records.buffer, values[::2].copy(), values[1::2].copy()))
    return _as_declared(layout, values, counts).reshape(len(counts), *layout.row_shape)


def _shaped(layout: Layout, values: Array, counts: Ints, shapes: Ints | None) -> Array | Varying:
    """`counts` has the number of values in each row, and `shapes` any shapes that were stored."""
    shape, pad = layout.shape, layout.feature.pad
    if not layout.varies:
        return values.reshape(len(counts), *layout.row_shape)
    if None not in shape[1:]:
        offsets = offsets_of(counts // layout.row_size if shapes is None else shapes[:, 0])
        return Varying(values.reshape(offsets[-1], *layout.row_shape), offsets, pad)
    sizes = [wildcards(shape)] * len(counts) if shapes is None else shapes.tolist()
    spans = zip(pairwise(offsets_of(counts).tolist()), sizes, strict=True)
    arrays = [values[start:stop].reshape(size).copy() for (start, stop), size in spans]
    return column_of(arrays, shape, layout.element, pad)


def _absent_rows(layout: Layout, counts: Ints) -> Array:
    if counts.min() < ABSENT:
        row = int((counts < ABSENT).argmax())
        found = KIND_NAMES[ABSENT - counts[row]]
        hint = f"torch.{found}"
        if found == "bytes":
            hint = "bytes, or pass raw=True or serialized=True"
        elif layout.is_packed:
            hint += ", without raw= or serialized="
        raise RowError(
            row, f"holds {found}, not {KIND_NAMES[layout.kind]}. Give its Feature the dtype {hint}."
        )
    if layout.fill is None:
        raise MissingError(int(counts.argmin()), "")
    return np.asarray(counts == ABSENT)


def _from_raw(layout: Layout, stored: Records, counts: Ints) -> tuple[Array, Ints]:
    """The numbers whose memory the stored values are, and how many each row has."""
    sizes = np.diff(offsets_of(stored.sizes)[offsets_of(counts)])
    counts, odd = np.divmod(sizes, layout.element.itemsize)
    if odd.any():
        row = int(odd.argmax())
        raise RowError(
            row,
            f"has {sizes[row]} bytes, which are no whole number of "
            f"{layout.element.itemsize}-byte values. Correct its dtype.",
        )
    return from_bytes(stored.joined(), layout.element), counts


def _require_counts(layout: Layout, counts: Ints, absent: Array | None) -> None:
    size = layout.row_size
    wrong = counts % max(1, size) != 0 if layout.varies else counts != size
    if absent is not None:
        wrong &= ~absent
    if wrong.any():
        row = int(wrong.argmax())
        raise RowError(
            row,
            f"has {counts[row]} values, which do not fit shape {layout.shape}. Correct the shape, "
            "or start it with None for a length that varies.",
        )


def _as_declared(layout: Layout, values: Array, counts: Ints) -> Array:
    try:
        if layout.feature.dtype is str:
            return _as_text(values)
        return values if layout.is_text or layout.feature.raw else convert(values, layout.element)
    except RowError as error:
        raise RowError(row_holding(offsets_of(counts), error.row), error.problem) from None


def _as_text(values: Array) -> Array:
    for at, value in enumerate(values):
        try:
            values[at] = value.decode()
        except UnicodeDecodeError:
            raise RowError(at, "is not UTF-8 text. Give its Feature the dtype bytes.") from None
    return values
