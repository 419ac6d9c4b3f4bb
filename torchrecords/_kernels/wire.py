"""Protobuf's wire format: the twin of `native/wire.h`."""

from collections.abc import Iterator

VARINT, FIXED64, DELIMITED, GROUP_START, GROUP_END, FIXED32 = range(6)
MAX_GROUP_DEPTH = 100

Span = tuple[int, int]  # A start and an end in the buffer.


class MalformedError(ValueError):
    """The bytes are no protobuf message."""


def take_varint(data: memoryview, at: int, end: int) -> tuple[int, int]:
    """The unsigned 64-bit value at `at`, and the position after it."""
    value = shift = 0
    while at < end and shift < 70:
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value & 0xFFFFFFFFFFFFFFFF, at
        shift += 7
    raise MalformedError


def fields(data: memoryview, message: Span) -> Iterator[tuple[int, int, Span]]:
    """The number, wire type and value of each field. Groups are checked and left out."""
    at, end = message
    groups: list[int] = []
    while at < end:
        tag, at = take_varint(data, at, end)
        number, wire_type = divmod(tag, 8)
        size = 0
        if not 0 < number < 2**29:
            raise MalformedError
        if wire_type == DELIMITED:
            size, at = take_varint(data, at, end)
        elif wire_type == VARINT:
            size = take_varint(data, at, end)[1] - at
        elif wire_type in (FIXED32, FIXED64):
            size = 4 if wire_type == FIXED32 else 8
        elif wire_type == GROUP_START and len(groups) < MAX_GROUP_DEPTH:
            groups.append(number)
        elif wire_type == GROUP_END and groups and groups.pop() == number:
            continue
        else:
            raise MalformedError
        if size > end - at:
            raise MalformedError
        if not groups:
            yield number, wire_type, (at, at + size)
        at += size
    if groups:
        raise MalformedError


def submessages(data: memoryview, message: Span, number: int) -> list[Span]:
    """Every length-delimited value of one field."""
    found = fields(data, message)
    return [span for field, wire_type, span in found if (field, wire_type) == (number, DELIMITED)]
