"""TFRecordWriter: files that appear whole, with their indexes, or not at all."""

import errno
import glob
import os
import warnings
import weakref
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any

from ._arguments import integer
from ._codecs.checkpoints import CheckpointLog
from ._codecs.compression import DEFLATES, parse_compression
from ._codecs.cursor import Checkpoint
from ._errors import printable
from ._features.encode import encode_example
from ._formats.base import RECORDS
from ._formats.tfrecord import frame
from ._index.file import Summary, write_index
from ._index.scan import Spools
from ._index.store import index_location
from ._kernels.frames import MAX_RECORD
from ._storage.listing import shard_name
from ._storage.local import LocalFile
from ._storage.location import Location, Path
from ._storage.publish import discard, draft_for, naming

_PIECE = 64 << 10


class _Draft:
    """One file and its index, under hidden names."""

    def __init__(self, beside: str, compression: str) -> None:
        self.data, self.index = draft_for(beside), draft_for(beside)
        self.records = self._size = 0
        self._compression = compression
        self._file = open(self.data, "wb")  # noqa: SIM115
        self._spools = Spools(os.path.dirname(self.data))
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
        file = LocalFile(Location.of(self.data))
        self.fingerprint = file.fingerprint
        summary = Summary(file.fingerprint, self._compression, self._size, file.size)
        with closing(self._spools), open(self.index, "wb") as out:
            write_index(out, summary, self._spools)

    def publish(self, path: str) -> None:
        os.replace(self.data, path)
        place = index_location(Location.of(path), self.fingerprint, RECORDS, None).address
        with suppress(OSError):  # The data is whole, and whoever reads it can index it.
            os.makedirs(os.path.dirname(place), exist_ok=True)
            os.replace(self.index, place)

    def discard(self) -> None:
        with suppress(OSError):
            self._file.close()
        self._spools.close()
        discard(self.data)
        discard(self.index)


class TFRecordWriter:
    """Writes records to `path`, or with `records_per_shard` to `path-00000-of-0000N` and so on.

    Nothing appears under those names until `close()`, which leaving a `with` block calls unless it
    is left by an exception. For one thread at a time.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        path: Path,
        *,
        compression_type: str | None = None,
        records_per_shard: int | None = None,
    ) -> None:
        location = Location.of(path)
        if location.remote:
            raise ValueError(f"{printable(location.name)}: write to a local path, then upload it.")
        self._compression = parse_compression(compression_type)
        if self._compression and self._compression not in DEFLATES:
            raise ValueError(
                f"compression_type must be 'GZIP', 'ZLIB' or None, got {compression_type!r}."
            )
        self._path, self._per_shard = location.address, None
        if records_per_shard is not None:
            self._per_shard = integer("records_per_shard", records_per_shard, 1)
        elif os.path.isdir(self._path):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), location.name)
        self._drafts = [_Draft(self._path, self._compression)]
        self._finalizer = weakref.finalize(self, _forgotten, self._drafts, self._path, os.getpid())

    def write(
        self,
        record: bytes | bytearray | memoryview | Mapping[str, Any],
        *,
        sequence_features: Mapping[str, Any] | None = None,
    ) -> None:
        """Write bytes as they are, a dict as an Example, or with steps as a SequenceExample."""
        if not self._drafts:
            raise ValueError(f"The writer of {printable(self._path)} is closed.")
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
                self._drafts[-1].finish()
                self._drafts.append(_Draft(self._path, self._compression))
            self._drafts[-1].write(frame(payload))

    def close(self) -> None:
        """Publish every file. Closing again does nothing."""
        if not self._drafts:
            return
        count = len(self._drafts)
        paths = [shard_name(self._path, n, count) for n in range(count)]
        with self._abandoning_on_error():
            self._drafts[-1].finish()
            for draft, path in zip(self._drafts, paths, strict=True):
                draft.publish(path if self._per_shard else self._path)
        _discard_all(self._drafts)
        earlier = sorted(set(glob.glob(f"{glob.escape(self._path)}-?????-of-?????")) - set(paths))
        if self._per_shard and earlier:
            warnings.warn(
                f"{printable(earlier[0])} and any like it are from an earlier write, and a glob "
                f"would read them too. Remove them, or read the new set as name@{count}.",
                stacklevel=2,
            )

    def __enter__(self) -> "TFRecordWriter":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            _discard_all(self._drafts)

    @contextmanager
    def _abandoning_on_error(self) -> Iterator[None]:
        """Half a record may be in the file, so it must never be published."""
        try:
            with naming(self._path):
                yield
        except BaseException:
            _discard_all(self._drafts)
            raise


def _discard_all(drafts: list[_Draft]) -> None:
    while drafts:
        drafts.pop().discard()


def _forgotten(drafts: list[_Draft], path: str, process: int) -> None:
    if drafts and process == os.getpid():
        _discard_all(drafts)
        warnings.warn(
            f"{printable(path)} was not written: its writer was never closed.", stacklevel=1
        )
