"""Searching folders, here and in stores.

The trees skip what is hidden, and return the files and the folders that they find.
"""

import errno
import glob
import os
from fnmatch import fnmatch, fnmatchcase
from urllib.parse import unquote

from ..._platform import absolute_path, glob_paths
from ..location import Location, Status, StorageOptions, is_url, split_url
from ..remote import describe, fetch, store_of
from .names import name_of, plain_path
from .web_links import web_matches

Found = tuple[list[str], list[str]]


class LocalTree:
    def kind(self, path: str) -> str | None:
        path = absolute_path(path)
        return "directory" if os.path.isdir(path) else "file" if os.path.exists(path) else None

    def inside(self, folder: str, nested: bool) -> Found:
        return self.matches(os.path.join(glob.escape(folder), "**" if nested else "*"))

    def matches(self, pattern: str, any_ending: bool = False) -> Found:
        """With `any_ending`, a name may go on after the part that matches."""
        _require_searchable(pattern)
        star = "*" if any_ending and not pattern.endswith(("*", "/", os.sep)) else ""
        found: Found = [], []
        for path in glob_paths(pattern + star):
            found[os.path.isdir(absolute_path(path))].append(path)
        return found

    def name_matches(self, path: str, pattern: str) -> bool:
        return fnmatch(name_of(path), name_of(pattern) or "*")


def _require_searchable(pattern: str) -> None:
    """`glob` passes over a folder that it may not read."""
    folders = pattern if os.path.basename(pattern) == "**" else os.path.dirname(pattern)
    for folder in glob_paths(os.path.join(folders, "")):
        if not os.access(absolute_path(folder), os.R_OK | os.X_OK) and "lost+found" not in folder:
            problem = "Cannot search this folder. Get access to it, or use a glob that avoids it"
            raise PermissionError(errno.EACCES, problem, folder)


class RemoteTree:
    def __init__(self, options: StorageOptions) -> None:
        self.options = options
        self.described: dict[str, Status] = {}  # By URL, what the store has said of a file.

    def kind(self, url: str) -> str | None:
        path = plain_path(url)
        if path.endswith("/"):  # HTTP has no other sign of a directory.
            return "directory"
        if split_url(url).is_web and "*" in path:  # Many servers answer for any path.
            return None
        try:
            status = self.described[url] = describe(Location.of(url, self.options))
        except FileNotFoundError:
            return None
        return "directory" if status.is_folder else "file"

    def inside(self, folder: str, nested: bool) -> Found:
        slash = "" if plain_path(folder).endswith("/") else "/"
        return self.matches(_extended(folder, slash + ("**" if nested else "*")))

    def matches(self, pattern: str, any_ending: bool = False) -> Found:
        """With `any_ending`, a name may go on after the part that matches."""
        if not any(sign in plain_path(pattern) for sign in "*?["):
            return [], []  # `kind` has looked, and one may lack the right to list.
        if any_ending and not plain_path(pattern).endswith("*"):
            pattern = _extended(pattern, "*")
        found: Found = [], []
        for name, is_folder in self._search(pattern).items():
            found[is_folder].append(name)
        return found

    def name_matches(self, url: str, pattern: str) -> bool:
        if split_url(pattern).is_web:
            return fnmatchcase(unquote(name_of(url)), unquote(name_of(pattern)))
        return fnmatchcase(name_of(url), name_of(pattern))

    def _search(self, pattern: str) -> dict[str, bool]:
        url = split_url(pattern)
        if not url.is_web:
            store = store_of(Location.of(pattern, self.options))
            try:
                listed = store.matches()
            except FileNotFoundError:
                return {}
            if store.lists_versions:  # An empty object may be a copy that is still being made.
                self.described |= {name: s for name, s in listed.items() if s.size and s.version}
            return {name: status.is_folder for name, status in listed.items()}
        options = (self.options or {}).get(url.protocol) if url.before else self.options
        found = web_matches(
            pattern.removeprefix(url.before), lambda page: fetch(Location.of(page, options))
        )
        return {url.before + name: is_folder for name, is_folder in found.items()}


def _extended(url: str, ending: str) -> str:
    path = plain_path(url)
    return url.replace(path, path + ending, 1)


Tree = LocalTree | RemoteTree


def _tree_of(path: str, options: StorageOptions) -> Tree:
    return RemoteTree(options) if is_url(path) else LocalTree()


def list_matches(pattern: str, options: StorageOptions) -> list[str]:
    """The files that a glob matches, unchecked and in no order."""
    return _tree_of(pattern, options).matches(pattern)[0]


def is_folder(location: Location) -> bool:
    return _tree_of(location.address, location.options).kind(location.address) == "directory"
