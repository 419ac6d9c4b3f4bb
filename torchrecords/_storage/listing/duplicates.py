"""A backup, a second download or a compressed copy that lies beside its namesake."""

import os
import re
from collections.abc import Iterator

from ..._platform import real_path
from ..access import open_file
from ..location import Location, StorageOptions, is_url
from .names import plain_path, some_of

_CODEC_ENDING = re.compile(r"\.(gz|gzip|zz|zlib|deflate|zst|zstd|bz2|xz|snappy|lz4)$", re.I)
_BACKUP_ENDING = re.compile(r"(\.(bak|bk|backup|old|orig|copy|save|prev)[-_.\d]*|\.~\d+~|~)$", re.I)
# How browsers, file managers and people mark a copy within its name.
_COPY_MARK = re.compile(
    r"^copy of | ?\((\d+|(another )?copy)\)|( - |[-_. ])(copy|backup|bak)( ?\d+)?(?=$|[. ])", re.I
)


def without_codec_ending(name: str) -> str:
    return _CODEC_ENDING.sub("", name.replace(".tgz", ".tar.gz"))


def refuse_duplicates(paths: list[str], options: StorageOptions, are_whole_files: bool) -> None:
    """Where the names leave it open, as with `train` and `train.1`, the contents decide."""
    by_name: dict[str, str] = {}
    for path in paths:
        name = without_codec_ending(_BACKUP_ENDING.sub("", without_codec_ending(plain_path(path))))
        if (namesake := by_name.setdefault(name, path)) != path:
            raise _read_twice(namesake, path)
    for name, path in by_name.items():
        folder, slash, base = name.rpartition("/")
        unmarked = folder + slash + _COPY_MARK.sub("", base)
        original = by_name.get(unmarked, path)
        # Pictures that are named `cat (1).jpg` are usually different ones.
        if original != path and (not are_whole_files or _are_equal(original, path, options)):
            raise _read_twice(original, path)
        shorter = by_name.get(os.path.splitext(name)[0], path)
        if shorter != path and _are_equal(shorter, path, options):
            raise _read_twice(shorter, path)
    if not are_whole_files and not is_url(paths[0]):
        for link, target in _links_within(paths):
            raise _read_twice(target, link)


def _are_equal(one: str, other: str, options: StorageOptions) -> bool:
    first, second = (open_file(Location.of(path, options)) for path in (one, other))
    return first.size > 0 and first.fingerprint == second.fingerprint


def _links_within(paths: list[str]) -> Iterator[tuple[str, str]]:
    """Files that are reached twice, through a link to one of them or to its folder."""
    folders = {folder: real_path(folder) for folder in set(map(os.path.dirname, paths))}
    seen: dict[str, str] = {}
    for path in paths:
        folder, name = os.path.split(path)
        if (first := seen.setdefault(os.path.join(folders[folder], name), path)) != path:
            yield path, first
    for link in filter(os.path.islink, paths):
        if target := seen.get(real_path(link)):
            yield link, target


def _read_twice(original: str, copy: str) -> ValueError:
    return ValueError(
        f"{some_of([copy])} looks like a copy of {some_of([original])}, so their records would be "
        "read twice. Move one away or use a narrower glob. To read both, pass the files as a list."
    )
