"""Samples of tar shards, for the command line and for inference."""

from typing import Any

from .._containers.records import Records
from .tar_decoder import Samples, TarDecoder
from .tar_values import JSON_KINDS, kind_of, usual_value
from .value_schema import ValueSchema
from .value_survey import ValueSurvey


class TarSchema(ValueSchema):
    payload, decoder_type = "WebDataset sample", TarDecoder

    def survey(self, most: int | None) -> ValueSurvey:
        """A field whose decoded values no Features fit is left as bytes, so no key is irregular."""
        found = self._surveyed(most, lambda records: Samples(records).dicts(usual_value))
        guesses = found.guesses()
        fields = {key for key in found.keys if "/" not in key}
        fitted = {key.partition("/")[0] for key in guesses}
        unfit = {key.partition("/")[0] for key, guess in guesses.items() if guess is None}
        unfit |= fields - fitted
        if found.is_crowded:
            unfit |= {field for field in fields if kind_of(field) in JSON_KINDS}
        if not unfit:
            return found

        def value_of(field: str, data: bytes) -> Any:
            return data if field in unfit else usual_value(field, data)

        return self._surveyed(most, lambda records: Samples(records).dicts(value_of))

    def value(self, record: Records) -> Any:
        return Samples(record).dicts(usual_value)[0]
