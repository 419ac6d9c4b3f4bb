"""The map-style datasets whose records are Python values: tar shards and JSON Lines."""

from collections.abc import Mapping

from .._batching.steps import python_values
from .._catalog.table import open_table
from .._containers.base import skips_damage
from .._containers.json_lines import JSONLinesContainer
from .._containers.tar import TarContainer
from .._schemas.decoder import Decoder
from .._schemas.json_decoder import JSONValues
from .._schemas.json_schema import JSONSchema
from .._schemas.tar_decoder import TarSamples
from .._schemas.tar_schema import TarSchema
from .._schemas.value_schema import Guesses, ValueSchema, inferred_from
from .._storage import Files, Path, StorageOptions, StorageSettings
from .infer import Features, feature_of, require_features
from .stored import SourceDataset, Transform


class _ValueDataset(SourceDataset):
    """With no features, `whole` decodes the records, and they are batched as any Python values."""

    def __init__(
        self, schema: ValueSchema, features: Features, whole: Decoder, transform: Transform | None
    ) -> None:
        decoder = whole
        if isinstance(features, Mapping):
            guesses = getattr(features, "guesses", None)  # If they come from `infer_features`.
            basis = guesses.basis if isinstance(guesses, Guesses) else None
            decoder = schema.decoder_type(features, basis)
        elif features == "auto":
            guesses, irregular = inferred_from(schema.survey(None))
            inferred = {name: feature_of(guess) for name, guess in guesses.items()}
            decoder = schema.decoder_type(inferred, guesses.basis, irregular)
        super().__init__(schema.source, decoder, transform)
        if features is None:
            self._records = python_values(self._records)


class TarDataset(_ValueDataset):
    """The samples of WebDataset shards: neighbouring members whose names differ only after a dot.

    With no features, a sample is `{"__key__": str, field: bytes, ...}`. A Feature's key names a
    field, such as "cls", or a path into a JSON member, such as "json/size/w". `features="auto"`
    infers them from the extensions. `on_corrupt="skip"` leaves out damaged samples.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        files: Files,
        features: Features = None,
        *,
        compression_type: str | None = "auto",
        on_corrupt: str = "raise",
        transform: Transform | None = None,
        index_dir: Path | None = None,
        cache_dir: Path | None = None,
        cache_bytes: int | None = None,
        mmap: bool = False,
        storage_options: StorageOptions = None,
    ) -> None:
        require_features(features, None)
        container = TarContainer(skip_damage=skips_damage(on_corrupt))
        settings = StorageSettings.of(storage_options, index_dir, cache_dir, cache_bytes, mmap)
        table = open_table(files, container, settings, compression_type)
        super().__init__(TarSchema(table), features, TarSamples(), transform)


class JSONLinesDataset(_ValueDataset):
    """The lines of JSON Lines files: as `json.loads` gives them, or with `features` as tensors.

    A Feature's key may be a path, such as "meta/id", and a null is a missing value.
    `features="auto"` infers them. `on_corrupt="skip"` parses every line while indexing, and leaves
    the bad ones out.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        files: Files,
        features: Features = None,
        *,
        compression_type: str | None = "auto",
        on_corrupt: str = "raise",
        transform: Transform | None = None,
        index_dir: Path | None = None,
        cache_dir: Path | None = None,
        cache_bytes: int | None = None,
        mmap: bool = False,
        storage_options: StorageOptions = None,
    ) -> None:
        require_features(features, None)
        container = JSONLinesContainer(skip_damage=skips_damage(on_corrupt))
        settings = StorageSettings.of(storage_options, index_dir, cache_dir, cache_bytes, mmap)
        table = open_table(files, container, settings, compression_type)
        super().__init__(JSONSchema(table), features, JSONValues(), transform)
