"""The formats. Where a folder holds several, the commands choose the earliest in this list."""

from .array_record import ArrayRecordContainer
from .base import Container
from .fixed import FixedLengthContainer
from .json_lines import JSONLinesContainer
from .megatron import MegatronContainer
from .parquet import ParquetContainer
from .tar import TarContainer
from .tfrecord import TFRecordContainer

CONTAINERS: list[type[Container]] = [
    TFRecordContainer,
    ArrayRecordContainer,
    ParquetContainer,
    TarContainer,
    MegatronContainer,
    JSONLinesContainer,
    FixedLengthContainer,
]
