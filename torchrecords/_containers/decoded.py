"""The groups of records that were decoded last. One store serves all datasets, to bound memory."""

import threading
import warnings
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from .._platform import at_fork

_MOST_BYTES = 256 << 20
_WASTE_WORTH_A_WARNING = 1 << 30
_ENTRY_BYTES = 1024  # Of Python's objects.


@dataclass
class Waste:
    """Compares the bytes that one dataset has decoded with those that it has used."""

    advice: str  # How to write files that are cheaper to read at random.
    decoded: int = 0
    used: int = 0
    warned: bool = False

    def note_use(self, size: int, name: str) -> None:
        self.used += size
        if not self.warned and self.decoded > _WASTE_WORTH_A_WARNING + 16 * self.used:
            self.warned = True
            warnings.warn(
                f"Reading {name!r} decodes far more than it uses, as many records are stored "
                'together. Faster: IterableRecordDataset(dataset, batch_size, shuffle="window") '
                f"with a window_bytes of 32 such groups or more, {self.advice}.",
                stacklevel=2,
            )


class DecodedChunks:
    """The least recently used go first, but the newest stays whatever its size."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._chunks: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        """None if it is not there."""
        with self._lock:
            if key not in self._chunks:
                return None
            self._chunks.move_to_end(key)
            return self._chunks[key][0]

    def put(self, key: Hashable, chunk: Any, size: int) -> None:
        with self._lock:
            if key not in self._chunks:
                self._chunks[key] = chunk, size + _ENTRY_BYTES
                self._bytes += size + _ENTRY_BYTES
            while self._bytes > _MOST_BYTES and len(self._chunks) > 1:
                _, (_, freed) = self._chunks.popitem(last=False)
                self._bytes -= freed


decoded_chunks = DecodedChunks()
at_fork(after_in_child=decoded_chunks.clear)  # A fork may copy the lock while it is held.
