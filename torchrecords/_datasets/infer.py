"""Features inferred from the data, with torch's dtypes."""

import warnings
from collections.abc import Collection, Mapping

import torch

from .._arguments import integer
from .._catalog.finding import detect_format
from .._catalog.opening import Opener
from .._catalog.source import RecordSource
from .._catalog.table import RecordTable
from .._codecs.compression import parse_compression
from .._errors import FeatureError
from .._kernels.examples import CONTEXT, FEATURE_LISTS
from .._schemas.decoder import Decoder
from .._schemas.example import NOT_AN_EXAMPLE, ExampleDecoder
from .._schemas.example_schema import ExampleSchema
from .._schemas.guess import ARGUMENTS, Guess, GuessingDecoder, guesses
from .._schemas.schema import schema_of
from .._schemas.spec import Feature
from .._schemas.survey import Survey, survey
from .._storage import Files, Path, StorageOptions, StorageSettings

Features = Mapping[str, Feature] | str | None


class _Inferred(dict[str, Feature]):
    """Features that remember what they are based on, for the error when a record breaks one."""

    found: Survey | None = None  # Of Examples.
    guesses: dict[str, Guess] | None = None  # What another format's schema gave.
    identity = ""  # Of the records, if all of them were looked at.

    def covers(self, source: RecordSource) -> bool:
        return self.identity == source.identity()


def infer_features(
    files: Files,
    *,
    max_records: int | None = None,
    compression_type: str | None = "auto",
    index_dir: Path | None = None,
    storage_options: StorageOptions = None,
) -> dict[str, Feature]:
    """A `features=` dict that fits the files' records.

    It looks at all of them if that takes about a second, and else at a sample, with a warning. A
    feature whose length varies, or that some of them lack, gets the shape (None,).
    """
    most = None if max_records is None else integer("max_records", max_records, 1)
    settings = StorageSettings.of(storage_options, index_dir)
    container, locations = detect_format(files, settings)
    table = RecordTable(locations, Opener(container, settings, parse_compression(compression_type)))
    schema = schema_of(container, table)
    if not isinstance(schema, ExampleSchema):
        guessed = schema.features(most)
        features = _Inferred({name: feature_of(guess) for name, guess in guessed.items()})
        features.guesses = guessed
        return features
    found = _surveyed(table, most, stacklevel=3)
    if lists := found.section(FEATURE_LISTS):
        warnings.warn(
            f'The records also have the feature lists {list(lists)}. Pass sequence_features="auto" '
            "to read them.",
            stacklevel=2,
        )
    features = _Inferred(_features(found, CONTEXT, ()))
    features.found = found
    if found.looked_at == found.total:
        features.identity = table.identity()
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
        if isinstance(features, _Inferred) and features.found and not features.covers(source):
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
            "records. A record with another key or length will be an error. To look at all, pass "
            f"features=infer_features(files, max_records={found.total}).",
            stacklevel=stacklevel,
        )
    return found


def feature_of(guess: Guess) -> Feature:
    dtype = {"bytes": bytes, "str": str}.get(guess.type_name) or getattr(torch, guess.type_name)
    return Feature(dtype, guess.shape, serialized=guess.serialized, key=guess.key)


def _features(found: Survey, section: int, taken: Collection[str]) -> dict[str, Feature]:
    guessed = guesses(found, section, taken)
    return {name: feature_of(guess) for name, guess in guessed.items() if guess}
