"""Files of fixed-length records, whose places follow from arithmetic."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arguments import integer
from .._codecs.compression import (
    AUTO,
    CODECS,
    DEFLATES,
    PLAIN,
    accepts,
    block_codecs_fitting,
    has_strong_magic,
    magic_of,
    misnamed,
    named_codec,
)
from .._codecs.cursor import first_bytes, open_cursor
from .._errors import CorruptRecordError, printable
from .._kernels.arrays import Bytes, Ints
from .._kernels.frames import MAX_RECORD
from .._kernels.inflater import STREAM_END
from .._storage.base import Storage, StoredFile
from .base import INFLATE, Contents, Format
from .foreign import (
    LFS_MAGIC,
    NPY_MAGIC,
    foreign_format,
    idx_header,
    is_no_shard,
    is_side_file,
    is_web_page,
)
from .npy import npy_header_size, read_npy_header, require_readable_as
from .records import Records

NPY = "npy"

_UNLIKELY_BY_CHANCE, _CERTAIN = 1 << 10, 16 << 20  # Bytes that inflate without an error.


@dataclass(frozen=True)
class FixedFormat(Format):
    record_bytes: int
    header_bytes: int | str = 0  # Or NPY, for each file's own.
    footer_bytes: int = 0
    hop_bytes: int = 0
    on_remainder: str = "raise"  # Or "drop", or "warn".
    dtype: Any = field(default=None, compare=False, repr=False)  # What a .npy file must hold.
    checks_start: bool = True  # False where the layout is unknown, as in building an index.

    framed = False

    def __post_init__(self) -> None:
        if isinstance(self.header_bytes, str) and self.header_bytes != NPY:
            raise TypeError(f"header_bytes must be an integer or 'npy', got {self.header_bytes!r}.")
        for name, value in self.layout().items():
            if name != "header_bytes" or not isinstance(value, str):
                minimum = 1 if name == "record_bytes" else 0
                object.__setattr__(self, name, integer(name, value, minimum))
        if self.record_bytes > MAX_RECORD:
            raise ValueError(f"record_bytes is {self.record_bytes:,}; the limit is {MAX_RECORD:,}.")
        object.__setattr__(self, "hop_bytes", self.hop_bytes or self.record_bytes)

    def index_kind(self, compression: str) -> str | None:
        return INFLATE if compression else None

    def extents(self, directories: list[int], which: Ints, numbers: Ints) -> tuple[Ints, Ints]:
        """A file's directory is the size of its header."""
        headers = np.array(directories)[which] if self.header_bytes == NPY else directories[0]
        return numbers * self.hop_bytes + headers, np.full_like(numbers, self.record_bytes)

    def is_stray(self, name: str, head: bytes) -> bool:
        if isinstance(self.header_bytes, str):
            is_array = ".npy" in name or head.startswith(NPY_MAGIC) or has_strong_magic(head)
            return not is_array and (not head or is_no_shard(name, head))
        lines_are_records = head[self.header_bytes :].find(b"\n") == self.hop_bytes - 1
        return is_side_file(name, head) and not lines_are_records

    def mean_record(self, size: int, count: int) -> float:
        return self.record_bytes

    def layout(self) -> dict[str, Any]:
        names = "record_bytes", "header_bytes", "footer_bytes", "hop_bytes"
        return {name: getattr(self, name) for name in names}

    def salvaging(self) -> Format:
        return self  # There are no checksums to tell damage by.

    def unwrap(self, buffer: Bytes, starts: Ints, sizes: Ints) -> Records:
        return Records(buffer, starts, sizes)

    def contents(self, plain: Storage, head: bytes, listed: Contents) -> Contents:
        if isinstance(self.header_bytes, str):
            npy = read_npy_header(plain, head)
            require_readable_as(plain.name, npy.dtype, self.dtype)
            header = npy.size
        else:
            header = self.header_bytes
            if self.checks_start:
                self._check_start(plain, head or plain.read(0, 512), header)
        return Contents(self._count(plain, header), header)

    def _check_start(self, plain: Storage, head: bytes, header: int) -> None:
        """Any bytes are valid records, so this is all that stands between a user and nonsense."""
        what, left = foreign_format(plain.name, head), self._divide(plain.size - header)[1]
        idx = idx_header(head)
        if head.startswith(NPY_MAGIC):
            own_header = npy_header_size(head)
        elif idx:  # Its magic number is weak.
            own_header = idx.size if idx.file_size == plain.size else 0
        elif head.startswith(LFS_MAGIC) or (what and left and (is_web_page(head) or not header)):
            raise CorruptRecordError(f"the file looks like {what}.", plain.name, 0, 0)
        else:
            if what and not header:
                warnings.warn(
                    f"{printable(plain.name)} is read as fixed-length records, but it looks like "
                    f"{what}.",
                    stacklevel=2,
                )
            return
        if header >= own_header:
            return
        problem = f"it has a header of {own_header:,} bytes, but header_bytes is {header:,}"
        if left and self.on_remainder == "raise":
            raise CorruptRecordError(f"{problem}. It looks like {what}.", plain.name, 0, 0)
        warnings.warn(
            f"{printable(plain.name)}: {problem}, so its header is read as data. It looks like "
            f"{what}.",
            stacklevel=2,
        )

    def _count(self, plain: Storage, header: int) -> int:
        """Bytes that fit nowhere are reported."""
        count, left = self._divide(plain.size - header)
        if left < 0:
            raise CorruptRecordError(
                f"the file has {plain.size:,} bytes, and its header and footer alone take "
                f"{plain.size - left:,}. Check header_bytes and footer_bytes, or copy it again.",
                plain.name,
                0,
                0,
            )
        if left and self.on_remainder != "drop":
            partial = CorruptRecordError(
                f"only {left:,} of its {self.record_bytes:,} bytes are there. Check record_bytes, "
                "header_bytes and footer_bytes, or copy the file again"
                + (", or pass drop_remainder=True." if self.on_remainder == "raise" else "."),
                plain.name,
                count,
                header + count * self.hop_bytes,
            )
            if self.on_remainder == "raise":
                raise partial
            warnings.warn(f"A partial record is dropped: {partial}", stacklevel=2)
        return count

    def _divide(self, after_header: int) -> tuple[int, int]:
        """The whole records, and the bytes over (or short) that no hop explains."""
        body = after_header - self.footer_bytes
        if body < self.record_bytes:
            return 0, body
        steps, left = divmod(body - self.record_bytes, self.hop_bytes)
        return steps + 1, left if self.hop_bytes == self.record_bytes else 0

    def compression_of(self, file: StoredFile, asked: str) -> str:
        """No framing tells plain from compressed here, so the test is whether the file decodes."""
        magic = magic_of(file.head)
        if asked == AUTO:
            return self._guess(file, magic) if magic else _decoding_as(file, named_codec(file.name))
        if asked == PLAIN and magic in DEFLATES and _trial(file, magic, _CERTAIN) == "sound":
            raise misnamed(file.name, asked, magic, file.size)
        if asked in (PLAIN, magic):
            return asked
        if found := _decoding_as(file, asked):
            return found
        raise misnamed(file.name, asked, magic, file.size)

    def _guess(self, file: StoredFile, magic: str) -> str:
        outcome = _trial(file, magic, _UNLIKELY_BY_CHANCE)
        if outcome == "sound":
            return magic
        if not has_strong_magic(file.head):
            return PLAIN
        header = self.header_bytes
        if outcome == "damaged" or isinstance(header, str) or self._divide(file.size - header)[1]:
            return magic
        warnings.warn(
            f"{printable(file.name)} starts like {magic} data but does not inflate, so it is read "
            f"as plain. Pass compression_type=None to confirm, or {magic!r} if it is damaged.",
            stacklevel=2,
        )
        return PLAIN


def _decoding_as(file: StoredFile, said: str) -> str:
    """A codec with no magic number is tried only if the caller or the file's name says so."""
    for name in block_codecs_fitting(file.head):
        if accepts(said, name) and first_bytes(file, CODECS[name], 1):
            return name
    return PLAIN


def _trial(file: StoredFile, compression: str, enough: int) -> str:
    """Inflate `enough` bytes or all there are: "sound", "damaged", or "nonsense" from the start."""
    cursor = open_cursor(file, CODECS[compression])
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
