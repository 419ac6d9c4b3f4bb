"""Examples and SequenceExamples, for the command line and for inference."""

import os
from typing import Any

import numpy as np

from .._containers.records import Records
from .._errors import RowError
from .._kernels.examples import BYTES_LIST, CONTEXT, FEATURE_LISTS
from .column_cache import build_stored_column
from .column_joined import join_stored_column
from .dtypes import KIND_NAMES
from .example import ExampleDecoder
from .guess import ARGUMENTS, all_guesses
from .schema import Description, FeatureSummary, Schema
from .spec import Feature
from .survey import Survey, kinds_in, survey

_NOT_EXAMPLES = "The payloads are not Examples. Read them as bytes, and parse them in transform=."


class ExampleSchema(Schema):
    def describe(self, most: int | None) -> Description:
        found = survey(self.source, most)
        if found.foreign is not None:
            return Description("other", note=_NOT_EXAMPLES)
        if not found.keys:
            return Description("empty", found.looked_at, note="There are no features to show.")
        features, lists = _summaries(found, CONTEXT), _summaries(found, FEATURE_LISTS)
        payload = "SequenceExample" if lists else "Example"
        return Description(payload, found.looked_at, features, lists, _code(found))

    def shown(self, record: Records) -> dict[str, Any]:
        sections: dict[str, Any] = {}
        for (section, name), kinds in sorted((kinds_in(record, 0) or {}).items()):
            kind = max(kinds, default=BYTES_LIST)
            try:
                rows = _rows(record, section, name, kind)
            except RowError:
                return super().shown(record)
            entry = {"values": rows[0]} if section == CONTEXT else {"steps": rows}
            group = sections.setdefault("features" if section == CONTEXT else "feature_lists", {})
            group[name] = {"type": KIND_NAMES[kind] if kinds else None, **entry}
        return sections or super().shown(record)

    def save_column(self, key: str, lengths: bool, force: bool, workers: int | None) -> bool:
        return build_stored_column(self.source, os.fsencode(key), lengths, force, workers)

    def join_column(self, key: str, lengths: bool) -> None:
        join_stored_column(self.source, os.fsencode(key), lengths)


def _rows(record: Records, section: int, name: str, kind: int) -> list[Any]:
    """The values of a feature as one row, or of a feature list as a row for each step."""
    spec = {name: Feature(bytes if kind == BYTES_LIST else KIND_NAMES[kind], (None,))}
    decoder = ExampleDecoder(spec, {}) if section == CONTEXT else ExampleDecoder({}, spec)
    column = decoder(record)[name]
    steps = column if section == CONTEXT else column.values
    return np.split(steps.values, steps.offsets[1:-1])[: len(steps)]


def _summaries(found: Survey, section: int) -> dict[str, FeatureSummary]:
    def span(numbers: set[int]) -> tuple[int, int]:
        return min(numbers, default=0), max(numbers, default=0)

    return {
        name: FeatureSummary(
            " or ".join(seen.type_names) or None,
            span(seen.lengths),
            seen.present / found.looked_at,
            span(seen.steps) if section == FEATURE_LISTS else None,
        )
        for name, seen in found.section(section).items()
    }


def _code(found: Survey) -> str:
    lines = []
    for section, guesses in all_guesses(found).items():
        if guesses:
            lines.append(f"{ARGUMENTS[section]}={{")
            lines += [
                f"    {name!r}: {guess.code},"
                if guess
                else f"    # {name!r} has different types in different records."
                for name, guess in guesses.items()
            ]
            lines.append("}")
    return "\n".join(lines)
