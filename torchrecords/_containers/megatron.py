"""Megatron's pairs of files: bare tokens in a `.bin`, and where the documents lie in an `.idx`."""

import struct
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._errors import CorruptRecordError
from .._kernels.arrays import Array, Bytes, Ints, rows_by_value
from .._kernels.frames import MAX_RECORD
from .base import remedy
from .contents import Contents, Damage, Opening
from .foreign import foreign_format, looks_like
from .ranges import RangeContainer

MAGIC, _OLDER_MAGIC = b"MMIDIDX\0\0", b"TNTIDX\0\0"
TOKENS = "tokens"

_HEADER = struct.Struct("<9sQBQQ")  # The magic, version, dtype, sequences, and documents plus one.
_FAIRSEQ_HEADER = _HEADER.size - 8
_DTYPES = {1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 8: "uint16"}
_FLOAT_CODES = (6, 7)
_CHECKED_AT_ONCE = 1 << 16
_REWRITE = "Write it again with Megatron's tools/preprocess_data.py."
_COPY = "The file is damaged: copy it again."


class Index(NamedTuple):
    """Views of an `.idx` file. Its arrays are not aligned."""

    dtype: np.dtype[np.integer]
    lengths: Array  # Of each sequence, in tokens.
    offsets: Array  # Of each sequence, in bytes.
    boundaries: Array  # Document d has the sequences from boundaries[d] to boundaries[d + 1].
    size: int  # What the `.bin` file should have.

    def offsets_at(self, sequences: Ints) -> Ints:
        """The number after the last sequence stands for the end."""
        count = len(self.offsets)
        if not count:
            return np.zeros_like(sequences)
        # Indexing, as `take` would first copy all of an array that is not aligned.
        return np.where(
            sequences < count, self.offsets[np.minimum(sequences, count - 1)], self.size
        )

    def extents(self, documents: Ints) -> tuple[Ints, Ints]:
        bounds = self.offsets_at(self.boundaries[np.add.outer((0, 1), documents)])
        return bounds[0], bounds[1] - bounds[0]


@dataclass(frozen=True)
class MegatronContainer(RangeContainer):
    """A record is a document: all its sequences, which lie end to end."""

    name, dataset = "Megatron", "MegatronDataset"
    schema = "torchrecords._schemas.token_schema:TokenSchema"
    suffixes, paired_suffix = (".bin",), ".idx"
    compressible = False
    counted_key = TOKENS

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        return head.startswith((MAGIC, _OLDER_MAGIC))

    def contents(self, file: Opening) -> Contents:
        index = read_index(file.companion_name, file.companion(), file.report)
        documents, size = len(index.boundaries) - 1, file.plain.size
        if size == index.size:
            return Contents(documents, index, index.dtype.name)
        described = f"its .idx file describes {index.size:,} bytes, but it has {size:,}."
        if what := foreign_format(file.plain.name, file.head):
            problem = f"{described} It looks like {what}."
            raise CorruptRecordError(problem, file.plain.name, 0, 0)
        if size > index.size:  # Nothing says that any document is where the index puts it.
            problem = f"{described} The two are no pair: copy both again."
            raise CorruptRecordError(problem, file.plain.name, offset=index.size)
        whole = _documents_within(index, size)
        start = int(index.extents(np.array([whole]))[0][0])
        problem = f"{described} {remedy('truncated')}"
        if not self.skip_damage:
            raise CorruptRecordError(problem, file.plain.name, whole, start)
        return Contents(whole, index, index.dtype.name, [Damage(start, size, problem)])

    def difference(self, first: str, other: str) -> str:
        return (
            f"its tokens are {other}, and those of the first file are {first}, as with two "
            "tokenizers. If they belong together, open them as two datasets and concat those."
        )

    def extents(self, directories: list[Index], which: Ints, numbers: Ints) -> tuple[Ints, Ints]:
        if len(directories) == 1:
            return directories[0].extents(numbers)
        starts, sizes = np.empty_like(numbers), np.empty_like(numbers)
        for file, rows in rows_by_value(which):
            starts[rows], sizes[rows] = directories[file].extents(numbers[rows])
        return starts, sizes

    def lengths(self, directories: list[Index], which: Ints, numbers: Ints) -> Ints:
        widths = np.array([index.dtype.itemsize for index in directories])
        lengths: Ints = self.extents(directories, which, numbers)[1] // widths[which]
        return lengths

    def describe(self, directory: Index) -> dict[str, int | str]:
        tokens = directory.size // directory.dtype.itemsize
        return {"dtype": directory.dtype.name, "sequences": len(directory.lengths), TOKENS: tokens}


def read_index(name: str, data: Bytes, report: Callable[[float], None]) -> Index:
    """Neither file has a checksum, so the index is checked against itself, all of it."""
    head = data[:512].tobytes()
    if problem := _problem_with_header(name, head, len(data)):
        raise CorruptRecordError(problem, name, offset=0)
    _, _, code, sequences, _ = _HEADER.unpack_from(head)
    dtype = np.dtype(_DTYPES[code])
    lengths, offsets, boundaries = np.split(data[_HEADER.size :], [4 * sequences, 12 * sequences])
    index = Index(dtype, lengths.view("<i4"), offsets.view("<i8"), boundaries.view("<i8"), 0)
    index = index._replace(size=_checked_size(name, index, report))
    _check_boundaries(name, index)
    return index


def _problem_with_header(name: str, head: bytes, size: int) -> str | None:
    if head.startswith(_OLDER_MAGIC):
        return f"it has the older 'lazy' or 'cached' layout, which is not supported. {_REWRITE}"
    if not head.startswith(MAGIC) and not MAGIC.startswith(head):
        what = looks_like(name, head)
        return f"this is not a Megatron index. {f'It looks like {what}.' if what else _REWRITE}"
    _, version, code, sequences, marks = _HEADER.unpack_from(head.ljust(_HEADER.size, b"\0"))
    due = _HEADER.size + 12 * sequences + 8 * marks
    if size == _FAIRSEQ_HEADER + 12 * sequences:
        return f"it has fairseq's layout, with no documents, which is not supported. {_REWRITE}"
    if size < _HEADER.size:
        return f"it has only {size} bytes. The file is truncated: copy it again."
    if version != 1:
        return f"it has version {version}, and only version 1 is supported. {_REWRITE}"
    if sequences and size == due + sequences:
        return "it has the multimodal layout, which is not supported. Read it with Megatron."
    if size != due:
        state = "truncated" if size < due else "damaged"
        described = f"its header describes {due:,} bytes, but it has {size:,}."
        return f"{described} The file is {state}: copy it again."
    if code in _FLOAT_CODES:
        return (
            f"it has dtype code {code}, which is float32 or float64 depending on whether Megatron "
            "or GPT-NeoX wrote it. Only integer tokens are supported: write it again with those."
        )
    if code not in _DTYPES:
        return f"it has the unknown dtype code {code}. {_COPY}"
    return None


def _checked_size(name: str, index: Index, report: Callable[[float], None]) -> int:
    """Each sequence has to start where the one before it ends."""
    end = 0
    for first in range(0, len(index.lengths), _CHECKED_AT_ONCE):
        report(first / len(index.lengths))
        rows = slice(first, first + _CHECKED_AT_ONCE)
        sizes = index.lengths[rows].astype(np.int64) * index.dtype.itemsize
        ends = end + sizes.cumsum()
        wrong = (index.offsets[rows] != ends - sizes) | (sizes < 0)
        if wrong.any():
            sequence = first + int(wrong.argmax())
            problem = f"the place of sequence {sequence} does not follow from the lengths. {_COPY}"
            raise CorruptRecordError(problem, name)
        end = int(ends[-1])
    return end


def _check_boundaries(name: str, index: Index) -> None:
    boundaries, sequences = index.boundaries, len(index.lengths)
    if not len(boundaries) or boundaries[0] != 0 or boundaries[-1] != sequences:
        raise CorruptRecordError(
            f"its documents do not cover its {sequences:,} sequences. Copy the file again or, if "
            "your own program wrote it, call end_document() after each document.",
            name,
        )
    for first in range(0, len(boundaries) - 1, _CHECKED_AT_ONCE):
        marks = boundaries[first : first + _CHECKED_AT_ONCE + 1].astype(np.int64)
        if (wrong := (marks[1:] < marks[:-1]) | (marks[1:] > sequences)).any():
            problem = f"the end of document {first + int(wrong.argmax())} is out of order. {_COPY}"
            raise CorruptRecordError(problem, name)
        if (
            index.size > MAX_RECORD
            and (long := np.diff(index.offsets_at(marks)) > MAX_RECORD).any()
        ):
            raise CorruptRecordError(
                f"document {first + int(long.argmax())} has more than {MAX_RECORD:,} bytes, which "
                "is the limit. Write shorter documents.",
                name,
            )


def _documents_within(index: Index, size: int) -> int:
    """How many documents lie wholly in the first `size` bytes."""

    def end_of(document: int) -> int:
        return int(index.offsets_at(index.boundaries[[document + 1]])[0])

    return bisect_right(range(len(index.boundaries) - 1), size, key=end_of)
