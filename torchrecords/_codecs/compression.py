"""The compression types, and what a file's first bytes look like."""

import re
from dataclasses import dataclass

from .._errors import CorruptRecordError, printable


@dataclass(frozen=True)
class Codec:
    name: str
    window_bits: int  # As zlib takes them.
    trailer_bytes: int
    restarts: bool = True  # Whether decoding can start in mid-file, from a checkpoint.


DEFLATES = {"GZIP": Codec("GZIP", 31, 8), "ZLIB": Codec("ZLIB", 15, 4)}
CODECS = {**DEFLATES}
AUTO, PLAIN = "AUTO", ""

_SIGNATURES = {
    rb"version https://git-lfs": "a Git LFS pointer: run `git lfs pull` to get the real file",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page, as a failed download leaves: download it again",
    rb"\x28\xb5\x2f\xfd": "Zstandard, which is not supported: decompress it",
    rb"BZh[1-9]1AY": "bzip2, which is not supported: decompress it",
    rb"\xfd7zXZ": "xz, which is not supported: decompress it",
    rb"PK\x03\x04": "a ZIP archive: extract it",
    rb"(?s).{257}ustar": "a tar archive: extract it",
    rb"PAR1": "Parquet, which is not supported",
    rb"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f": "Riegeli or ArrayRecord, which are not supported",
    rb"\xff\x06\0\0sNaPpY": "Snappy, which is not supported: write it again as GZIP",
}


def parse_compression(value: str | None) -> str:
    """An unknown name is refused later, by `misnamed`, which can say what the file is."""
    name = PLAIN if value is None else str(value).upper()
    if name == "SNAPPY":
        raise ValueError("Snappy is not supported. Write the data again as GZIP, ZLIB or plain.")
    return name


def needs_plain_copy(compression: str) -> bool:
    """Whether each read out of order would decode the file again from its start."""
    return bool(compression) and not CODECS[compression].restarts


def no_plain_copy(path: str, compression: str) -> ValueError:
    return ValueError(
        f"{printable(path)}: {compression} data can only be decoded from its start, so a dataset "
        "reads it through a plain copy. Pass cache_dir=, a local folder with room for that."
    )


def magic_of(head: bytes) -> str:
    """The compression whose header `head` starts with. Plain data can do so by chance."""
    if head[:3] == b"\x1f\x8b\x08":
        return "GZIP"
    deflate = len(head) >= 2 and head[0] & 0x8F == 8 and not head[1] & 0x20
    return "ZLIB" if deflate and int.from_bytes(head[:2], "big") % 31 == 0 else PLAIN


def has_strong_magic(head: bytes) -> bool:
    """Whether it is one of the few headers that compressors write by default."""
    return bool(magic_of(head)) and head[0] in b"\x1f\x78"


def foreign_format(head: bytes) -> str | None:
    """What the file looks like, and what to do about it, if it is something that we cannot read."""
    return next((what for sign, what in _SIGNATURES.items() if re.match(sign, head)), None)


def misnamed(path: str, asked: str, found: str, size: int) -> Exception:
    looks = f"{found}-compressed" if found else "uncompressed" if size else "empty"
    advice = f"file looks {looks}. Leave it as 'auto', or pass {found or None!r}."
    if asked not in (PLAIN, *CODECS):
        unknown = f"compression {asked!r} is none of 'auto', 'GZIP', 'ZLIB' and None"
        return ValueError(f"{printable(path)}: {unknown}. The {advice}")
    return CorruptRecordError(
        f"compression is set to {asked or None!r}, but the {advice}", path, 0, 0
    )
