"""Files of fixed-length records, whose places follow from arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arguments import integer
from .._codecs.compression import (
    AUTO,
    CODECS,
    DEFLATES,
    PLAIN,
    codec_of_name,
    has_strong_magic,
    magic_of,
    misnamed,
)
from .._codecs.cursor import open_cursor
from .._errors import CorruptRecordError
from .._kernels.arrays import Ints
from .._kernels.frames import MAX_RECORD
from .._kernels.inflater import STREAM_END
from .._storage import StoredFile
from .base import Container, ReadCost
from .contents import Contents, OpenFile, Opening
from .foreign import (
    LFS_MAGIC,
    NPY_MAGIC,
    apparent_compression,
    foreign_format,
    idx_header,
    is_no_shard,
    is_side_file,
    is_web_page,
)
from .npy import npy_header_size, read_npy_header, require_readable_as
from .ranges import RangeContainer

NPY = "npy"

_UNLIKELY_BY_CHANCE, _CERTAIN = 1 << 10, 16 << 20  # Bytes that inflate without an error.


@dataclass(frozen=True)
class FixedLengthContainer(RangeContainer):
    """A file's directory is the size of its header."""

    record_bytes: int = 1
    # NPY requires a .npy header. None skips one where there is one, and refuses other formats.
    header_bytes: int | str | None = None
    footer_bytes: int = 0
    hop_bytes: int = 0
    drop_remainder: bool = False
    dtype: Any = field(default=None, compare=False, repr=False)  # What a .npy file must hold.

    name, dataset = "fixed-length", "FixedLengthRecordDataset"
    schema = "torchrecords._schemas.raw:RawSchema"
    way_to_insist = "To read all its bytes, pass header_bytes=0."
    suffixes = (".bin", ".npy")
    companions = (".json", ".labels.txt", ".idx", ".index")

    def __post_init__(self) -> None:
        least = {"record_bytes": 1, "footer_bytes": 0, "hop_bytes": 0}
        if isinstance(self.header_bytes, str) and self.header_bytes != NPY:
            raise TypeError(f"header_bytes must be an integer or 'npy', got {self.header_bytes!r}.")
        if not isinstance(self.header_bytes, str | None):
            least["header_bytes"] = 0
        for name, minimum in least.items():
            object.__setattr__(self, name, integer(name, getattr(self, name), minimum))
        if self.record_bytes > MAX_RECORD:
            raise ValueError(f"record_bytes is {self.record_bytes:,}; the limit is {MAX_RECORD:,}.")
        object.__setattr__(self, "hop_bytes", self.hop_bytes or self.record_bytes)

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        return False  # Any bytes would do.

    def refuses(self, other: type[Container]) -> bool:
        """One of a pair of files is bare data, which may well be read as that."""
        return self.header_bytes in (None, NPY) and not other.paired_suffix

    def is_stray(self, name: str, head: bytes) -> bool:
        if self.header_bytes == NPY:
            is_array = ".npy" in name or head.startswith(NPY_MAGIC) or has_strong_magic(head)
            return not is_array and (not head or is_no_shard(name, head))
        lines_are_records = head[self._stated_header :].find(b"\n") == self.hop_bytes - 1
        return is_side_file(name, head) and not lines_are_records

    def compression_of(self, file: StoredFile, asked: str) -> str:
        """No framing tells plain from compressed here, so the test is whether the file decodes."""
        magic = magic_of(file.head)
        if asked == AUTO:
            return self._guess(file, magic) if magic else apparent_compression(file, AUTO)
        if asked == PLAIN and magic in DEFLATES and _trial(file, magic, _CERTAIN) == "sound":
            raise misnamed(file.name, asked, magic, file.size)
        if asked in (PLAIN, magic):
            return asked
        if not magic and (found := apparent_compression(file, asked)):
            return found
        raise misnamed(file.name, asked, magic, file.size)

    def layout(self) -> dict[str, Any]:
        return {
            "record_bytes": self.record_bytes,
            "header_bytes": self.header_bytes or 0,
            "footer_bytes": self.footer_bytes,
            "hop_bytes": self.hop_bytes,
        }

    def identity(self) -> list[Any]:
        """The counts reflect the footer."""
        return [self.record_bytes, self.header_bytes or 0, self.hop_bytes]

    @property
    def overlaps(self) -> bool:
        return self.hop_bytes < self.record_bytes

    def salvaging(self) -> Container:
        return self  # There are no checksums to tell damage by.

    def contents(self, file: Opening) -> Contents:
        plain, header = file.plain, self._stated_header
        is_npy = file.head.startswith(NPY_MAGIC)
        if self.header_bytes == NPY or (self.header_bytes is None and is_npy):
            npy = read_npy_header(plain, file.head)
            require_readable_as(plain.name, npy.dtype, self.dtype)
            header = npy.size
        elif problem := self._problem_with_start(plain.name, plain.size, file.head):
            raise CorruptRecordError(problem, plain.name, 0, 0)
        return Contents(self._count(plain.name, plain.size, header), header)

    def extents(self, directories: list[int], which: Ints, numbers: Ints) -> tuple[Ints, Ints]:
        headers = directories[0] if len(directories) == 1 else np.array(directories)[which]
        return numbers * self.hop_bytes + headers, np.full_like(numbers, self.record_bytes)

    def cost(
        self, plain_bytes: int, records: int, directories: Callable[[], list[Any]]
    ) -> ReadCost:
        return ReadCost(self.record_bytes)

    def header_size(self, file: OpenFile) -> int:
        """A manifest keeps only a .npy header's size. A stated one is the dataset's to choose."""
        head = file.storage.read(0, 16)
        size = npy_header_size(head) if head.startswith(NPY_MAGIC) else 0
        return min(size, file.storage.size, 2**32 - 1)

    def count_by_size(self, name: Callable[[int], str], sizes: Ints, headers: Ints) -> Ints:
        if self.header_bytes not in (None, NPY):
            headers = np.full_like(sizes, self._stated_header)
        _, firsts, which = np.unique(sizes - headers, return_index=True, return_inverse=True)
        counts = [self._count(name(n), int(sizes[n]), int(headers[n])) for n in firsts.tolist()]
        return np.array(counts, np.int64)[which]

    @property
    def _stated_header(self) -> int:
        return self.header_bytes if isinstance(self.header_bytes, int) else 0

    def _problem_with_start(self, name: str, size: int, head: bytes) -> str | None:
        """Any bytes are valid records, so this is all that stands between a user and nonsense."""
        header, what = self._stated_header, foreign_format(name, head)
        if not what or ((idx := idx_header(head)) and idx.file_size != size):
            return None  # The magic number of an idx file is too weak to go by alone.
        if head.startswith(NPY_MAGIC):
            if header >= (own := npy_header_size(head)):
                return None
            return (
                f"it has a .npy header of {own:,} bytes, but header_bytes is {header:,}. Leave "
                "header_bytes out, and the header is skipped."
            )
        misfits = self._divide(size - header)[1] != 0 and not self.drop_remainder
        if head.startswith(LFS_MAGIC) or (misfits and (is_web_page(head) or not header)):
            return f"the file looks like {what}."
        if self.header_bytes is None:
            return f"the file looks like {what}. {self.way_to_insist}"
        return None

    def _count(self, name: str, size: int, header: int) -> int:
        count, left = self._divide(size - header)
        if left < 0:
            raise CorruptRecordError(
                f"the file has {size:,} bytes, and its header and footer alone take "
                f"{size - left:,}. Check header_bytes and footer_bytes, or copy it again.",
                name,
                0,
                0,
            )
        if left and not self.drop_remainder:
            raise CorruptRecordError(
                f"only {left:,} of its {self.record_bytes:,} bytes are there. Check record_bytes, "
                "header_bytes and footer_bytes, or copy the file again, or pass "
                "drop_remainder=True.",
                name,
                count,
                header + count * self.hop_bytes,
            )
        return count

    def _divide(self, after_header: int) -> tuple[int, int]:
        """The whole records, and the bytes over (or short) that no hop explains."""
        body = after_header - self.footer_bytes
        if body < self.record_bytes:
            return 0, body
        steps, left = divmod(body - self.record_bytes, self.hop_bytes)
        return steps + 1, left if self.hop_bytes == self.record_bytes else 0

    def _guess(self, file: StoredFile, magic: str) -> str:
        """Only ZLIB's two bytes are likely to start plain records by chance."""
        if magic != "ZLIB" or codec_of_name(file.name) == magic:
            return magic
        outcome = _trial(file, magic, _UNLIKELY_BY_CHANCE)
        if outcome == "sound" or not has_strong_magic(file.head):
            return magic if outcome == "sound" else PLAIN
        misfits = self.header_bytes == NPY or self._divide(file.size - self._stated_header)[1]
        return magic if outcome == "damaged" or misfits else PLAIN


@dataclass(frozen=True)
class AnyFixedLength(FixedLengthContainer):
    """For building indexes and manifests, neither of which depends on the size of a record."""

    def refuses(self, other: type[Container]) -> bool:
        return False

    def contents(self, file: Opening) -> Contents:
        return Contents(0, 0)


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
