"""Downloads run side by side, but only a few threads inflate theirs at a time.

If all did, they would finish together and late, with nothing to parse until then, and would keep
the GIL from the thread that receives the next downloads.
"""

import os
import threading
from functools import cache

from .._platform import usable_cores
from .._storage.base import Storage


@cache
def _turns_of(process: int) -> threading.Semaphore:
    """A forked process has its own, as the threads that held its parent's are not there."""
    return threading.Semaphore(usable_cores() + 1)  # One is usually waiting for the GIL.


class TakingTurns(Storage):
    """A file as one cursor reads it. A remote read returns when it is the reader's turn.

    No turn is held during a request, so a stalled server holds up nobody else.
    """

    def __init__(self, file: Storage) -> None:
        self.name, self.size, self.remote = file.name, file.size, file.remote
        self._file = file
        self._taken_from: threading.Semaphore | None = None

    def read(self, offset: int, size: int) -> bytes:
        self.end_turn()
        data = self._file.read(offset, size)
        if self.remote:
            turns = _turns_of(os.getpid())
            turns.acquire()
            self._taken_from = turns
        return data

    def confirm(self) -> None:
        self._file.confirm()

    def end_turn(self) -> None:
        turns, self._taken_from = self._taken_from, None
        if turns:
            turns.release()
