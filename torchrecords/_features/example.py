"""Examples and SequenceExamples to columns: the kernel's flat values, checked and shaped."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import RowError
from .._formats.records import Records
from .._kernels import parse_examples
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
from .columns import Varying, objects, row_holding
from .decoder import Decoder
from .dtypes import KIND_NAMES, cast, from_bytes
from .spec import Feature
from .survey import key_bytes, kinds_in

_STORED = {BYTES_LIST: "<i8", FLOAT_LIST: "<f4", INT64_LIST: "<i8"}
_MOST_KEYS_LISTED = 50
NOT_AN_EXAMPLE = (
    "its payload is not an Example or a SequenceExample. Leave out features= to get each record's "
    "bytes, and parse them in transform=."
)


class _MissingError(RowError):
    pass


class ExampleDecoder(Decoder):
    def __init__(
        self, features: Mapping[str, Feature], sequence_features: Mapping[str, Feature]
    ) -> None:
        self._features: dict[str, Feature] = {}
        wanted = []
        for section, group in ((CONTEXT, features), (FEATURE_LISTS, sequence_features)):
            for name, feature in group.items():
                self._check(section, name, feature)
                self._features[name] = feature
                key = key_bytes(name if feature.key is None else feature.key)
                expected = 1 if feature.raw else min(feature._row_size, 2**31)
                wanted.append(Wanted(section, key, feature._kind, expected))
        self._wanted = tuple(wanted)

    def _check(self, section: int, name: str, feature: Feature) -> None:
        if not isinstance(name, str) or not isinstance(feature, Feature):
            raise TypeError(
                f"Features map names to torchrecords.Feature, got {name!r}: {feature!r}."
            )
        if name in self._features:
            raise ValueError(
                f"{name!r} is in both features and sequence_features. Rename one, and give its "
                "stored name as key=."
            )
        if feature.pad is not None and section == CONTEXT and not feature._varies:
            raise ValueError(f"{name!r} has pad= but a fixed shape. Start its shape with None.")

    def __repr__(self) -> str:
        return f"features={list(self._features)}"

    def __call__(self, records: Records) -> dict[str, Any]:
        parsed = parse_examples(records.buffer, records.starts, records.sizes, self._wanted)
        if isinstance(parsed, int):
            raise RowError(parsed, NOT_AN_EXAMPLE)
        columns = {}
        for (name, feature), wanted, (flat, per_row, per_record) in zip(
            self._features.items(), self._wanted, parsed, strict=True
        ):
            values, counts = (
                np.frombuffer(flat, _STORED[wanted.kind]),
                np.frombuffer(per_row, "<i8"),
            )
            try:
                if wanted.section == CONTEXT:
                    columns[name] = _column(feature, records, values, counts)
                else:
                    steps = np.frombuffer(per_record, "<i8")
                    columns[name] = _sequence(feature, records, values, counts, steps)
            except RowError as error:
                raise _explained(error, wanted, records) from None
        return columns


def _sequence(
    feature: Feature, records: Records, values: Array, counts: Ints, steps: Ints
) -> Varying:
    if feature._fill is None and not feature._varies and (steps == ABSENT).any():
        raise _MissingError(int(steps.argmin()), "")
    offsets = offsets_of(np.maximum(steps, 0))
    try:
        return Varying(_column(feature, records, values, counts), offsets, feature.pad)
    except RowError as error:
        row = row_holding(offsets, error.row)
        problem = error.problem or "has no value. Pass default=, or start its shape with None."
        raise RowError(row, f"at step {error.row - offsets[row]} {problem}") from None


def _column(feature: Feature, records: Records, values: Array, counts: Ints) -> Array | Varying:
    """One row for each of `counts`: a record, or a step of one."""
    absent = None
    if len(counts) and counts.min() < 0:
        absent = _absent_rows(feature, counts)
        counts = np.maximum(counts, 0)
    if feature._kind == BYTES_LIST:
        stored = Records(records.buffer, values[::2].copy(), values[1::2].copy())
        values, counts = _unpack(feature, stored, counts)
    size = feature._row_size
    wrong = counts % size != 0 if feature._varies else counts != size
    if (wrong if absent is None else wrong & ~absent).any():
        row = int((wrong if absent is None else wrong & ~absent).argmax())
        raise RowError(
            row,
            f"has {counts[row]} values, which do not fit shape {feature.shape}. Correct the shape, "
            "or start it with None for a length that varies.",
        )
    try:
        values = _convert(feature, values)
    except RowError as error:
        raise RowError(row_holding(offsets_of(counts), error.row), error.problem) from None
    if absent is not None and (fill := feature._fill) is not None:
        places = offsets_of(counts)[:-1][absent]
        values = np.insert(values, np.repeat(places, len(fill)), np.tile(fill, len(places)))
        counts = np.where(absent, len(fill), counts)
    if not feature._varies:
        return values.reshape(len(counts), *feature._row_shape)
    return Varying(values.reshape(-1, *feature._row_shape), offsets_of(counts // size), feature.pad)


def _absent_rows(feature: Feature, counts: Ints) -> Array:
    if counts.min() < ABSENT:
        row = int((counts < ABSENT).argmax())
        found = KIND_NAMES[ABSENT - counts[row]]
        hint = "bytes, or pass raw=True" if found == "bytes" else f"torch.{found}"
        raise RowError(
            row,
            f"holds {found}, not {KIND_NAMES[feature._kind]}. Give its Feature the dtype {hint}.",
        )
    if feature._fill is None and not feature._varies:
        raise _MissingError(int(counts.argmin()), "")
    return np.asarray(counts == ABSENT)


def _unpack(feature: Feature, stored: Records, counts: Ints) -> tuple[Array, Ints]:
    """Bytes values as objects or, if raw, as the numbers that they hold; and the new counts."""
    if not feature.raw:
        return objects(stored.payloads()), counts
    sizes = np.diff(offsets_of(stored.sizes)[offsets_of(counts)])
    counts, odd = np.divmod(sizes, feature._element.itemsize)
    if odd.any():
        row = int(odd.argmax())
        raise RowError(
            row,
            f"has {sizes[row]} bytes, which are no whole number of "
            f"{feature._element.itemsize}-byte values. Correct its dtype.",
        )
    return from_bytes(stored.joined(), feature._element), counts


def _convert(feature: Feature, values: Array) -> Array:
    if feature.dtype is str:
        for at, value in enumerate(values):
            try:
                values[at] = value.decode()
            except UnicodeDecodeError:
                raise RowError(at, "is not UTF-8 text. Give its Feature the dtype bytes.") from None
    if feature._kind == BYTES_LIST:
        return values
    try:
        return cast(values, feature._element)
    except RowError as error:
        raise RowError(error.row, f"is too large: {error.problem}. Use a wider dtype.") from None


def _explained(error: RowError, wanted: Wanted, records: Records) -> RowError:
    what = "feature" if wanted.section == CONTEXT else "feature list"
    what += f" {wanted.key.decode(errors='replace')!r}"
    if not isinstance(error, _MissingError):
        return RowError(error.row, f"{what} {error.problem}")
    found = kinds_in(records, error.row) or {}
    has = []
    for section, label in ((CONTEXT, "keys"), (FEATURE_LISTS, "feature lists")):
        keys = sorted(key for place, key in found if place == section)
        more = f" and {len(keys) - _MOST_KEYS_LISTED} more" * (len(keys) > _MOST_KEYS_LISTED)
        has += [f"the {label} {keys[:_MOST_KEYS_LISTED]}{more}"] * bool(keys)
    return RowError(
        error.row,
        f"{what} is missing or has no value. The record has "
        f"{' and '.join(has) or 'no keys, so it may not be an Example'}. Correct the name, or pass "
        "default=.",
    )
