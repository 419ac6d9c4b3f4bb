"""Riegeli's chunks, as they were read from a file, to the records in them."""

from dataclasses import dataclass

import numpy as np

from .._codecs.blocks import brotli_block, snappy_block, zstandard_blocks
from .._errors import CorruptRecordError, RowError
from .._kernels import chunks as kernel
from .._kernels import read_varints, unwrap_chunks
from .._kernels.arrays import Buffer, Bytes, Ints, offsets_of
from .._kernels.frames import MAX_RECORD
from .records import Records

MAX_CHUNK = MAX_RECORD  # Bytes, whether stored or decoded.
TRANSPOSED = "it has transposed chunks, which are not supported. Write it with transpose:false."

_UNCOMPRESSED, _BROTLI, _SNAPPY, _ZSTANDARD = b"\0bsz"
CODEC_NAMES = {_UNCOMPRESSED: None, _BROTLI: "BROTLI", _SNAPPY: "SNAPPY", _ZSTANDARD: "ZSTD"}
_LONGEST_VARINT = 10
_FAULTS = {
    kernel.BAD_HEADER: "the hash of its chunk's header does not match",
    kernel.CUT_SHORT: "its chunk is longer than the room that it has",
    kernel.BAD_DATA: "its chunk's hash does not match",
    kernel.NOT_SIMPLE: "its chunk is not one of records",
    kernel.MALFORMED: "its chunk is malformed",
}


class DamagedChunkError(RowError):
    def __init__(self, row: int, fault: str) -> None:
        remedy = 'copy it again, or pass on_corrupt="skip" to use the sound chunks'
        super().__init__(row, f"{fault}. The file is damaged: {remedy}.", CorruptRecordError)
        self.fault = fault


@dataclass(frozen=True)
class Chunks:
    """Some chunks, taken apart. The methods raise RowError for one that is damaged."""

    buffer: Bytes
    table: Ints  # [chunks, kernel.COLUMNS]

    @classmethod
    def unwrap(cls, stored: Records, offsets: Ints, verify: bool = True) -> "Chunks":
        """From the bytes at these offsets of their files, which this overwrites."""
        table = np.zeros((len(stored), kernel.COLUMNS), np.int64)
        unwrap_chunks(stored.buffer, stored.starts, stored.sizes, offsets, verify, table)
        return cls(stored.buffer, table)

    @property
    def counts(self) -> Ints:
        return self.table[:, kernel.RECORDS]

    @property
    def decoded_sizes(self) -> Ints:
        return self.table[:, kernel.VALUES + 2]

    def only(self, row: int) -> "Chunks":
        return Chunks(self.buffer, self.table[row : row + 1])

    def require_sound(self) -> None:
        verdicts = self.table[:, kernel.VERDICT]
        if verdicts.any():
            row = int(verdicts.astype(bool).argmax())
            if self.table[row, kernel.TYPE] == ord("t"):
                raise RowError(row, TRANSPOSED, CorruptRecordError)
            raise DamagedChunkError(row, _FAULTS[verdicts[row]])

    def require_as_listed(self, counts: Ints, decoded_sizes: Ints) -> None:
        self.require_sound()
        differs = (self.counts != counts) | (self.decoded_sizes != decoded_sizes)
        if differs.any():
            raise DamagedChunkError(
                int(differs.argmax()), "its chunk is not the one that the footer lists"
            )

    def records(self) -> Records:
        """All of them, in order. The chunks must be sound, and their sizes within reason."""
        try:
            return self._records()
        except ValueError as error:
            if len(self.table) == 1:
                raise DamagedChunkError(0, f"its chunk does not decode ({error})") from None
        for row in range(len(self.table)):  # Decoding many at once does not tell which it was.
            try:
                self.only(row).records()
            except DamagedChunkError as error:
                raise DamagedChunkError(row, error.fault) from None
        raise AssertionError("Chunks that failed together decoded one by one.")

    def _records(self) -> Records:
        values, counts = self._section(kernel.VALUES), self.counts
        several = counts != 1  # A record that is alone has its chunk's size.
        if not several.any():
            return values
        sizes, firsts = np.repeat(values.sizes, counts), offsets_of(counts)
        sizes[np.repeat(several, counts)] = Chunks(self.buffer, self.table[several]).listed_sizes()
        offsets = offsets_of(sizes)
        if (np.diff(offsets[firsts]) != values.sizes).any():
            raise ValueError("its sizes do not add up")
        shifts = np.repeat(values.starts - offsets[firsts[:-1]], counts)
        return Records(values.buffer, offsets[:-1] + shifts, sizes)

    def listed_sizes(self) -> Ints:
        """Of all the records. A bad list raises ValueError."""
        if (self.table[:, kernel.SIZES + 2] > _LONGEST_VARINT * self.counts).any():
            raise ValueError("it lists too many sizes")
        listed = self._section(kernel.SIZES)
        joined, ends = listed.joined(), offsets_of(listed.sizes)
        sizes = varints(joined)
        # A varint ends with a byte under 128. Each chunk's list must end with its last record's.
        varint_ends = np.append(0, np.flatnonzero(joined < 128) + 1)
        firsts = offsets_of(self.counts)
        if len(sizes) != firsts[-1] or (varint_ends[firsts] != ends).any():
            raise ValueError("it does not list a size for each record")
        if (sizes.view(np.uint64) > MAX_CHUNK).any():
            raise ValueError("it lists a size past the limit")
        return sizes

    def _section(self, column: int) -> Records:
        """One of the two sections of each chunk, decoded."""
        codecs, sections = self.table[:, kernel.CODEC].tolist(), self.table[:, column : column + 3]
        starts, sizes, decoded = sections.T.copy()
        if not any(codecs):
            return Records(self.buffer, starts, sizes)
        if set(codecs) == {_ZSTANDARD}:
            plain = zstandard_blocks(self.buffer, sections)
        else:
            rows = zip(codecs, sections.tolist(), strict=True)
            plain = np.concatenate([self._block(codec, *section) for codec, section in rows])
        return Records(plain, offsets_of(decoded)[:-1], decoded)

    def _block(self, codec: int, start: int, size: int, decoded: int) -> Bytes:
        block = self.buffer[start : start + size]
        if codec == _ZSTANDARD:
            block = zstandard_blocks(block, np.array([[0, size, decoded]]))
        elif codec == _BROTLI:
            block = brotli_block(block, decoded)
        elif codec == _SNAPPY:
            block = snappy_block(block, decoded)
        elif codec != _UNCOMPRESSED:
            raise ValueError(f"its codec, {codec}, is unknown")
        if len(block) != decoded:
            raise ValueError(f"it has {len(block):,} bytes, not {decoded:,}")
        return block


def varints(data: Buffer) -> Ints:
    out = np.empty(len(data) + kernel.VARINT_SLACK, np.int64)
    count = read_varints(data, out)
    if count < 0:
        raise ValueError("a number is malformed")
    return out[:count]
