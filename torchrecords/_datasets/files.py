"""The map-style datasets over files of records."""

from typing import Any

from .._arguments import integer
from .._catalog.build import make_opener, tfrecord_format
from .._catalog.table import open_table
from .._containers.fixed import FixedFormat
from .._schemas.raw import RawDecoder
from .._storage.listing import Files
from .._storage.location import Path, StorageOptions
from .infer import Features, example_decoder, require_features
from .stored import SourceDataset, Transform


class TFRecordDataset(SourceDataset):
    """The records of TFRecord files: as bytes, or with `features` as dicts of tensors.

    `features="auto"` infers them, feature lists included. `verify` checks each record's CRC as it
    is read. `on_corrupt="skip"` checks them all while indexing, and leaves the bad ones out.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        files: Files,
        features: Features = None,
        *,
        sequence_features: Features = None,
        compression_type: str | None = "auto",
        verify: bool = True,
        on_corrupt: str = "raise",
        transform: Transform | None = None,
        index_dir: Path | None = None,
        cache_dir: Path | None = None,
        cache_bytes: int | None = None,
        mmap: bool = False,
        storage_options: StorageOptions = None,
    ) -> None:
        require_features(features, sequence_features)
        format = tfrecord_format(on_corrupt, verify)
        opener = make_opener(
            format,
            compression_type,
            index_dir,
            storage_options,
            cache_dir,
            mmap,
            cache_bytes,
            at_random=True,
        )
        table = open_table(files, opener, storage_options)
        decoder = example_decoder(table, features, sequence_features)
        super().__init__(table, decoder, transform)


class FixedLengthRecordDataset(SourceDataset):
    """Records of `record_bytes` each, every `hop_bytes`, between a header and a footer.

    With a NumPy `dtype` a sample is a tensor, or a dict of them if the dtype is structured.
    `header_bytes="npy"` skips each file's own .npy header, after checking the file against it.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        files: Files,
        record_bytes: int | None = None,
        *,
        header_bytes: int | str = 0,
        footer_bytes: int = 0,
        hop_bytes: int = 0,
        dtype: Any = None,
        drop_remainder: bool = False,
        compression_type: str | None = "auto",
        transform: Transform | None = None,
        index_dir: Path | None = None,
        cache_dir: Path | None = None,
        cache_bytes: int | None = None,
        mmap: bool = False,
        storage_options: StorageOptions = None,
    ) -> None:
        decoder = None
        if record_bytes is not None:
            record_bytes = integer("record_bytes", record_bytes, 1)
        if dtype is not None:
            decoder = RawDecoder(dtype, record_bytes)
            record_bytes = decoder.record_bytes
        if record_bytes is None:
            raise ValueError("Pass record_bytes, or a dtype that describes one record.")
        on_remainder = "drop" if drop_remainder else "raise"
        item = decoder.item if decoder else None
        format = FixedFormat(
            record_bytes, header_bytes, footer_bytes, hop_bytes, on_remainder, item
        )
        opener = make_opener(
            format,
            compression_type,
            index_dir,
            storage_options,
            cache_dir,
            mmap,
            cache_bytes,
            at_random=True,
        )
        table = open_table(files, opener, storage_options)
        super().__init__(table, decoder, transform)
