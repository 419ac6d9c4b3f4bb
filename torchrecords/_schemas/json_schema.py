"""Lines of JSON, for the command line and for inference."""

from typing import Any

from .._containers.records import Records
from .json_decoder import JSONDecoder, json_values
from .value_schema import ValueSchema
from .value_survey import ValueSurvey


class JSONSchema(ValueSchema):
    payload, decoder_type = "JSON value", JSONDecoder

    def survey(self, most: int | None) -> ValueSurvey:
        return self._surveyed(most, json_values)

    def value(self, record: Records) -> Any:
        return json_values(record)[0]
