"""Lines of JSON to Python values, or to the columns that Features ask for."""

from typing import Any

from .._containers.json_text import BAD_LINE_REMEDY, parse_json
from .._containers.records import Records
from .._errors import CorruptRecordError, RowError
from .._kernels.arrays import view_of
from .columns import Column, concatenate, objects
from .decoder import Decoder, Path
from .explain import MissingError
from .json_columns import column_from
from .json_paths import keys_of, values_at
from .spec import Feature
from .value_decoder import ValueDecoder

# The Python objects of so few lines stay in the processor's cache, and are gone before the garbage
# collector would look through them.
_LINES_AT_ONCE = 128


def json_values(records: Records) -> list[Any]:
    data = view_of(records.buffer)
    extents = zip(records.starts.tolist(), (records.starts + records.sizes).tolist(), strict=True)
    try:
        return parse_json([data[start:end] for start, end in extents])
    except RowError as error:
        problem = f"it {error.problem}. {BAD_LINE_REMEDY}"
        raise RowError(error.row, problem, CorruptRecordError) from None


class JSONValues(Decoder):
    """Each record is what `json.loads` gives."""

    def __repr__(self) -> str:
        return "as Python values"

    def __call__(self, records: Records) -> Column:
        return objects(json_values(records))


class JSONDecoder(ValueDecoder):
    format = "json"

    def _check(self, name: str, feature: Feature) -> None:
        if feature.raw or feature.serialized:
            raise ValueError(
                f"{name!r} has raw= or serialized=, but JSON holds no binary values. Read it as "
                "str, and decode that in a map."
            )

    def holds(self, records: Records, path: Path) -> bool:
        found = values_at(json_values(records), {**self._keys, **self._irregular}[path[0]])
        return any(value is not None for value in found)

    def _columns(self, records: Records) -> dict[str, Any]:
        parts = []
        for first in range(0, max(1, len(records)), _LINES_AT_ONCE):
            rows = slice(first, first + _LINES_AT_ONCE)
            some = Records(records.buffer, records.starts[rows], records.sizes[rows])
            try:
                parts.append(self._columns_of_a_few(some))
            except RowError as error:
                raise error.at(first + error.row) from None
        columns: dict[str, Any] = concatenate(parts)
        return columns

    def _columns_of_a_few(self, records: Records) -> dict[str, Any]:
        values, columns = json_values(records), {}
        self._refuse_unseen_keys(values)
        for name, key in self._keys.items():
            try:
                columns[name] = column_from(values_at(values, key), self._layouts[name])
            except MissingError as error:
                raise RowError(
                    error.row,
                    f"feature {key!r} is missing or null. The record has "
                    f"{keys_of(values[error.row], key)}. Correct the name, or pass default=.",
                ) from None
            except RowError as error:
                raise RowError(error.row, f"feature {key!r} {error.problem}") from None
        for name, key in self._irregular.items():
            columns[name] = objects(values_at(values, key))
        return columns
