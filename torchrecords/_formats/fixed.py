"""Files of fixed-length records, whose places follow from arithmetic."""

import warnings
from dataclasses import dataclass

import numpy as np

from .._arguments import integer
from .._codecs.compression import (
    AUTO,
    CODECS,
    PLAIN,
    foreign_format,
    has_strong_magic,
    magic_of,
    misnamed,
)
from .._codecs.cursor import Cursor
from .._errors import CorruptRecordError, printable
from .._kernels.arrays import Bytes, Ints
from .._kernels.frames import MAX_RECORD
from .._kernels.inflater import STREAM_END
from .._storage.base import StoredFile
from .base import INFLATE, Bounds, Format
from .records import Records

_UNLIKELY_BY_CHANCE, _CERTAIN = 1 << 10, 16 << 20  # Bytes that inflate without an error.


@dataclass(frozen=True)
class FixedFormat(Format):
    record_bytes: int
    header_bytes: int = 0
    footer_bytes: int = 0
    hop_bytes: int = 0
    on_remainder: str = "raise"  # Or "drop", or "warn".

    framed = False

    def __post_init__(self) -> None:
        for name in self.layout():
            minimum = 1 if name == "record_bytes" else 0
            object.__setattr__(self, name, integer(name, getattr(self, name), minimum))
        if self.record_bytes > MAX_RECORD:
            raise ValueError(f"record_bytes is {self.record_bytes:,}; the limit is {MAX_RECORD:,}.")
        object.__setattr__(self, "hop_bytes", self.hop_bytes or self.record_bytes)

    def index_kind(self, compression: str) -> str | None:
        return INFLATE if compression else None

    def extents(self, directories: list[Bounds], which: Ints, numbers: Ints) -> tuple[Ints, Ints]:
        starts = numbers * self.hop_bytes + self.header_bytes
        return starts, np.full_like(numbers, self.record_bytes)

    def mean_record(self, size: int, count: int) -> float:
        return self.record_bytes

    def layout(self) -> dict[str, int]:
        names = "record_bytes", "header_bytes", "footer_bytes", "hop_bytes"
        return {name: getattr(self, name) for name in names}

    def salvaging(self) -> Format:
        return self  # There are no checksums to tell damage by.

    def unwrap(self, buffer: Bytes, starts: Ints, sizes: Ints) -> Records:
        return Records(buffer, starts, sizes)

    def count(self, path: str, size: int, head: bytes, indexed: int) -> int:
        """Bytes that fit nowhere are reported."""
        count, left = self._divide(size)
        what = foreign_format(head)
        # Any bytes are valid records, except that nobody trains on an LFS pointer.
        if what and (left or "LFS" in what):
            raise CorruptRecordError(f"the file looks like {what}.", path, 0, 0)
        if left < 0:
            raise CorruptRecordError(
                f"the file has {size:,} bytes, and its header and footer alone take "
                f"{size - left:,}. Check header_bytes and footer_bytes, or copy it again.",
                path,
                0,
                0,
            )
        if left and self.on_remainder != "drop":
            partial = CorruptRecordError(
                f"only {left:,} of its {self.record_bytes:,} bytes are there. Check record_bytes, "
                "header_bytes and footer_bytes, or copy the file again"
                + (", or pass drop_remainder=True." if self.on_remainder == "raise" else "."),
                path,
                count,
                self.header_bytes + count * self.hop_bytes,
            )
            if self.on_remainder == "raise":
                raise partial
            warnings.warn(f"A partial record is dropped: {partial}", stacklevel=2)
        return count

    def _divide(self, size: int) -> tuple[int, int]:
        """The whole records, and the bytes over (or short) that no hop explains."""
        body = size - self.header_bytes - self.footer_bytes
        if body < self.record_bytes:
            return 0, body
        steps, left = divmod(body - self.record_bytes, self.hop_bytes)
        return steps + 1, left if self.hop_bytes == self.record_bytes else 0

    def compression_of(self, file: StoredFile, asked: str) -> str:
        """No framing tells plain from compressed here, so the test is whether the file inflates."""
        magic = magic_of(file.head)
        if asked == AUTO:
            return self._guess(file, magic) if magic else PLAIN
        if asked == PLAIN and magic and _trial(file, magic, _CERTAIN) == "sound":
            raise misnamed(file.name, asked, magic, file.size)
        if asked not in (PLAIN, magic):
            raise misnamed(file.name, asked, magic, file.size)
        return asked

    def _guess(self, file: StoredFile, magic: str) -> str:
        outcome = _trial(file, magic, _UNLIKELY_BY_CHANCE)
        if outcome == "sound":
            return magic
        if not has_strong_magic(file.head):
            return PLAIN
        if outcome == "damaged" or self._divide(file.size)[1]:
            return magic
        warnings.warn(
            f"{printable(file.name)} starts like {magic} data but does not inflate, so it is read "
            f"as plain. Pass compression_type=None to confirm, or {magic!r} if it is damaged.",
            stacklevel=2,
        )
        return PLAIN


def _trial(file: StoredFile, compression: str, enough: int) -> str:
    """Inflate `enough` bytes or all there are: "sound", "damaged", or "nonsense" from the start."""
    cursor = Cursor(file, CODECS[compression])
    cursor.expected_end = enough
    try:
        while cursor.plain < enough:
            if cursor.step(enough - cursor.plain) is None:
                break
        else:
            return "sound"
    except ValueError as error:
        reached_a_trailer = cursor.stream_start or str(error).endswith(
            ("data check", "length check")
        )
        return "damaged" if reached_a_trailer else "nonsense"
    return "sound" if cursor.state == STREAM_END else "damaged" if cursor.plain else "nonsense"
