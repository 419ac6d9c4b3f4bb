"""The map-style datasets over files of records."""

from typing import Any

from .._arguments import integer
from .._catalog.table import open_table
from .._containers.base import skips_damage
from .._containers.fixed import FixedLengthContainer
from .._containers.tfrecord import TFRecordContainer
from .._schemas.raw import RawDecoder
from .._storage import Files, Path, StorageOptions, StorageSettings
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
        container = TFRecordContainer(verify, skip_damage=skips_damage(on_corrupt))
        settings = StorageSettings.of(storage_options, index_dir, cache_dir, cache_bytes, mmap)
        table = open_table(files, container, settings, compression_type)
        decoder = example_decoder(table, features, sequence_features)
        super().__init__(table, decoder, transform)


class FixedLengthRecordDataset(SourceDataset):
    """Records of `record_bytes` each, every `hop_bytes`, between a header and a footer.

    With a NumPy `dtype` a sample is a tensor, or a dict of them if the dtype is structured.
    Unless `header_bytes` is a number, a .npy header is checked and skipped, and a file of another
    known format is refused. `header_bytes="npy"` also refuses a file that has no such header.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        files: Files,
        record_bytes: int | None = None,
        *,
        header_bytes: int | str | None = None,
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
        item = decoder.item if decoder else None
        container = FixedLengthContainer(
            record_bytes, header_bytes, footer_bytes, hop_bytes, bool(drop_remainder), item
        )
        settings = StorageSettings.of(storage_options, index_dir, cache_dir, cache_bytes, mmap)
        table = open_table(files, container, settings, compression_type)
        super().__init__(table, decoder, transform)
