"""Files that hold no records of the format asked for: what they are, and the way to read them."""

import math
import os
import re
import struct
import zlib
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._codecs.compression import (
    AUTO,
    CODECS,
    PLAIN,
    accepts,
    block_codecs_fitting,
    has_strong_magic,
    magic_of,
    named_codec,
)
from .._codecs.cursor import first_bytes
from .._kernels.frames import stated_length
from .._storage import StoredFile, has_side_suffix
from .contents import HEAD_BYTES

NPY_MAGIC = b"\x93NUMPY"
RIEGELI_MAGIC = b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"
LFS_MAGIC = b"version https://git-lfs"

_WEB_PAGE = rb"(?i)\s*<(!doctype|html|\?xml)"
_SIGNATURES = {
    LFS_MAGIC: "a Git LFS pointer: run `git lfs pull` to get the real file",
    _WEB_PAGE: "a web page, as a failed download leaves: download it again",
    NPY_MAGIC: "a NumPy array: read it with FixedLengthRecordDataset",
    rb"PK\x03\x04": "a ZIP archive, as .npz and torch.save's files are: extract or load it",
    rb"(?s).{257}ustar": "a tar archive: read it with TarDataset",
    rb"PAR1": "Parquet: read it with ParquetDataset",
    rb"ARROW1|(?s:\xff{4}..\0\0\x10\0\0\0)": "Arrow: read it with pyarrow",
    rb"Obj\x01": "Avro: read it with fastavro",
    rb"SEQ[\x04-\x06]": "a Hadoop SequenceFile: read it with Spark or Hadoop",
    rb"\x89HDF\r\n": "HDF5: read it with h5py",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file: read it with scipy.io",
    rb'(?s)...\0{5}\{"[^"]+": ?\{': "a safetensors file: read it with safetensors",
    rb"SQLite format 3": "an SQLite database: read it with sqlite3",
    rb"\x0a\x23\xd7\xce": "MXNet's RecordIO: read it with MXNet or DALI",
    rb"\x80[\x04\x05]\x95": "a pickle: load it with pickle, if you trust it",
    rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0-\xef]|GIF8[79]a": "a picture: use WholeFileDataset",
    rb"\xff\x06\0\0sNaPpY": "Snappy's framing format, which is not supported: decompress it",
    rb"\x82SNAPPY\0": "snappy-java's stream format, which is not supported: decompress it",
    rb"\x89LZO\0": "LZO data, which is not supported: decompress it with `lzop -d`",
    rb"\x5d\0\0..\xff{8}": "the old .lzma format, which is not supported: decompress with `xz -d`",
    rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07": "a 7z or RAR archive: extract it",
    rb"\x04\x22\x4d\x18": "LZ4's frame format, which is not supported: decompress it with `lz4 -d`",
}
_SAVED_DATASET_FILES = ("dataset_spec.pb", "snapshot.metadata")
_SAVED_DATASET = (
    "part of a dataset that tf.data saved. Each record of its .snapshot files is one tensor of an "
    'element: read them with TFRecordDataset("FOLDER/**/*.snapshot", transform=parse_tensor)'
)
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_SIDE_FILE_STARTS = rb"%PDF|\x80[\x02\x03]"  # PDF, and older pickles.
_UTF16_TEXT = rb"(?s)(\xff\xfe|\xfe\xff)(?!..\0{4})"  # Unless these start a record's length.
# These codecs give nothing for the first bytes alone, so the name has to tell.
_PACKED_SIDE_FILE = re.compile(r".*\.(txt|csv|tsv|jsonl?|log|md|tar)\.(bz2|xz|zst)", re.IGNORECASE)


def foreign_format(name: str, head: bytes) -> str | None:
    """What the file looks like, and what to do about it, if it has a format of its own."""
    if os.path.basename(name) in _SAVED_DATASET_FILES:
        return _SAVED_DATASET
    if idx := idx_header(head):
        return f"an idx file, as MNIST's are: read it with {idx.way_to_read}"
    return next((what for sign, what in _SIGNATURES.items() if re.match(sign, head)), None)


def looks_like(name: str, head: bytes) -> str | None:
    """What plain bytes that do not start with a record may be."""
    if what := foreign_format(name, head):
        return what
    if has_strong_magic(head):
        return f"{magic_of(head)} data inside other compression: decompress it once"
    return "text: check the path or the glob" if _is_text(head) else None


def is_web_page(head: bytes) -> bool:
    return re.match(_WEB_PAGE, head) is not None


class IdxHeader(NamedTuple):
    dtype: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return 4 + 4 * len(self.shape)

    @property
    def file_size(self) -> int:
        return self.size + np.dtype(self.dtype).itemsize * math.prod(self.shape)

    @property
    def way_to_read(self) -> str:
        record = (self.dtype, self.shape[1:]) if self.shape[1:] else self.dtype
        return f"FixedLengthRecordDataset(files, dtype={record!r}, header_bytes={self.size})"


def idx_header(head: bytes) -> IdxHeader | None:
    if not re.match(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]", head) or len(head) < 4 + 4 * head[3]:
        return None
    shape = struct.unpack_from(f">{head[3]}I", head, 4)
    return IdxHeader(_IDX_TYPES[head[2]], shape) if all(shape) else None


def apparent_compression(file: StoredFile, asked: str) -> str:
    """The file's codec by its magic number or, if it has none, by `asked` or the file's name."""
    if has_strong_magic(file.head) or magic_of(file.head) == asked:
        return magic_of(file.head)
    said = named_codec(file.name) if asked == AUTO else asked
    for name in block_codecs_fitting(file.head) if said else ():
        if accepts(said, name) and first_bytes(file, CODECS[name], 1):
            return name
    return PLAIN


def inflated_head(head: bytes) -> bytes:
    """A file's first bytes from inside gzip, if they are that."""
    if magic_of(head) == "GZIP" and stated_length(head) is None:
        with suppress(zlib.error):
            return zlib.decompressobj(31).decompress(head, HEAD_BYTES) or head
    return head


def is_no_shard(name: str, head: bytes) -> bool:
    """For formats with a known start: whether a file is plainly something else, sound or not."""
    head = inflated_head(head)
    if stated_length(head) is not None or _stands_for_data(name, head):
        return False
    if has_strong_magic(head):
        return _PACKED_SIDE_FILE.fullmatch(name) is not None
    if looks_like(name, head):
        return True
    # The upper half of a record's length is zeros, even after one of its bytes is damaged.
    return bool(head) and has_side_suffix(name) and head[4:8].count(0) < 3


def is_side_file(name: str, head: bytes) -> bool:
    """For a format that any bytes fit: whether both name and content say that this is no data."""
    if not has_side_suffix(name) or _stands_for_data(name, head):
        return False
    return bool(foreign_format(name, head) or re.match(_SIDE_FILE_STARTS, head) or _is_text(head))


def _stands_for_data(name: str, head: bytes) -> bool:
    """Leaving such a file out would lose records, so its error has to be seen."""
    return (
        head.startswith((LFS_MAGIC, RIEGELI_MAGIC))
        or os.path.basename(name) in _SAVED_DATASET_FILES
        or (is_web_page(head) and not has_side_suffix(name))
    )


def _is_text(head: bytes) -> bool:
    if re.match(_UTF16_TEXT, head):
        return True
    return bool(head) and all(byte >= 32 or byte in b"\t\n\f\r\x1a\x1b" for byte in head[:512])
