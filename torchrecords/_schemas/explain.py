"""Wording a feature's fault: which feature it is, and what the record holds instead."""

from .._containers.records import Records
from .._errors import RowError
from .._kernels.examples import CONTEXT, FEATURE_LISTS, Wanted
from .survey import kinds_in

_MOST_KEYS_LISTED = 50


class MissingError(RowError):
    """A record lacks a feature that has no default."""


def explained(error: RowError, wanted: Wanted, records: Records, remedy: str | None) -> RowError:
    what = "feature" if wanted.section == CONTEXT else "feature list"
    what += f" {wanted.key.decode(errors='replace')!r}"
    if not isinstance(error, MissingError):
        return RowError(error.row, f"{what} {advising(error.problem, remedy)}")
    found = kinds_in(records, error.row) or {}
    has = []
    for section, label in ((CONTEXT, "keys"), (FEATURE_LISTS, "feature lists")):
        keys = sorted(key for place, key in found if place == section)
        if len(keys) > _MOST_KEYS_LISTED:
            shown, more = keys[:_MOST_KEYS_LISTED], len(keys) - _MOST_KEYS_LISTED
            has.append(f"the {label} {shown} and {more} more")
        elif keys:
            has.append(f"the {label} {keys}")
    holds = " and ".join(has) or "no keys, so it may not be an Example"
    remedy = remedy or "Correct the name, or pass default=."
    return RowError(
        error.row, f"{what} is missing or has no value. The record has {holds}. {remedy}"
    )


def advising(problem: str, remedy: str | None) -> str:
    """A problem's first sentence says what is wrong, and the rest what to do."""
    return f"{problem.partition('. ')[0]}. {remedy}" if remedy else problem
