"""Which files a path, a glob, a folder or a set of shards stands for.

A file that is named outright is always taken. What a glob or a folder turns up is checked, and
refused where reading it would lose or repeat records.
"""

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import unquote

from ..._errors import printable
from ..jobs import run_all
from ..location import Location, Path, StorageOptions, is_url, public_name, spelled
from ..settings import StorageSettings
from .braces import expand_braces
from .duplicates import refuse_duplicates
from .names import in_order, name_of, some_of
from .shard_sets import named_set, refuse_broken_sets
from .strays import FileRules, first_with_records, side_files
from .tables import refuse_logged_table
from .trees import LocalTree, RemoteTree, Tree
from .unfinished import finished_name, refuse_lost_output, unfinished

Files = Path | Iterable[Path]


def locate_files(files: Files, settings: StorageSettings, rules: FileRules) -> list[Location]:
    """The files of records that `files` names, in order."""
    stores = RemoteTree(settings.client_options)
    found = map(settings.locate, _list(files, stores, rules))
    return [replace(place, status=stores.described.get(place.address)) for place in found]


def list_whole_files(files: Files, options: StorageOptions) -> list[str]:
    """Files that are one record each. None of them is a side file, and folders nest."""
    return _list(files, RemoteTree(options), None)


def _list(files: Files, stores: RemoteTree, rules: FileRules | None) -> list[str]:
    given: Iterable[Any] = [files] if isinstance(files, str | bytes | os.PathLike) else files
    if isinstance(given, set | frozenset):
        given = sorted(map(spelled, given))  # A set's order differs from rank to rank.
    patterns = [pattern for path in given for pattern in expand_braces(spelled(path))]
    jobs = [partial(_expand, pattern, stores, rules) for pattern in patterns]
    paths = [path for found in run_all(jobs, any(map(is_url, patterns))) for path in found]
    if not paths:
        raise FileNotFoundError("files is empty. Pass a path, a glob, a directory or a list.")
    return paths


def _expand(pattern: str, stores: RemoteTree, rules: FileRules | None) -> list[str]:
    tree: Tree = stores if is_url(pattern) else LocalTree()
    shards = named_set(pattern)
    try:
        kind = tree.kind(pattern)
    except PermissionError:  # Without the right to list, S3 says this of any missing key.
        if shards is None:
            raise
        kind = None
    if kind == "file":
        return [pattern]
    if kind is None and shards is not None:
        return shards
    search = _Search(tree, pattern, kind == "directory", stores.options, rules)
    return search.checked_files()


class _Search:
    """One glob or folder. Without `rules`, it is searched for whole files."""

    def __init__(
        self,
        tree: Tree,
        pattern: str,
        is_folder: bool,
        options: StorageOptions,
        rules: FileRules | None,
    ) -> None:
        self._tree, self._pattern, self._is_folder = tree, pattern, is_folder
        self._options, self._rules = options, rules
        self._shown = printable(public_name(pattern))

    def checked_files(self) -> list[str]:
        if self._rules and self._rules.partitioned:
            refuse_logged_table(self._tree, self._pattern, self._is_folder)
        found, folders = self._find()
        paths = in_order(self._without_companions(found))
        drafts = unfinished(paths, self._pattern)
        paths = [path for path in paths if path not in drafts]
        if not paths:
            raise self._nothing_found(drafts, folders)
        others = side_files(paths, self._options, self._rules) if self._rules else set()
        paths = [path for path in paths if path not in others]
        refuse_lost_output(drafts, set(found) - drafts, self._may_hold_records)
        refuse_duplicates(paths, self._options, are_whole_files=self._rules is None)
        # Among whole files, `page-2-of-9.png` is no shard.
        shards = paths if self._rules else [path for path in paths if "-of-00" in path]
        refuse_broken_sets(shards, self._would_match)
        if self._is_folder and self._rules:
            self._refuse_unread_folders(folders, found, self._rules)
        self._report({"unfinished output": drafts, "no record files": others})
        return paths

    def _find(self) -> tuple[list[str], list[str]]:
        """Files and folders. A partial file counts if the pattern would match it once finished."""
        if self._is_folder:
            return self._inside(self._pattern)
        files, folders = self._tree.matches(self._pattern, any_ending=True)
        return (
            [f for f in files if self._would_match(f) or self._would_match(finished_name(f))],
            list(filter(self._would_match, folders)),
        )

    def _inside(self, folder: str) -> tuple[list[str], list[str]]:
        files, folders = self._tree.inside(folder, nested=self._rules is None)
        if not (self._rules and self._rules.partitioned):
            return files, folders
        partitions = [path for path in folders if "=" in unquote(name_of(path.rstrip("/")))]
        folders = list(set(folders) - set(partitions))
        for inner in run_all([partial(self._inside, path) for path in partitions], is_url(folder)):
            files, folders = files + inner[0], folders + inner[1]
        return files, folders

    def _would_match(self, path: str) -> bool:
        """Whether a file of that name would be found, in a folder that was searched."""
        return self._is_folder or self._tree.name_matches(path, self._pattern)

    def _without_companions(self, paths: list[str]) -> list[str]:
        rules = self._rules
        return [path for path in paths if not (rules and rules.is_companion(name_of(path)))]

    def _may_hold_records(self, draft: str) -> bool:
        if self._rules is None:
            return True
        if self._rules.is_companion(name_of(finished_name(draft))):
            return False
        return first_with_records([draft], self._options, self._rules) is not None

    def _refuse_unread_folders(
        self, folders: list[str], beside: list[str], rules: FileRules
    ) -> None:
        for folder in in_order(folders):
            paths = in_order(self._without_companions(self._tree.inside(folder, nested=True)[0]))
            drafts = unfinished(paths, self._pattern)
            finished = [path for path in paths if path not in drafts]
            if unread := first_with_records(finished, self._options, rules):
                top = self._shown.rstrip("/")
                raise ValueError(
                    f"'{self._shown}' has records in a subfolder too, such as {some_of([unread])}. "
                    f"Pass '{top}/**' to read them all, or '{top}/*' for those directly in it."
                )
            refuse_lost_output(drafts, set(beside), self._may_hold_records)

    def _nothing_found(self, drafts: set[str], folders: list[str]) -> FileNotFoundError:
        if drafts:
            return FileNotFoundError(
                f"'{self._shown}' holds only unfinished output: {some_of(drafts)}. Let its writer "
                "finish, or name the files outright."
            )
        remedy = "Check the path, and the directory it is relative to."
        if folders:
            top = self._shown.rstrip("/")
            remedy = f"Its folders are not searched: use a glob such as '{top}/**'."
        return FileNotFoundError(f"No data file matches '{self._shown}'. {remedy}")

    def _report(self, left_out: dict[str, set[str]]) -> None:
        if notes := [f"as {why}, {some_of(paths)}" for why, paths in left_out.items() if paths]:
            warnings.warn(
                f"Left out of '{self._shown}': {'; '.join(notes)}. A file that is named outright "
                "is read.",
                stacklevel=2,
            )
