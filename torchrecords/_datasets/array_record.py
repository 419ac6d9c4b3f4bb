"""The map-style dataset over ArrayRecord files."""

from .._catalog.table import open_table
from .._containers.array_record import ArrayRecordContainer
from .._containers.base import skips_damage
from .._storage import Files, Path, StorageOptions, StorageSettings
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
        container = ArrayRecordContainer(verify, skip_damage=skips_damage(on_corrupt))
        settings = StorageSettings.of(storage_options, index_dir, cache_dir, cache_bytes, mmap)
        table = open_table(files, container, settings)
        super().__init__(table, example_decoder(table, features, sequence_features), transform)
