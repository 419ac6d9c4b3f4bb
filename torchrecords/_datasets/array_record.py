"""The map-style dataset over ArrayRecord files."""

from .._arguments import one_of
from .._catalog.array_record import ArrayRecords
from .._catalog.build import make_opener
from .._catalog.table import open_table
from .._containers.array_record import ArrayRecordFormat
from .._storage.listing import Files
from .._storage.location import Path, StorageOptions
from .infer import Features, example_decoder, require_features
from .stored import SourceDataset, Transform


class ArrayRecordDataset(SourceDataset):
    """The records of ArrayRecord files: as bytes, or with `features` as dicts of tensors.

    The files are their own indexes, so `index_dir` holds only cached columns. `verify` checks each
    chunk's hash as it is read. `on_corrupt="skip"` checks them all whenever a process opens a file,
    and leaves the bad ones out.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        files: Files,
        features: Features = None,
        *,
        sequence_features: Features = None,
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
        format = ArrayRecordFormat(one_of("on_corrupt", on_corrupt, "raise", "skip") == "skip")
        opener = make_opener(
            format, "auto", index_dir, storage_options, cache_dir, mmap, cache_bytes
        )
        source = ArrayRecords(open_table(files, opener, storage_options), verify)
        super().__init__(source, example_decoder(source, features, sequence_features), transform)
