"""Examples and SequenceExamples to columns: the twin of `native/examples.c`."""

import struct
from typing import NamedTuple

from .arrays import Buffer, Ints, view_of
from .wire import DELIMITED, FIXED32, VARINT, MalformedError, Span, fields, submessages, take_varint

CONTEXT, FEATURE_LISTS = 1, 2  # The sections of a record, by field number.
NO_KIND, BYTES_LIST, FLOAT_LIST, INT64_LIST = range(4)
ABSENT = -1


class Wanted(NamedTuple):
    section: int
    key: bytes
    kind: int
    expected: int = 0  # Values per record, as a hint for allocation.


def parse_examples(
    buffer: Buffer,
    starts: Ints,
    sizes: Ints,
    wanted: tuple[Wanted, ...],
    others: set[int] | None = None,
) -> list[tuple[bytearray, bytearray, bytearray]] | int:
    """Three buffers for each wanted feature, or the number of the first malformed record.

    values: int64, float32, or for bytes an int64 start and size in `buffer`.
    counts: an int64 per record or step: how many values, or ABSENT minus the other kind found.
    steps:  for a feature list, an int64 per record: how many steps, or ABSENT.

    `others` gets each section in which a record has more than is wanted.
    """
    data = view_of(buffer)
    columns = [(bytearray(), bytearray(), bytearray()) for _ in wanted]
    sections = {want.section for want in wanted}
    keys = {(want.section, want.key) for want in wanted}
    for row, (start, size) in enumerate(zip(starts.tolist(), sizes.tolist(), strict=True)):
        try:
            found = entries(data, (start, start + size), sections)
            if others is not None:
                others |= {section for section, _ in found.keys() - keys}
                others |= _filled_sections(data, (start, start + size)) - sections
            for (section, key, kind, _), (values, counts, steps) in zip(
                wanted, columns, strict=True
            ):
                features = features_in(data, section, found.get((section, key), []))
                if section == FEATURE_LISTS:
                    steps += struct.pack("<q", len(features) if (section, key) in found else ABSENT)
                for lists in features:
                    counts += struct.pack("<q", _append_feature(data, lists, kind, values))
        except MalformedError:
            return row
    return columns


def _filled_sections(data: memoryview, record: Span) -> set[int]:
    return {
        section
        for section, wire_type, (start, end) in fields(data, record)
        if wire_type == DELIMITED and section in (CONTEXT, FEATURE_LISTS) and end > start
    }


def entries(
    data: memoryview, record: Span, sections: set[int]
) -> dict[tuple[int, bytes], list[Span]]:
    """The pieces of the value under each section and key. The last entry with a key wins."""
    found = {}
    for section, wire_type, body in fields(data, record):
        if wire_type == DELIMITED and section in sections:
            for entry in submessages(data, body, 1):
                start, end = (submessages(data, entry, 1) or [(0, 0)])[-1]
                found[section, bytes(data[start:end])] = submessages(data, entry, 2)
    return found


def features_in(data: memoryview, section: int, pieces: list[Span]) -> list[list[tuple[int, Span]]]:
    """The (kind, list) pairs of each Feature in an entry's value: one Feature, or one per step."""
    if section == CONTEXT:
        features = [pieces]
    else:
        features = [[step] for piece in pieces for step in submessages(data, piece, 1)]
    return [
        [
            (kind, body)
            for piece in feature
            for kind, wire_type, body in fields(data, piece)
            if wire_type == DELIMITED and kind <= INT64_LIST
        ]
        for feature in features
    ]


def _append_feature(
    data: memoryview, lists: list[tuple[int, Span]], wanted: int, values: bytearray
) -> int:
    """Lists of one kind join, and another kind starts afresh."""
    mark, count, kind = len(values), 0, NO_KIND
    for kind, body in lists:
        if kind == wanted:
            count += _append_list(data, body, kind, values)
        else:
            del values[mark:]
            count = 0
    return count if kind == wanted else ABSENT - kind


def _append_list(data: memoryview, body: Span, kind: int, values: bytearray) -> int:
    count = 0
    for number, wire_type, (start, end) in fields(data, body):
        if number != 1:
            continue
        if kind == INT64_LIST and wire_type in (DELIMITED, VARINT):
            while start < end:
                value, start = take_varint(data, start, end)
                values += value.to_bytes(8, "little")
                count += 1
        elif kind == FLOAT_LIST and wire_type in (DELIMITED, FIXED32):
            if (end - start) % 4:
                raise MalformedError
            values += data[start:end]
            count += (end - start) // 4
        elif kind == BYTES_LIST and wire_type == DELIMITED:
            values += struct.pack("<qq", start, end - start)
            count += 1
    return count
