"""Train PyTorch straight from TFRecord, tar, JSON Lines, Parquet and other record files."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "2.0.0"

from ._errors import CorruptRecordError, FeatureError, RecordError, StaleIndexError

if TYPE_CHECKING:
    from ._batching.images import decode_image
    from ._batching.ragged import Ragged
    from ._batching.segments import cu_seqlens
    from ._batching.serialized import parse_tensor
    from ._catalog.build import build_index
    from ._datasets.array_record import ArrayRecordDataset
    from ._datasets.base import RecordDataset, concat
    from ._datasets.files import FixedLengthRecordDataset, TFRecordDataset
    from ._datasets.infer import infer_features
    from ._datasets.megatron import MegatronDataset
    from ._datasets.mixed import MixedDataset
    from ._datasets.parquet import ParquetDataset
    from ._datasets.sequence import from_sequence
    from ._datasets.values import JSONLinesDataset, TarDataset
    from ._datasets.whole import WholeFileDataset
    from ._kernels import KERNELS
    from ._loading.iterable import IterableRecordDataset
    from ._loading.loader import RecordLoader
    from ._readers import FixedLengthRecordReader, TFRecordReader, read_file, reset_container
    from ._schemas.spec import Feature
    from ._tfds.load import TFDSDataset, load_tfds
    from ._writing.writer import TFRecordWriter

# Each name is imported on first use, so that indexing, writing and the command line need no torch.
_HOMES = {
    "KERNELS": "_kernels",
    "ArrayRecordDataset": "_datasets.array_record",
    "Feature": "_schemas.spec",
    "FixedLengthRecordDataset": "_datasets.files",
    "FixedLengthRecordReader": "_readers",
    "IterableRecordDataset": "_loading.iterable",
    "JSONLinesDataset": "_datasets.values",
    "MegatronDataset": "_datasets.megatron",
    "MixedDataset": "_datasets.mixed",
    "ParquetDataset": "_datasets.parquet",
    "Ragged": "_batching.ragged",
    "RecordDataset": "_datasets.base",
    "RecordLoader": "_loading.loader",
    "TFDSDataset": "_tfds.load",
    "TFRecordDataset": "_datasets.files",
    "TFRecordReader": "_readers",
    "TFRecordWriter": "_writing.writer",
    "TarDataset": "_datasets.values",
    "WholeFileDataset": "_datasets.whole",
    "build_index": "_catalog.build",
    "concat": "_datasets.base",
    "cu_seqlens": "_batching.segments",
    "decode_image": "_batching.images",
    "from_sequence": "_datasets.sequence",
    "infer_features": "_datasets.infer",
    "load_tfds": "_tfds.load",
    "parse_tensor": "_batching.serialized",
    "read_file": "_readers",
    "reset_container": "_readers",
}

__all__ = [
    "KERNELS",
    "ArrayRecordDataset",
    "CorruptRecordError",
    "Feature",
    "FeatureError",
    "FixedLengthRecordDataset",
    "FixedLengthRecordReader",
    "IterableRecordDataset",
    "JSONLinesDataset",
    "MegatronDataset",
    "MixedDataset",
    "ParquetDataset",
    "Ragged",
    "RecordDataset",
    "RecordError",
    "RecordLoader",
    "StaleIndexError",
    "TFDSDataset",
    "TFRecordDataset",
    "TFRecordReader",
    "TFRecordWriter",
    "TarDataset",
    "WholeFileDataset",
    "build_index",
    "concat",
    "cu_seqlens",
    "decode_image",
    "from_sequence",
    "infer_features",
    "load_tfds",
    "parse_tensor",
    "read_file",
    "reset_container",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
