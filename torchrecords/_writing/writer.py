"""TFRecordWriter: files that appear whole, with their indexes, or not at all."""

import errno
import os
import uuid
import warnings
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .._arguments import integer
from .._errors import printable
from .._schemas.encode import encode_example
from .._storage import (
    Location,
    Path,
    StorageOptions,
    exists,
    naming,
    remove_quietly,
    require_writable_kind,
    upload,
)
from .draft import Draft, compression_for, framed
from .naming import Finished, audience_for, earlier_files, give_names, shard_names

_HASTY_SECONDS = 3


class _Output:
    """A writer's files, which outlive it for long enough to be removed."""

    def __init__(self) -> None:
        self.drafts: list[Draft] = []
        self.uploaded: list[Location] = []  # The first drafts' data, under hidden names in a store.
        self.is_kept = False  # After a failure to store or name files that are themselves sound.

    def discard(self, in_haste: bool = False) -> None:
        """After Ctrl-C or at exit, a store that does not answer is not waited for."""
        while self.drafts:
            self.drafts.pop().discard()
        remove_quietly(self.uploaded, _HASTY_SECONDS if in_haste else None)
        self.uploaded = []


class TFRecordWriter:
    """Writes records to `path`, or with `records_per_shard` to `path-00000-of-0000N` and so on.

    Nothing appears under those names until `close()`, which leaving a `with` block calls unless it
    is left by an exception. A set of shards replaces any earlier set of that name. A path that ends
    in `.gz` is compressed. For one thread at a time. For a URL, each shard is written to the
    temporary folder and uploaded when it is full.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        path: Path,
        *,
        compression_type: str | None = None,
        records_per_shard: int | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        self._location = location = Location.of(path, storage_options)
        require_writable_kind(location)
        self._compression = compression_for(location, compression_type)
        self._shown = location.name if location.remote else location.address
        self._per_shard = None
        if records_per_shard is not None:
            self._per_shard = integer("records_per_shard", records_per_shard, 1)
        elif os.path.isdir(location.address) or (location.remote and not location.basename):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), location.name)
        self._audience = audience_for(location, earlier_files(location, bool(self._per_shard)))
        self._prefix = f".torchrecords-{uuid.uuid4().hex}"
        self._output, self._is_closing = _Output(), False
        self._start_draft()
        weakref.finalize(self, _forgotten, self._output, self._shown, os.getpid())

    def write(
        self,
        record: bytes | bytearray | memoryview | Mapping[str, Any],
        *,
        sequence_features: Mapping[str, Any] | None = None,
    ) -> None:
        """Write bytes as they are, a dict as an Example, or with steps as a SequenceExample."""
        drafts = self._output.drafts
        if not drafts or self._is_closing:
            raise ValueError(f"The writer of {printable(self._shown)} is closed.")
        if isinstance(record, Mapping):
            stored = framed(encode_example(record, sequence_features))
        elif isinstance(record, bytes | bytearray | memoryview) and sequence_features is None:
            stored = framed(bytes(record))
        else:
            raise TypeError(
                f"A record is bytes or a dict, and a dict if there are sequence_features; got "
                f"{type(record).__name__}."
            )
        if drafts[-1].records == self._per_shard:
            self._finish_last()
        with self._abandoning_on_error():
            if drafts[-1].fingerprint:
                self._start_draft()
            drafts[-1].write(stored)

    def close(self) -> None:
        """Give every file its name. If a store fails, the records are kept for another call."""
        if not self._output.drafts:
            return
        is_repeated, self._is_closing = self._is_closing, True
        self._finish_last()
        self._output.is_kept = True  # Ctrl-C may come when the earlier set is already partly gone.
        with self._keeping_on_error():
            give_names(self._location, self._finished(is_repeated), bool(self._per_shard))
        self._output.discard()

    def __enter__(self) -> "TFRecordWriter":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        elif not self._output.is_kept:
            self._output.discard(in_haste=not issubclass(kind, Exception))

    def _start_draft(self) -> None:
        name = f"{self._prefix}-{len(self._output.drafts):05d}"
        self._output.drafts.append(Draft(self._location, name, self._compression, self._audience))

    def _finish_last(self) -> None:
        drafts, uploaded = self._output.drafts, self._output.uploaded
        last = drafts[-1]
        if not last.fingerprint:
            with self._abandoning_on_error():
                last.finish()
        if self._per_shard and self._location.remote and len(uploaded) < len(drafts):
            # This frees the local disk. A shard's name has to wait until their number is known.
            hidden = self._location.joined("..", last.data.basename)
            with self._keeping_on_error():
                upload(last.data.address, hidden)
            uploaded.append(hidden)
            remove_quietly([last.data])

    def _finished(self, is_repeated: bool) -> list[Finished]:
        drafts, targets = self._output.drafts, [self._location]
        if self._per_shard:
            targets = shard_names(self._location, len(drafts))
        hidden = self._output.uploaded or [draft.data for draft in drafts]
        files = zip(hidden, (draft.index for draft in drafts), targets, strict=True)
        if not is_repeated:
            return [Finished(*file) for file in files]
        return [
            Finished(data if exists(data) else None, index if exists(index) else None, target)
            for data, index, target in files
        ]

    @contextmanager
    def _abandoning_on_error(self) -> Iterator[None]:
        """Half a record may be in the file, so it must never be published."""
        try:
            with naming(self._shown):
                yield
        except BaseException as error:
            self._output.discard(in_haste=not isinstance(error, Exception))
            raise

    @contextmanager
    def _keeping_on_error(self) -> Iterator[None]:
        """The files are whole, and may be all that there is of hours of work."""
        output = self._output
        try:
            yield
        except OSError as error:
            output.is_kept = True
            places = [
                *output.uploaded[:1],
                *(d.data for d in output.drafts[len(output.uploaded) :]),
            ]
            folders = dict.fromkeys(printable(place.joined("..").name) for place in places)
            raise type(error)(
                f"{error} The records so far are kept, as {self._prefix}-NNNNN.tmp in "
                f"{' and in '.join(folders)}. Repeat the call to go on, or rename those files."
            ) from None
        output.is_kept = False


def _forgotten(output: _Output, path: str, process: int) -> None:
    if output.drafts and not output.is_kept and process == os.getpid():
        output.discard(in_haste=True)
        warnings.warn(
            f"{printable(path)} was not written: its writer was never closed.", stacklevel=1
        )
