"""Sets of shards that are named like `train-00003-of-00128`."""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

from .duplicates import without_codec_ending
from .names import plain_path, some_of

_NAMED_SET = re.compile(r"(.*)@(\d{1,6})(\.[^/]*)?")
_SHARD = re.compile(r"(.*\D|)(\d{1,6})-of-(\d{1,6})(\D.*|)", re.DOTALL)
_HASH = re.compile(r"^-[0-9a-f]{8,}")  # The Hugging Face Hub gives each shard its own.


def shard_name(stem: str, number: int, count: int, suffix: str = "") -> str:
    return f"{stem}-{number:05d}-of-{count:05d}{suffix}"


def named_set(pattern: str) -> list[str] | None:
    """The shards that `stem@N` or `stem@N.suffix` stands for."""
    if not (found := _NAMED_SET.fullmatch(pattern)):
        return None
    stem, count, suffix = found[1], int(found[2]), found[3] or ""
    return [shard_name(stem, number, count, suffix) for number in range(count)]


class _Shard(NamedTuple):
    folder: str
    stem: str
    digits: str
    count_digits: str
    suffix: str

    @property
    def number(self) -> int:
        return int(self.digits)

    @property
    def total(self) -> int:
        return int(self.count_digits)

    def path_of(self, number: int) -> str:
        """The path of another shard of the same set."""
        digits = str(number).zfill(len(self.digits) if self.digits.startswith("0") else 0)
        return f"{self.folder}{self.stem}{digits}-of-{self.count_digits}{self.suffix}"


def refuse_broken_sets(paths: list[str], would_match: Callable[[str], bool]) -> None:
    """Refuse two sets of one name, and a set that lacks a shard which would have been found."""
    by_name: dict[tuple[str, str], dict[str, list[_Shard]]] = defaultdict(lambda: defaultdict(list))
    for path in (path for path in paths if "-of-" in path):
        folder, slash, name = plain_path(path).rpartition("/")
        found = _SHARD.fullmatch(name)
        if found and (shard := _Shard(folder + slash, *found.groups())).number <= shard.total:
            ending = without_codec_ending(_HASH.sub("", shard.suffix))
            by_name[shard.stem, ending][shard.folder].append(shard)
    for by_folder in by_name.values():
        if not _is_one_whole_set(list(chain(*by_folder.values()))):  # It may span several disks.
            for shards in by_folder.values():
                _refuse_two_sets(shards)
                _refuse_gaps(shards, would_match)


def is_whole_set(paths: list[str]) -> bool:
    """Whether the shards among these files of one folder are all there, and there are some."""
    names = filter(None, (_SHARD.fullmatch(plain_path(p).rpartition("/")[2]) for p in paths))
    sets = defaultdict(list)
    for name in names:
        sets[name[1]].append(_Shard("", *name.groups()))
    return bool(sets) and all(map(_is_one_whole_set, sets.values()))


def _is_one_whole_set(shards: list[_Shard]) -> bool:
    numbers = sorted(shard.number for shard in shards)
    is_unbroken = numbers == list(range(numbers[0], numbers[0] + len(shards)))
    return is_unbroken and all(shard.total == len(shards) for shard in shards)


def _refuse_two_sets(shards: list[_Shard]) -> None:
    seen: dict[int, _Shard] = {}
    for shard in shards:
        rival = shards[0] if shard.total != shards[0].total else seen.get(shard.number)
        if rival:
            pair = [member.path_of(member.number) for member in (rival, shard)]
            raise ValueError(
                f"{some_of(pair)} are of two sets of shards with one name, so records would be "
                "read twice. Remove the older set, or choose one with a narrower glob or name@N."
            )
        seen[shard.number] = shard


def _refuse_gaps(shards: list[_Shard], would_match: Callable[[str], bool]) -> None:
    total, numbers = shards[0].total, {shard.number for shard in shards}
    path_of = shards[0].path_of
    missing = [n for n in range(1, total) if n not in numbers and would_match(path_of(n))]
    # Writers count from 0 or from 1, so a whole set has one of these two.
    if not numbers & {0, total} and would_match(path_of(0)) and would_match(path_of(total)):
        missing.insert(0, 0)
    if missing:
        raise FileNotFoundError(
            f"{len(missing)} of {total} shards are missing, starting with "
            f"{some_of([path_of(missing[0])])}. Restore them. To read only those that are there, "
            "pass them as a list."
        )
