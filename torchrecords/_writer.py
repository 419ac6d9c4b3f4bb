"""TFRecordWriter: files that appear whole, with their indexes, or not at all."""

import errno
import glob
import os
import warnings
import weakref
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

from ._arguments import integer
from ._codecs.checkpoints import CheckpointLog
from ._codecs.compression import DEFLATES, parse_compression
from ._codecs.cursor import Checkpoint
from ._containers.base import RECORDS
from ._containers.tfrecord import frame
from ._errors import printable
from ._index.file import Summary, write_index
from ._index.scan import Spools
from ._index.store import index_location
from ._kernels.frames import MAX_RECORD
from ._schemas.encode import encode_example
from ._storage.jobs import run_all
from ._storage.listing import shard_name
from ._storage.local import LocalFile
from ._storage.location import Location, Path, StorageOptions, public_name, split_url
from ._storage.publish import naming
from ._storage.remote import upload
from ._storage.staging import (
    hidden_beside,
    local_draft,
    move,
    move_as_a_set,
    remove_quietly,
    require_writable_kind,
)
from ._storage.trees import RemoteTree

_PIECE = 64 << 10
_HASTY_SECONDS = 3


class _Draft:
    """One file and its index, under hidden names."""

    def __init__(self, destination: Location, compression: str) -> None:
        self.data, self.index = (Location.of(local_draft(destination)) for _ in range(2))
        self.records = self._size = 0
        self._compression = compression
        self._file = open(self.data.address, "wb")  # noqa: SIM115
        self._spools = Spools(os.path.dirname(self.data.address))
        self._spools["offsets"].write(bytes(8))
        if compression:
            self._deflater = zlib.compressobj(wbits=DEFLATES[compression].window_bits)
            self._log = CheckpointLog(self._spools)

    def write(self, framed: bytes) -> None:
        if self._compression:
            for at in range(0, len(framed), _PIECE):
                self._deflate(framed[at : at + _PIECE])
        else:
            self._file.write(framed)
        self.records += 1
        self._size += len(framed)
        self._spools["offsets"].write(self._size.to_bytes(8, "little"))

    def _deflate(self, plain: bytes) -> None:
        if self._log.due:  # Nothing refers back across a full flush, so it needs no history.
            self._file.write(self._deflater.flush(zlib.Z_FULL_FLUSH))
            self._log.mark(Checkpoint(self._log.size, self._file.tell(), 0))
        self._file.write(self._deflater.compress(plain))
        self._log.add(plain)

    def finish(self) -> None:
        with self._file:
            if self._compression:
                self._file.write(self._deflater.flush())
                self._log.close()
            self._file.flush()
            os.fsync(self._file.fileno())
        file = LocalFile(self.data)
        self.fingerprint = file.fingerprint
        summary = Summary(file.fingerprint, self._compression, self._size, file.size)
        with closing(self._spools), open(self.index.address, "wb") as out:
            write_index(out, summary, self._spools)

    def upload_beside(self, destination: Location) -> None:
        """Free the local disk. A shard's name has to wait until their number is known."""
        local, self.data = self.data, hidden_beside(destination)
        try:
            upload(local.address, self.data)
        finally:
            remove_quietly([local])

    def publish_index(self, target: Location) -> None:
        place = index_location(target, self.fingerprint, RECORDS, None)
        if place.remote:
            move(self.index, place)
            return
        with suppress(OSError):  # The data is whole, and whoever reads it can index it.
            os.makedirs(os.path.dirname(place.address), exist_ok=True)
            move(self.index, place)

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()
        self._spools.close()


class TFRecordWriter:
    """Writes records to `path`, or with `records_per_shard` to `path-00000-of-0000N` and so on.

    Nothing appears under those names until `close()`, which leaving a `with` block calls unless it
    is left by an exception. For one thread at a time. For a URL, each shard is written to the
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
        self._compression = parse_compression(compression_type)
        if self._compression and self._compression not in DEFLATES:
            raise ValueError(
                f"compression_type must be 'GZIP', 'ZLIB' or None, got {compression_type!r}."
            )
        self._shown = location.name if location.remote else location.address
        self._per_shard = None
        if records_per_shard is not None:
            self._per_shard = integer("records_per_shard", records_per_shard, 1)
        elif os.path.isdir(location.address) or (location.remote and not location.basename):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), location.name)
        self._drafts = [_Draft(self._location, self._compression)]
        self._finalizer = weakref.finalize(self, _forgotten, self._drafts, self._shown, os.getpid())

    def write(
        self,
        record: bytes | bytearray | memoryview | Mapping[str, Any],
        *,
        sequence_features: Mapping[str, Any] | None = None,
    ) -> None:
        """Write bytes as they are, a dict as an Example, or with steps as a SequenceExample."""
        if not self._drafts:
            raise ValueError(f"The writer of {printable(self._shown)} is closed.")
        if isinstance(record, Mapping):
            payload = encode_example(record, sequence_features)
        elif isinstance(record, bytes | bytearray | memoryview) and sequence_features is None:
            payload = bytes(record)
        else:
            raise TypeError(
                f"A record is bytes or a dict, and a dict if there are sequence_features; got "
                f"{type(record).__name__}."
            )
        if len(payload) > MAX_RECORD:
            raise ValueError(f"The record has {len(payload):,} bytes; the limit is {MAX_RECORD:,}.")
        with self._abandoning_on_error():
            if self._drafts[-1].records == self._per_shard:
                self._finish_last()
                self._drafts.append(_Draft(self._location, self._compression))
            self._drafts[-1].write(frame(payload))

    def close(self) -> None:
        """Publish every file. Closing again does nothing."""
        if not self._drafts:
            return
        count, targets = len(self._drafts), [self._location]
        if self._per_shard:
            targets = [self._named(shard_name("", number, count)) for number in range(count)]
        with self._abandoning_on_error():
            self._finish_last()
            self._publish(targets)
        _discard_all(self._drafts)
        if self._per_shard:
            self._warn_of_earlier_shards(targets)

    def __enter__(self) -> "TFRecordWriter":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            _discard_all(self._drafts, in_haste=not issubclass(kind, Exception))

    def _named(self, suffix: str) -> Location:
        if not self._location.remote:
            return Location.of(self._location.address + suffix)
        url = split_url(self._location.address)
        return Location.of(
            url.before + url.root + url.path + suffix + url.after, self._location.options
        )

    def _finish_last(self) -> None:
        self._drafts[-1].finish()
        if self._per_shard and self._location.remote:
            self._drafts[-1].upload_beside(self._location)

    def _publish(self, targets: list[Location]) -> None:
        pairs = zip(self._drafts, targets, strict=True)
        jobs = [partial(draft.publish_index, target) for draft, target in pairs]
        # A local index that cannot be saved is no failure; a remote one is, so it goes first.
        if self._location.remote:
            run_all(jobs, remote=True)
        move_as_a_set([draft.data for draft in self._drafts], targets)
        if not self._location.remote:
            run_all(jobs, remote=False)

    def _warn_of_earlier_shards(self, targets: list[Location]) -> None:
        pattern = "-" + "[0-9]" * 5 + "-of-" + "[0-9]" * 5
        found: list[str] = []
        if self._location.remote:
            with suppress(OSError):  # One may be allowed to write but not to list.
                found = RemoteTree(self._location.options).matches(self._named(pattern).address)[0]
        else:
            found = glob.glob(glob.escape(self._location.address) + pattern)
        if earlier := sorted(set(found) - {target.address for target in targets}):
            warnings.warn(
                f"{printable(public_name(earlier[0]))} and any like it are from an earlier write, "
                "and a glob would read them too. Remove them, or read the new set as "
                f"name@{len(targets)}.",
                stacklevel=3,
            )

    @contextmanager
    def _abandoning_on_error(self) -> Iterator[None]:
        """Half a record may be in the file, so it must never be published."""
        try:
            with naming(self._shown):
                yield
        except BaseException as error:
            _discard_all(self._drafts, in_haste=not isinstance(error, Exception))
            raise


def _discard_all(drafts: list[_Draft], in_haste: bool = False) -> None:
    """After Ctrl-C or at exit, a store that does not answer is not waited for."""
    files = [file for draft in drafts for file in (draft.data, draft.index)]
    while drafts:
        drafts.pop().close()
    remove_quietly(files, _HASTY_SECONDS if in_haste else None)


def _forgotten(drafts: list[_Draft], path: str, process: int) -> None:
    if drafts and process == os.getpid():
        _discard_all(drafts, in_haste=True)
        warnings.warn(
            f"{printable(path)} was not written: its writer was never closed.", stacklevel=1
        )
