"""The chunks that were decoded last. One store serves all datasets, so memory stays bounded."""

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable

from .._containers.records import Records

_MOST_BYTES = 256 << 20
_ENTRY_BYTES = 1024  # Of Python's objects.


class DecodedChunks:
    """The least recently used go first, but the newest stays whatever its size."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._chunks: OrderedDict[Hashable, Records] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Records | None:
        with self._lock:
            if key in self._chunks:
                self._chunks.move_to_end(key)
            return self._chunks.get(key)

    def put(self, key: Hashable, records: Records) -> None:
        with self._lock:
            if key not in self._chunks:
                self._chunks[key] = records
                self._bytes += _weight(records)
            while self._bytes > _MOST_BYTES and len(self._chunks) > 1:
                self._bytes -= _weight(self._chunks.popitem(last=False)[1])


def _weight(records: Records) -> int:
    return records.buffer.nbytes + records.starts.nbytes + records.sizes.nbytes + _ENTRY_BYTES


decoded_chunks = DecodedChunks()
# A fork may copy the lock while it is held.
os.register_at_fork(after_in_child=decoded_chunks.clear)
