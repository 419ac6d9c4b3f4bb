"""Side files: the schemas, label maps and notes that lie among a format's own files."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..access import read_head
from ..base import SAMPLE_BYTES
from ..jobs import run_all
from ..location import Location, StorageOptions, is_url
from .duplicates import without_codec_ending
from .names import name_of

StrayTest = Callable[[str, bytes], bool]

_MARKER = re.compile(
    r"_SUCCESS|_(started|committed)_.*|LICENSE|README(\.\w+)?|.*(\.crc|_\$folder\$)"
)
_SIDE_SUFFIX = re.compile(
    r""".*\.(
        txt | text | md | rst | log | pdf | html? | xml | docx? | xlsx?
        | csv | tsv | jsonl | ya?ml | toml | ini | cfg | conf | config | gin | properties
        | pbtxt | prototxt | textproto | txtpb | proto | pb | binpb | avsc | schema
        | names | labels | vocab | model | meta | metadata | stats | manifest | lock | dvc
        | md5 | md5sum | sha1 | sha256 | sha256sum | sha512 | pkl | pickle
        | py | ipynb | sh | png | jpe?g | gif | svg
    )(\.gz)?""",
    re.VERBOSE | re.IGNORECASE,
)
_NUMBERED_SHARD = re.compile(r"\d-of-\d|^(part|shard)[-_](\w-)?\d", re.IGNORECASE)
_WITH_ADDED_ENDING = re.compile(r"(.*?)(\.[a-z]\w*|:Zone\.Identifier)")
_NUMBER = re.compile(r"[0-9a-f]{8,}|\d+")
_LOOKS_PER_KIND = 3  # In a subfolder, which may hold a million pictures.


@dataclass(frozen=True)
class FileRules:
    """What a listing has to know of a format."""

    # A name that has one of these, even before a shard's number or a codec's ending, is data.
    endings: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()  # Files whose names end so are left out without a word.
    # Whether a file, by its name and its first bytes, is plainly something else.
    is_stray: StrayTest = lambda name, head: False
    partitioned: bool = False  # Whether a folder includes its subfolders named `key=value`.

    def is_companion(self, name: str) -> bool:
        return name.endswith(self.companions) or _MARKER.fullmatch(name) is not None

    def is_own_name(self, name: str) -> bool:
        name = name.lower()
        if without_codec_ending(name).endswith(self.endings):
            return True
        if has_side_suffix(name):
            return False
        within = (re.search(f"{re.escape(ending)}(?![a-z_])", name) for ending in self.endings)
        return _NUMBERED_SHARD.search(name) is not None or any(within)


def has_side_suffix(name: str) -> bool:
    return _SIDE_SUFFIX.fullmatch(name) is not None


def side_files(paths: list[str], options: StorageOptions, rules: FileRules) -> set[str]:
    """The paths that hold no records.

    Files that are named alike are judged together. So a shard that was overwritten is kept with its
    fellows, and any number of shards costs at most one look.
    """
    kinds = _named_alike(paths)
    if len(kinds) < 2:
        return set()
    is_shard = partial(_is_named_as_a_shard, listed=set(paths), rules=rules)
    suspects = [kind for kind in kinds if not any(map(is_shard, kind))]
    jobs = [partial(_are_strays, kind, options, rules) for kind in suspects]
    verdicts = zip(suspects, run_all(jobs, is_url(paths[0])), strict=True)
    found = {path for kind, are_strays in verdicts if are_strays for path in kind}
    # With nothing else to read, the reader's own error says best what they are.
    return found if len(found) < len(paths) else set()


def first_with_records(paths: list[str], options: StorageOptions, rules: FileRules) -> str | None:
    """One of the paths that may hold records, by a look at a few of each kind of name."""
    for kind in _named_alike(paths):
        for path in kind[:_LOOKS_PER_KIND]:
            place = Location.of(path, options)
            if head := read_head(place, SAMPLE_BYTES):
                if not rules.is_stray(place.name, head):
                    return path
            elif rules.is_own_name(name_of(path)):  # A download that has only begun.
                return path
    return None


def _named_alike(paths: list[str]) -> list[list[str]]:
    kinds = defaultdict(list)
    for path in paths:
        name = name_of(path)
        shape = _NUMBER.sub("0", name)
        kinds[os.path.splitext(shape)[1] or shape, has_side_suffix(name)].append(path)
    return list(kinds.values())


def _is_named_as_a_shard(path: str, listed: set[str], rules: FileRules) -> bool:
    """`train.records.count` is not, where it lies beside `train.records`."""
    longer = _WITH_ADDED_ENDING.fullmatch(path)
    return not (longer and longer[1] in listed) and rules.is_own_name(name_of(path))


def _are_strays(paths: list[str], options: StorageOptions, rules: FileRules) -> bool:
    found = False
    for path in paths:
        place = Location.of(path, options)
        head = read_head(place, SAMPLE_BYTES)
        if rules.is_stray(place.name, head):
            found = True
        elif head:  # An empty file could be either.
            return False
    return found
