"""The map-style dataset over Parquet files."""

from collections.abc import Mapping, Sequence

from .._catalog.table import open_table
from .._containers.base import skips_damage
from .._containers.parquet import ParquetContainer
from .._containers.parquet.container import require_pyarrow
from .._schemas.paths import is_under, name_of
from .._schemas.spec import Feature, require_feature
from .._storage import Files, Path, StorageOptions, StorageSettings
from .stored import SourceDataset, Transform

Columns = Mapping[str, Feature] | Sequence[str] | None


class ParquetDataset(SourceDataset):
    """The rows of Parquet files, as dicts. Only the columns that `features` names are fetched.

    `features` is a dict of Feature, or a list of names to read by the files' schema, as every
    column is without it. `verify` checks the pages that have a checksum. `on_corrupt="skip"`
    decodes each file whenever a process opens it, and leaves the bad row groups out.

    `class_names` has the names of each column that Hugging Face's metadata calls a ClassLabel.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        files: Files,
        features: Columns = None,
        *,
        verify: bool = True,
        on_corrupt: str = "raise",
        transform: Transform | None = None,
        index_dir: Path | None = None,
        cache_dir: Path | None = None,
        cache_bytes: int | None = None,
        mmap: bool = False,
        storage_options: StorageOptions = None,
    ) -> None:
        require_pyarrow()
        keys = _stored_keys(features)
        stored = None if keys is None else tuple(dict.fromkeys(keys.values()))
        container = ParquetContainer(stored, verify, skip_damage=skips_damage(on_corrupt))
        settings = StorageSettings.of(storage_options, index_dir, cache_dir, cache_bytes, mmap)
        table = open_table(files, container, settings)
        first = table.shard(int((table.counts > 0).argmax()))
        schema = first.directory.schema
        self.class_names: dict[str, list[str]] = {}
        if schema is None:  # Every file was damaged, and is skipped.
            super().__init__(table, None, transform)
            return
        from .._schemas.arrow.decoder import declared_decoder
        from .._schemas.arrow.inference import Inference

        if isinstance(features, Mapping):
            decoder = declared_decoder(schema, features, first.name)
        else:
            decoder = Inference(table, schema, stored, first.name).decoder()
        super().__init__(table, decoder, transform)
        for path, labels in schema.class_names.items():
            self.class_names |= dict.fromkeys(_names_in_a_sample(name_of(path), keys), labels)


def _stored_keys(features: Columns) -> dict[str, str] | None:
    """The key in the files for each name in a sample, or None for every column."""
    if features is None or features == "auto":
        return None
    if isinstance(features, str | bytes) or not isinstance(features, Mapping | Sequence):
        raise TypeError(
            f"features must be a dict of Feature or a list of column names, got {features!r}."
        )
    if not features:
        raise ValueError("features is empty. Name some columns, or leave it out to read them all.")
    if not isinstance(features, Mapping):
        if not all(isinstance(name, str) for name in features):
            raise TypeError(f"A list of features holds the names of columns, got {features!r}.")
        return {name: name for name in features}
    for name, feature in features.items():
        require_feature(name, feature)
    return {name: name if f.key is None else f.key for name, f in features.items()}


def _names_in_a_sample(stored: str, keys: dict[str, str] | None) -> list[str]:
    if keys is None:
        return [stored]
    return [name + stored[len(key) :] for name, key in keys.items() if is_under(stored, key)]
