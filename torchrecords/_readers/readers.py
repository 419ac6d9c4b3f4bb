"""The readers' public methods."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NoReturn, TypeVar

from .._arguments import integer
from .._catalog.finding import locate_shards
from .._catalog.opening import Opener
from .._codecs.compression import parse_compression
from .._containers.fixed import FixedLengthContainer
from .._containers.tfrecord import TFRecordContainer
from .._storage import Files, Location, Path, StorageOptions, StorageSettings, read_whole
from .position import KeyAndValue, ReaderPosition
from .sharing import share

_Self = TypeVar("_Self", bound="_Reader")

_ONE_PROCESS = (
    "A reader belongs to the process that made it; a copy would yield every record again. To read "
    "from DataLoader workers or several ranks, use IterableRecordDataset."
)


class _Reader:
    """Reads the files in order. Thread-safe: each record goes to exactly one caller."""

    def __init__(self, files: Files, opener: Opener, container: str, name: str) -> None:
        locations = locate_shards(files, opener.container, opener.settings)
        self._position = share(ReaderPosition(locations, opener), container, name)
        self._require_own_process()

    def read(self) -> KeyAndValue:
        """The next (key, value). Raises EOFError at the end."""
        keys, values = self.read_up_to(1)
        if not keys:
            raise EOFError("Every record has been read. Call reset() to start again.")
        return keys[0], values[0]

    def read_up_to(self, n: int) -> tuple[list[str], list[bytes]]:
        """The next `n` keys and values: fewer near the end, and none at it."""
        with self._locked() as position:
            entries = position.take(integer("n", n))
        return [key for key, _ in entries], [value for _, value in entries]

    def reset(self) -> None:
        with self._locked() as position:
            position.move_to(0, 0, 0)

    def num_records_produced(self) -> int:
        with self._locked() as position:
            return position.produced

    def num_work_units_completed(self) -> int:
        """Files finished. As in TensorFlow, one is finished by the read that finds its end."""
        with self._locked() as position:
            return position.file

    def serialize_state(self) -> bytes:
        with self._locked() as position:
            return position.serialize()

    def restore_state(self, state: bytes) -> None:
        with self._locked() as position:
            position.restore(state)

    def __iter__(self: _Self) -> _Self:
        return self

    def __next__(self) -> KeyAndValue:
        try:
            return self.read()
        except EOFError:
            raise StopIteration from None

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Closes the current file. The position stays, as other readers may share it."""
        with self._locked() as position:
            position.release()

    def __reduce__(self) -> NoReturn:
        raise RuntimeError(_ONE_PROCESS)

    def _require_own_process(self) -> None:
        if self._position.process != os.getpid():
            raise RuntimeError(_ONE_PROCESS)

    @contextmanager
    def _locked(self) -> Iterator[ReaderPosition]:
        self._require_own_process()  # First, as a fork may have copied the lock while it was held.
        with self._position.lock:
            yield self._position


class TFRecordReader(_Reader):
    """The records of TFRecord files, under the keys `path:offset`."""

    __module__ = "torchrecords"

    def __init__(
        self,
        files: Files,
        *,
        compression_type: str | None = "auto",
        container: str = "",
        shared_name: str = "",
        storage_options: StorageOptions = None,
    ) -> None:
        settings = StorageSettings(storage_options)
        opener = Opener(TFRecordContainer(), settings, parse_compression(compression_type))
        super().__init__(files, opener, container, shared_name)


class FixedLengthRecordReader(_Reader):
    """Fixed-length records, under the keys `path:number`.

    A partial last record is an error once it is reached. `drop_remainder` leaves it out, as
    TensorFlow does.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        files: Files,
        record_bytes: int,
        *,
        header_bytes: int | str | None = None,
        footer_bytes: int = 0,
        hop_bytes: int = 0,
        drop_remainder: bool = False,
        encoding: str | None = "auto",
        container: str = "",
        shared_name: str = "",
        storage_options: StorageOptions = None,
    ) -> None:
        layout = FixedLengthContainer(
            record_bytes, header_bytes, footer_bytes, hop_bytes, bool(drop_remainder)
        )
        opener = Opener(layout, StorageSettings(storage_options), parse_compression(encoding))
        super().__init__(files, opener, container, shared_name)


def read_file(
    filename: Path, name: str | None = None, *, storage_options: StorageOptions = None
) -> bytes:
    """A file's exact bytes. `name` labels the call in torch's profiler."""
    label: AbstractContextManager[Any] = nullcontext()
    if name is not None and "torch" in sys.modules:  # Without torch, no profiler is running.
        label = sys.modules["torch"].profiler.record_function(name)
    with label:
        return read_whole(Location.of(filename, storage_options))
