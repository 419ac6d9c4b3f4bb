"""The formats. Where a folder holds several, the commands choose the earliest in this list."""

from .array_record import ArrayRecordContainer
from .base import Container
from .fixed import FixedLengthContainer
from .tfrecord import TFRecordContainer

CONTAINERS: list[type[Container]] = [
    TFRecordContainer,
    ArrayRecordContainer,
    FixedLengthContainer,
]
