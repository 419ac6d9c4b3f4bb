"""From what the caller passes as `files` to a list of paths and URLs."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from .._errors import printable
from .jobs import run_all
from .location import Location, Path, StorageOptions, is_url, public_name, spelled
from .strays import StrayTest, side_files, unfinished
from .trees import LocalTree, RemoteTree

Files = Path | Iterable[Path]

TEXT_INDEX_SUFFIXES = (".idx", ".index", ".tfindex", ".tfidx")
_SIDECAR_SUFFIXES = (".crc", ".json", ".labels.txt", "_$folder$", *TEXT_INDEX_SUFFIXES)
_SIDECAR_NAMES = re.compile(r"_SUCCESS|_(started|committed)_.*|LICENSE|README(\.\w+)?")
_MOST_NAMED = 20
_SHARD_SPEC = re.compile(r"(.*)@(\d{1,6})(\.[^/]*)?")
_SHARD_NAME = re.compile(r"(.*)-(\d{5,6})-of-(\d{5,6})(\D[^/]*)?")


def shard_name(stem: str, number: int, count: int, suffix: str = "") -> str:
    return f"{stem}-{number:05d}-of-{count:05d}{suffix}"


def locate_files(
    files: Files, options: StorageOptions = None, is_stray: StrayTest | None = None
) -> list[Location]:
    stores = RemoteTree(options)
    found = (Location.of(path, options) for path in _list(files, stores, False, is_stray))
    return [replace(place, status=stores.described.get(place.address)) for place in found]


def list_whole_files(files: Files, options: StorageOptions) -> list[str]:
    """For files that are records themselves: none is a sidecar, and folders nest."""
    return _list(files, RemoteTree(options), True, None)


def _list(files: Files, stores: RemoteTree, whole: bool, is_stray: StrayTest | None) -> list[str]:
    patterns: Iterable[Any] = [files] if isinstance(files, str | bytes | os.PathLike) else files
    if isinstance(patterns, set | frozenset):
        patterns = sorted(map(spelled, patterns))  # A set's order differs from rank to rank.
    texts = list(map(spelled, patterns))
    jobs = [partial(_expand, text, stores, whole, is_stray) for text in texts]
    paths = [path for found in run_all(jobs, any(map(is_url, texts))) for path in found]
    if not paths:
        raise FileNotFoundError("files is empty. Pass a path, a glob, a directory or a list.")
    return paths


def _expand(pattern: str, stores: RemoteTree, whole: bool, is_stray: StrayTest | None) -> list[str]:
    if os.path.exists(pattern) and not os.path.isdir(pattern):
        return [pattern]
    tree = stores if is_url(pattern) else LocalTree()
    kind = tree.kind(pattern)
    if kind == "file":
        return [pattern]
    shown = printable(public_name(pattern))
    if kind is None and (spec := _SHARD_SPEC.fullmatch(pattern)):
        stem, count, suffix = spec[1], int(spec[2]), spec[3] or ""
        return [shard_name(stem, number, count, suffix) for number in range(count)]
    found, folders = tree.inside(pattern, whole) if kind else tree.matches(pattern)
    paths = sorted(path for path in found if whole or not _is_sidecar(os.path.basename(path)))
    nested = f"Its folders are not searched: use a glob such as '{shown.rstrip('/')}/**'."
    if not paths:
        remedy = nested if folders else "Check the path, and the directory it is relative to."
        raise FileNotFoundError(f"No data file matches '{shown}'. {remedy}")
    if kind and folders:
        warnings.warn(f"Only the files directly in '{shown}' are read. {nested}", stacklevel=2)
    paths = _without_strays(paths, pattern, stores.options, is_stray)
    _warn_of_gaps(paths)
    return paths


def _without_strays(
    paths: list[str], pattern: str, options: StorageOptions, is_stray: StrayTest | None
) -> list[str]:
    shown = printable(public_name(pattern))
    drafts = unfinished(paths, pattern)
    paths = [path for path in paths if path not in drafts]
    if not paths:
        raise FileNotFoundError(
            f"'{shown}' holds only unfinished output: {_some_of(drafts)}. Let its writer finish, "
            "or name the files outright."
        )
    others = side_files(paths, options, is_stray) if is_stray else set()
    reasons = {"unfinished output": drafts, "no record files": others}
    if notes := [f"as {why}, {_some_of(left)}" for why, left in reasons.items() if left]:
        warnings.warn(
            f"Left out of '{shown}': {'; '.join(notes)}. A file that is named outright is read.",
            stacklevel=2,
        )
    return [path for path in paths if path not in others]


def _some_of(paths: set[str]) -> str:
    names = [printable(public_name(path)) for path in sorted(paths)[:_MOST_NAMED]]
    more = f" and {len(paths) - len(names):,} more" if len(paths) > len(names) else ""
    return ", ".join(names) + more


def _is_sidecar(name: str) -> bool:
    return name.endswith(_SIDECAR_SUFFIXES) or _SIDECAR_NAMES.fullmatch(name) is not None


def _warn_of_gaps(paths: list[str]) -> None:
    sets: dict[tuple[str, str], dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for path in paths:
        if "-of-" in path and (shard := _SHARD_NAME.fullmatch(path)):
            sets[public_name(shard[1]), shard[4] or ""][int(shard[3])].add(int(shard[2]))
    for (stem, suffix), by_count in sets.items():
        if len(by_count) > 1:
            warnings.warn(
                f"{printable(stem)} has shards of several sets (of {sorted(by_count)}), and all "
                "are read. If one is left from an earlier write, remove it or name the other as "
                "name@N.",
                stacklevel=2,
            )
        for count, numbers in by_count.items():
            if len(numbers) < count:  # Not by number, as some writers count from 1.
                first = next(n for n in range(count) if n not in numbers)
                warnings.warn(
                    f"{count - len(numbers)} of {count} shards are missing, starting with "
                    f"{printable(shard_name(stem, first, count, suffix))}. The rest are read.",
                    stacklevel=2,
                )
