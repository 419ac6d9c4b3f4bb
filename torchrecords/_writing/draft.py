"""One TFRecord file and its index, while they are written under hidden local names."""

import os
import zlib
from contextlib import closing, suppress

from .._catalog.index_file import Summary, write_index
from .._catalog.scanning import Spools
from .._codecs.checkpoints import CheckpointLog
from .._codecs.compression import DEFLATES, codec_of_name, parse_compression
from .._codecs.cursor import Checkpoint
from .._containers.tfrecord import frame
from .._errors import printable
from .._kernels.frames import MAX_RECORD
from .._storage import Audience, LocalFile, Location, new_draft, remove_quietly

_PIECE = 64 << 10


def compression_for(target: Location, compression_type: str | None) -> str:
    """What was asked for, or with None what the name says."""
    if compression_type is None:
        named = codec_of_name(target.basename)
        if named and named not in DEFLATES:
            raise ValueError(
                f"{printable(target.name)} is named as {named} data, and only GZIP and ZLIB can be "
                "written. End its name in .gz, or in nothing that names a compression."
            )
        return named
    compression = parse_compression(compression_type)
    if compression and compression not in DEFLATES:
        raise ValueError(
            f"compression_type must be 'GZIP', 'ZLIB' or None, got {compression_type!r}."
        )
    return compression


def framed(payload: bytes) -> bytes:
    if len(payload) > MAX_RECORD:
        raise ValueError(f"The record has {len(payload):,} bytes; the limit is {MAX_RECORD:,}.")
    return frame(payload)


class Draft:
    """It is beside a local `target`, and otherwise in the temporary folder."""

    def __init__(self, target: Location, name: str, compression: str, audience: Audience) -> None:
        self.data = new_draft(target, audience, f"{name}.tmp")
        self.index = new_draft(target, audience, f"{name}.index.tmp")
        self.records = self._plain_size = 0
        self.fingerprint = ""  # Until it is finished.
        self._compression = compression
        self._file = open(self.data.address, "wb")  # noqa: SIM115
        self._spools = Spools(os.path.dirname(self.data.address))
        self._spools["offsets"].write(bytes(8))
        if compression:
            self._deflater = zlib.compressobj(wbits=DEFLATES[compression].window_bits)
            self._log = CheckpointLog(self._spools)

    def write(self, record: bytes) -> None:
        """Add a record that is `framed`."""
        if self._compression:
            for at in range(0, len(record), _PIECE):
                self._deflate(record[at : at + _PIECE])
        else:
            self._file.write(record)
        self.records += 1
        self._plain_size += len(record)
        self._spools["offsets"].write(self._plain_size.to_bytes(8, "little"))

    def finish(self) -> None:
        """Put the file on the disk, and write its index."""
        with self._file:
            if self._compression:
                self._file.write(self._deflater.flush())
                self._log.close()
            self._file.flush()
            os.fsync(self._file.fileno())
        file = LocalFile(self.data)
        summary = Summary(file.fingerprint, self._compression, self._plain_size, file.size)
        with closing(self._spools), open(self.index.address, "wb") as out:
            write_index(out, summary, self._spools)
        self.fingerprint = file.fingerprint

    def close(self) -> None:
        with suppress(OSError):  # Closing flushes, to a disk that may be full.
            self._file.close()
        self._spools.close()

    def discard(self) -> None:
        self.close()
        remove_quietly([self.data, self.index])

    def _deflate(self, plain: bytes) -> None:
        if self._log.due:  # Nothing refers back across a full flush, so it needs no history.
            self._file.write(self._deflater.flush(zlib.Z_FULL_FLUSH))
            self._log.mark(Checkpoint(self._log.size, self._file.tell(), 0))
        self._file.write(self._deflater.compress(plain))
        self._log.add(plain)
