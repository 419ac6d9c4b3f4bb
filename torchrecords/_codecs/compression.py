"""The compression types, and how a file's first bytes tell them apart."""

import os
import re
from dataclasses import dataclass

from .._errors import CorruptRecordError, printable
from . import streams


@dataclass(frozen=True)
class Deflate:
    """Decoding can start in mid-file, from a checkpoint."""

    name: str
    window_bits: int  # As zlib takes them.
    trailer_bytes: int


@dataclass(frozen=True)
class Sequential:
    """Decoding starts at the start of the file."""

    name: str
    decode: streams.Decode
    magic: bytes | None = None  # A regular expression.


Codec = Deflate | Sequential

DEFLATES = {"GZIP": Deflate("GZIP", 31, 8), "ZLIB": Deflate("ZLIB", 15, 4)}
_SEQUENTIAL = (
    Sequential("SNAPPY", streams.tensorflow_snappy),
    Sequential("HADOOP_SNAPPY", streams.hadoop_snappy),
    Sequential("HADOOP_LZ4", streams.hadoop_lz4),
    # pzstd starts with a frame to be skipped.
    Sequential("ZSTD", streams.zstandard, rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    Sequential("BZIP2", streams.bzip2, rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    Sequential("XZ", streams.xz, rb"\xfd7zXZ\0"),
)
CODECS: dict[str, Codec] = {**DEFLATES, **{codec.name: codec for codec in _SEQUENTIAL}}
AUTO, PLAIN = "AUTO", ""
MAGIC_BYTES = 10

_ENDINGS = {
    **dict.fromkeys((".gz", ".gzip", ".tgz"), "GZIP"),
    **dict.fromkeys((".zz", ".zlib", ".deflate"), "ZLIB"),
    **dict.fromkeys((".zst", ".zstd"), "ZSTD"),
    ".bz2": "BZIP2",
    ".xz": "XZ",
    ".snappy": "SNAPPY",
    ".lz4": "HADOOP_LZ4",
}
_OTHER_NAMES = {
    "BZ2": "BZIP2",
    "DEFLATE": "ZLIB",
    "LZ4": "HADOOP_LZ4",
    "LZMA": "XZ",
    "ZSTANDARD": "ZSTD",
}


def parse_compression(value: str | None) -> str:
    """An unknown name is refused later, by `misnamed`, which can say what the file is."""
    name = PLAIN if value is None else str(value).upper()
    return _OTHER_NAMES.get(name, name)


def codec_of_name(path: str) -> str:
    """The compression that a file's name claims, whatever its bytes are."""
    return _ENDINGS.get(os.path.splitext(path)[1].lower(), PLAIN)


def named_codec(path: str) -> str:
    """What a file's name says of the codecs that have no magic number."""
    return {".snappy": "SNAPPY", ".lz4": "HADOOP_LZ4"}.get(os.path.splitext(path)[1].lower(), PLAIN)


def accepts(asked: str, found: str) -> bool:
    """TensorFlow and Hadoop both call their own way of cutting blocks Snappy."""
    return asked in (AUTO, found) or (asked, found) == ("SNAPPY", "HADOOP_SNAPPY")


def needs_plain_copy(compression: str) -> bool:
    """Whether each read out of order would decode the file again from its start."""
    return isinstance(CODECS.get(compression), Sequential)


def writes_no_header(compression: str) -> bool:
    """With such a codec, no records make an empty file."""
    codec = CODECS.get(compression)
    return isinstance(codec, Sequential) and codec.magic is None


def no_plain_copy(path: str, compression: str) -> ValueError:
    return ValueError(
        f"{printable(path)}: {compression} data can only be decoded from its start, so a dataset "
        "reads it through a plain copy. Pass cache_dir=, a local folder with room for that."
    )


def magic_of(head: bytes) -> str:
    """The compression whose header `head` starts with. Plain data can do so by chance."""
    if head[:3] == b"\x1f\x8b\x08":
        return "GZIP"
    for codec in _SEQUENTIAL:
        if codec.magic and re.match(codec.magic, head):
            return codec.name
    deflate = len(head) >= 2 and head[0] & 0x8F == 8 and not head[1] & 0x20
    return "ZLIB" if deflate and int.from_bytes(head[:2], "big") % 31 == 0 else PLAIN


def has_strong_magic(head: bytes) -> bool:
    """Of ZLIB's many headers, only the few that compressors write by default count."""
    magic = magic_of(head)
    return head[0] == 0x78 if magic == "ZLIB" else bool(magic)


def block_codecs_fitting(head: bytes) -> list[str]:
    """The codecs without a magic number that `head` may be the start of. Only decoding can tell.

    They start with big-endian sizes under 16 MiB, and a block starts with a literal.
    """
    size, snappy = rb"(?!\0{4})\0...", rb"(?!\0)[\x80-\xff]{0,4}[\0-\x7f]"
    starts = {
        "SNAPPY": size + snappy,
        "HADOOP_SNAPPY": size + size + snappy,
        "HADOOP_LZ4": size + size + rb"[\x10-\xff]",
    }
    return [name for name, start in starts.items() if re.match(start, head, re.DOTALL)]


def misnamed(path: str, asked: str, found: str, size: int) -> Exception:
    looks = f"{found}-compressed" if found else "uncompressed" if size else "empty"
    advice = f"file looks {looks}. Leave it as 'auto', or pass {found or None!r}."
    if asked not in (PLAIN, *CODECS):
        known = ", ".join(map(repr, ["auto", *CODECS]))
        unknown = f"compression {asked!r} is none of {known} and None"
        return ValueError(f"{printable(path)}: {unknown}. The {advice}")
    return CorruptRecordError(
        f"compression is set to {asked or None!r}, but the {advice}", path, 0, 0
    )
