"""Features inferred from the data, with torch's dtypes."""

import warnings
from collections.abc import Collection, Mapping

import torch

from .._arguments import integer
from .._catalog.array_record import open_detected
from .._catalog.build import make_opener, tfrecord_format
from .._catalog.source import RecordSource
from .._errors import FeatureError
from .._kernels.examples import CONTEXT, FEATURE_LISTS
from .._schemas.decoder import Decoder
from .._schemas.example import NOT_AN_EXAMPLE, ExampleDecoder
from .._schemas.guess import ARGUMENTS, GuessingDecoder, guesses
from .._schemas.spec import Feature
from .._schemas.survey import Survey, survey
from .._storage.listing import Files
from .._storage.location import Path, StorageOptions

Features = Mapping[str, Feature] | str | None


class _Inferred(dict[str, Feature]):
    """Features that remember what they are based on, for the error when a record breaks one."""

    found: Survey


def infer_features(
    files: Files,
    *,
    max_records: int | None = None,
    compression_type: str | None = "auto",
    index_dir: Path | None = None,
    storage_options: StorageOptions = None,
) -> dict[str, Feature]:
    """A `features=` dict that fits the records of TFRecord or ArrayRecord files.

    It looks at all of them if that takes about a second, and else at a sample, with a warning. A
    feature whose length varies, or that some of them lack, gets the shape (None,).
    """
    most = None if max_records is None else integer("max_records", max_records, 1)
    opener = make_opener(tfrecord_format("raise"), compression_type, index_dir, storage_options)
    found = _surveyed(open_detected(files, opener, storage_options), most, stacklevel=3)
    if lists := found.section(FEATURE_LISTS):
        warnings.warn(
            f'The records also have the feature lists {list(lists)}. Pass sequence_features="auto" '
            "to read them.",
            stacklevel=2,
        )
    features = _Inferred(_features(found, CONTEXT, ()))
    features.found = found
    return features


def require_features(features: object, sequence_features: object) -> None:
    for name, given in zip(ARGUMENTS.values(), (features, sequence_features), strict=True):
        if not isinstance(given, Mapping | None) and given != "auto":
            raise TypeError(f"{name} must be a dict of Feature or 'auto', got {given!r}.")


def example_decoder(
    source: RecordSource, features: Features, sequence_features: Features
) -> Decoder | None:
    """The decoder for a dataset's two arguments, either of which may be "auto"."""
    if features is None and sequence_features is None:
        return None
    if features == "auto" and sequence_features is None:
        sequence_features = "auto"
    given = {CONTEXT: features, FEATURE_LISTS: sequence_features}
    chosen = {
        section: value if isinstance(value, Mapping) else {} for section, value in given.items()
    }
    automatic = [section for section, value in given.items() if value == "auto"]
    if not automatic:
        decoder = ExampleDecoder(chosen[CONTEXT], chosen[FEATURE_LISTS])
        if isinstance(features, _Inferred):
            return GuessingDecoder(decoder, features.found, [CONTEXT])
        return decoder
    found = _surveyed(source, None, stacklevel=4)
    for section in automatic:
        chosen[section] = _features(found, section, {*chosen[CONTEXT], *chosen[FEATURE_LISTS]})
    decoder = ExampleDecoder(chosen[CONTEXT], chosen[FEATURE_LISTS])
    return decoder if found.looked_at == found.total else GuessingDecoder(decoder, found, automatic)


def _surveyed(source: RecordSource, most: int | None, stacklevel: int) -> Survey:
    found = survey(source, most)
    if found.foreign is not None:
        raise FeatureError(NOT_AN_EXAMPLE, *source.locate(found.foreign))
    if found.conflict:
        number, key = found.conflict
        kinds = " and ".join(found.keys[key].type_names)
        raise FeatureError(
            f"feature {key[1]!r} holds {kinds} in different records. Pass features= without it.",
            *source.locate(number),
        )
    if most is None and found.looked_at < found.total:
        warnings.warn(
            f"The features are inferred from a sample of {found.looked_at:,} of {found.total:,} "
            "records, so a rare key or length may be missed. To look at all, pass features="
            f"infer_features(files, max_records={found.total}).",
            stacklevel=stacklevel,
        )
    return found


def _features(found: Survey, section: int, taken: Collection[str]) -> dict[str, Feature]:
    return {
        name: Feature(
            bytes if guess.type_name == "bytes" else getattr(torch, guess.type_name),
            guess.shape,
            serialized=guess.serialized,
            key=guess.key,
        )
        for name, guess in guesses(found, section, taken).items()
        if guess
    }
