"""What the schemas of JSON Lines and of tar shards share: features inferred from Python values."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from .._containers.records import Records
from .._errors import FeatureError, RowError
from .decoder import Decoder
from .guess import Guess
from .json_paths import keys_of, shown
from .schema import Description, FeatureSummary, Schema
from .spec import Feature
from .survey import sample_numbers
from .value_decoder import ValueDecoder
from .value_survey import MOST_KEYS, ValueSurvey

# How much to look at follows from sizes, not from a clock: every rank must find the same.
_BYTES_SAMPLED, _FEWEST_SAMPLED, _MOST_SAMPLED = 32 << 20, 20, 50_000
_CROWDED = (
    f"The records have more than {MOST_KEYS:,} different keys, which is too many to infer "
    "features for. Name the ones that you need in features=, or leave that argument out."
)


class Guesses(dict[str, Guess]):
    basis: ValueSurvey | None  # What they follow from, if that is only a sample of the records.


def inferred_from(found: ValueSurvey) -> tuple[Guesses, dict[str, str]]:
    """By name: the guesses, and the keys that no Feature fits."""
    if found.is_crowded:
        raise FeatureError(_CROWDED)
    guesses = found.guesses()
    fitting = Guesses({name: guess for name, guess in guesses.items() if guess})
    fitting.basis = found if found.looked_at < found.total else None
    keys = zip(guesses, found.leaves(), strict=True)
    return fitting, {name: key for name, key in keys if name not in fitting}


class ValueSchema(Schema, ABC):
    payload: ClassVar[str]  # What one record is.
    decoder_type: ClassVar[type[ValueDecoder]]

    @abstractmethod
    def survey(self, most: int | None) -> ValueSurvey:
        """Of up to `most` records, spread from the first to the last."""

    def _surveyed(self, most: int | None, values_of: Callable[[Records], list[Any]]) -> ValueSurvey:
        source, found = self.source, ValueSurvey(len(self.source))
        affordable = int(_BYTES_SAMPLED / max(1, source.cost.record_bytes))
        most = most or min(max(affordable, _FEWEST_SAMPLED), _MOST_SAMPLED)
        for numbers in sample_numbers(source, most):
            try:
                found.look_at(values_of(source.read(numbers)))
            except RowError as error:
                raise error.placed(source.locate(int(numbers[error.row]))) from None
        return found

    def describe(self, most: int | None) -> Description:
        found = self.survey(most)
        if found.is_crowded or not found.leaves():
            note = _CROWDED if found.is_crowded else "There are no features to show."
            return Description(self.payload, found.looked_at, note=note)
        summaries = {
            name: FeatureSummary(seen.type_names, seen.length, seen.present / found.looked_at)
            for name, seen in zip(found.names(), found.leaves().values(), strict=True)
        }
        lines = [
            f"    {name!r}: {guess.code}," if guess else f"    # No Feature fits {name!r}."
            for name, guess in found.guesses().items()
        ]
        code = "\n".join(["features={", *lines, "}"])
        return Description(self.payload, found.looked_at, summaries, code=code)

    def features(self, most: int | None) -> Guesses:
        """A guess for every key, or an error."""
        found = self.survey(most)
        fitting, irregular = inferred_from(found)
        if (key := next(iter(irregular.values()), None)) is not None:
            holds = found.keys[key].irregularity
            raise FeatureError(
                f"No Feature fits the key {shown(key)}, which holds {holds}. "
                'Pass features="auto" to the dataset, which keeps it as a Python value, or the '
                "features that `torchrecords info` prints, which leave it out."
            )
        return fitting

    def decoder(self, key: str) -> Decoder:
        guesses = self.survey(None).guesses()
        if not (guess := guesses.get(key)):
            raise ValueError(f"No feature fits {key!r}. The records have {keys_of(guesses)}.")
        dtype = {"bytes": bytes, "str": str}.get(guess.type_name, guess.type_name)
        feature = Feature(dtype, guess.shape, serialized=guess.serialized, key=guess.key)
        return self.decoder_type({key: feature})
