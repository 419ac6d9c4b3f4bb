"""The errors that bad data raises, and text from a file made safe to print."""

import re
from typing import Any, TypeVar

_Error = TypeVar("_Error", bound="RecordError")


def printable(text: str) -> str:
    """`text` with control characters escaped, so it cannot steer a terminal or forge a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


class RecordError(Exception):
    """Something is wrong with a file of records.

    `path` names the file, `record` counts from its start, and `offset` is in uncompressed bytes.
    Each is None where it does not apply.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        problem: str,
        path: str | None = None,
        record: int | None = None,
        offset: int | None = None,
    ) -> None:
        self._problem, self.path, self.record, self.offset = problem, path, record, offset
        if path is None:
            super().__init__(problem)
            self._recover_place(problem)
            return
        place = [] if record is None else [f"record {record}"]
        place += [] if offset is None else [f"at byte {offset:,}"]
        parts = [printable(path), " ".join(place), problem]
        super().__init__(": ".join(part for part in parts if part))

    def _recover_place(self, traceback: str) -> None:
        # A DataLoader rebuilds a worker's error from the text of its traceback alone.
        start = rf"^torchrecords\.{type(self).__name__}: (.*?): "
        for place in (r"record (\d+) at byte ([\d,]+): ", r"()at byte ([\d,]+): ", "()()"):
            if found := re.findall(start + place, traceback, re.MULTILINE):
                self.path, record, offset = found[-1]
                self.record = int(record) if record else None
                self.offset = int(offset.replace(",", "")) if offset else None
                return

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self),), self.__dict__


class CorruptRecordError(RecordError):
    """A file is truncated, altered, or not in the format that was asked for."""

    __module__ = "torchrecords"


class StaleIndexError(RecordError):
    """A file is no longer the one that was opened or indexed."""

    __module__ = "torchrecords"


class FeatureError(RecordError):
    """A sound record does not hold the features that were asked for."""

    __module__ = "torchrecords"


def at_record(error: _Error, record: int, offset: int) -> _Error:
    """The same error, placed by a layer that knows which record was being read."""
    return type(error)(error._problem, error.path, record, offset)  # noqa: SLF001 (kept out of the API)


def without_path(error: RecordError) -> str:
    """The message, for a report that has named the file already."""
    return str(error).removeprefix(f"{printable(error.path or '')}: ")


class RowError(Exception):
    """A fault in one row of a batch, from a layer that does not know where the row came from."""

    def __init__(self, row: int, problem: str, kind: type[Exception] = FeatureError) -> None:
        super().__init__(problem)
        self.row, self.problem, self.kind = int(row), problem, kind

    def at(self, row: int) -> "RowError":
        """The same fault, in the numbering of the layer above."""
        return RowError(row, self.problem, self.kind)

    def placed(self, place: tuple[str, int, int] | None) -> Exception:
        """The error for the user, given the row's file, record and offset."""
        hint = getattr(place, "hint", "")
        problem = f"{hint}: {self.problem}" if hint else self.problem
        if issubclass(self.kind, RecordError):
            return self.kind(problem, *(place or ()))
        return self.kind(str(RecordError(problem, *(place or ()))))
