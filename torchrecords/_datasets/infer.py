"""Features inferred from the data, with torch's dtypes."""

import warnings

import torch

from .._arguments import integer
from .._errors import FeatureError
from .._features.dtypes import KIND_NAMES
from .._features.example import NOT_AN_EXAMPLE
from .._features.spec import Feature
from .._features.survey import survey
from .._kernels.examples import CONTEXT, FEATURE_LISTS
from .._sources.build import make_opener, tfrecord_format
from .._sources.source import RecordSource
from .._sources.table import open_table
from .._storage.listing import Files
from .._storage.location import Path, StorageOptions

_DTYPES = {"bytes": bytes, "float32": torch.float32, "int64": torch.int64}


def infer_features(
    files: Files,
    *,
    max_records: int | None = None,
    compression_type: str | None = "auto",
    index_dir: Path | None = None,
    storage_options: StorageOptions = None,
) -> dict[str, Feature]:
    """A `features=` dict that fits a sample of records from all over the files.

    A feature whose length varies, or that some of them lack, gets the shape (None,).
    """
    opener = make_opener(tfrecord_format("raise"), compression_type, index_dir, storage_options)
    table = open_table(files, opener, storage_options)
    found = inferred(table, None if max_records is None else integer("max_records", max_records, 1))
    if found[FEATURE_LISTS]:
        warnings.warn(
            f"The records also have the feature lists {list(found[FEATURE_LISTS])}. Pass "
            'sequence_features="auto" to read them.',
            stacklevel=2,
        )
    return found[CONTEXT]


def inferred(source: RecordSource, most: int | None = None) -> dict[int, dict[str, Feature]]:
    """The features of each section."""
    found = survey(source, most)
    if found.foreign is not None:
        raise FeatureError(NOT_AN_EXAMPLE, *source.locate(found.foreign))
    if found.conflict:
        number, key = found.conflict
        kinds = " and ".join(sorted(KIND_NAMES[kind] for kind in found.keys[key].kinds))
        raise FeatureError(
            f"feature {key[1]!r} holds {kinds} in different records. Pass features= without it.",
            *source.locate(number),
        )
    return {
        section: {
            name: Feature(_DTYPES[seen.type_name], seen.shape)
            for name, seen in found.section(section).items()
        }
        for section in (CONTEXT, FEATURE_LISTS)
    }
