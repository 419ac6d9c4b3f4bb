"""What a file notes about its columns. The notes of all files together decide a batch's layout."""

import json
from enum import Enum


class Note(Enum):
    NULLS = "nulls"  # It has a null.
    MAYBE_NULLS = "maybe nulls"  # The footer does not tell.
    TEXT = "text"  # A key=value folder whose value is no integer.

    def about(self, path: tuple[str, ...]) -> str:
        return f"{self.value} {json.dumps(path)}"
