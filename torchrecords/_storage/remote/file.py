"""One version of a file in a store, read by position."""

import warnings

import numpy as np

from ..._errors import printable
from ..._kernels.arrays import Bytes
from ..base import SAMPLE_BYTES, StoredFile
from ..errors import changed
from ..location import Location, Status
from ..once import made_once
from .stores import describe, store_of
from .transfer import Sink, Transfer, require_same


class RemoteFile(StoredFile):
    """With a `status` and a `fingerprint` from earlier, opening it takes no request."""

    remote = True

    def __init__(
        self, location: Location, status: Status | None = None, fingerprint: str = ""
    ) -> None:
        self.location, self.name = location, location.name
        self._status = status or describe(location)
        if self._status.is_folder:
            raise IsADirectoryError(f"{printable(self.name)} is a folder, not a file.")
        if self._status.size is None:
            raise OSError(
                f"{printable(self.name)}: the server does not give the file's size, so it cannot "
                "be read by position. Download it first."
            )
        self.size, self.version = self._status.size, self._status.version
        self.is_confirmed = True
        self.fingerprint = fingerprint
        if not fingerprint:
            self.head, self.fingerprint = self._sample(self.read)

    @made_once
    def head(self) -> bytes:
        return self.read(0, SAMPLE_BYTES)

    def read(self, offset: int, size: int) -> bytes:
        pieces: dict[int, memoryview] = {}

        def keep(at: int, data: memoryview) -> None:
            while pieces and next(reversed(pieces)) >= at:  # From a reply that was rejected.
                pieces.popitem()
            pieces[at] = data

        self._get(keep, offset, min(offset + size, self.size))
        return b"".join(pieces.values())

    def read_into(self, offset: int, out: Bytes) -> None:
        def fill(at: int, data: memoryview) -> None:
            # NumPy copies without the GIL, and `out` may be memory that is yet to be faulted in.
            out[at - offset : at - offset + len(data)] = np.frombuffer(data, np.uint8)

        self._get(fill, offset, offset + len(out))

    def confirm(self) -> None:
        """This takes a request only if a reply has left its version open."""
        if not self.is_confirmed:
            self._require_unchanged()

    def _require_unchanged(self) -> None:
        try:
            status = describe(self.location)
        except FileNotFoundError:
            raise changed(self.name, "it was deleted") from None
        require_same(self.name, self._status, status)

    def _get(self, sink: Sink, start: int, stop: int) -> None:
        if stop <= start:
            return
        transfer = Transfer(self.name, sink, self._status, start, stop)
        try:
            store_of(self.location).get(transfer)
        except FileNotFoundError:
            raise changed(self.name, "it was deleted") from None
        except OSError:
            if not transfer.is_confirmed:  # A short reply may be of a shorter file.
                self._require_unchanged()
            raise
        if not transfer.is_confirmed:
            self.is_confirmed = False
        if transfer.range_was_ignored:
            warnings.warn(
                "The server ignores Range requests, so every read downloads a file from its start. "
                "Pass cache_dir= to download each file once.",
                stacklevel=1,
            )
