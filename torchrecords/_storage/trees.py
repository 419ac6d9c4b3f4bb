"""Searching folders, here and in stores.

The trees skip what is hidden, and return the files found and whether any folder was left out.
"""

import glob
import os

from .location import Location, Status, StorageOptions, split_url
from .pages import web_matches
from .remote import describe, fetch, request


class LocalTree:
    def kind(self, path: str) -> str | None:
        return "directory" if os.path.isdir(path) else None

    def inside(self, folder: str, nested: bool) -> tuple[list[str], bool]:
        return self.matches(os.path.join(glob.escape(folder), "**" if nested else "*"), nested)

    def matches(self, pattern: str, nested: bool = False) -> tuple[list[str], bool]:
        found = glob.glob(pattern, recursive=True)
        files = [path for path in found if not os.path.isdir(path)]
        return files, not nested and len(files) < len(found)


class RemoteTree:
    def __init__(self, options: StorageOptions) -> None:
        self.options = options
        self.described: dict[str, Status] = {}  # By URL, what `kind` was told.

    def kind(self, url: str) -> str | None:
        parts = split_url(url)
        if (parts.root + parts.path).endswith("/"):  # HTTP has no other sign of a directory.
            return "directory"
        if parts.is_web and "*" in parts.path:  # Many servers answer for any path, or refuse it.
            return None
        try:
            status = self.described[url] = describe(Location.of(url, self.options))
        except FileNotFoundError:
            return None
        return "directory" if status.is_folder else "file"

    def inside(self, folder: str, nested: bool) -> tuple[list[str], bool]:
        url = split_url(folder)
        path = url.root + url.path
        slash = "" if path.endswith("/") else "/"
        return self.matches(
            f"{url.before}{path}{slash}{'**' if nested else '*'}{url.after}", nested
        )

    def matches(self, pattern: str, nested: bool = False) -> tuple[list[str], bool]:
        location, url = Location.of(pattern, self.options), split_url(pattern)
        if url.is_web:
            options = (self.options or {}).get(url.protocol) if url.before else self.options
            found = web_matches(
                pattern.removeprefix(url.before), lambda page: fetch(Location.of(page, options))
            )
            found = {url.before + name: is_folder for name, is_folder in found.items()}
        else:
            try:
                found = request(location, lambda store: store.matches())
            except FileNotFoundError:
                return [], False
        files = [name for name, is_folder in found.items() if not is_folder]
        return files, not nested and len(files) < len(found)
