"""Searching folders, here and in stores.

The trees skip what is hidden, and return the files found and whether any folder was left out.
"""

import glob
import os
import re
from typing import Any

from .location import Location, StorageOptions
from .remote import describe, request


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
        self._options = options

    def kind(self, url: str) -> str | None:
        if url.endswith("/"):  # HTTP has no other sign of a directory.
            return "directory"
        try:
            return str(describe(Location.of(url, self._options))["type"])
        except FileNotFoundError:
            return None

    def inside(self, folder: str, nested: bool) -> tuple[list[str], bool]:
        return self.matches(f"{folder.rstrip('/')}/{'**' if nested else '*'}", nested)

    def matches(self, pattern: str, nested: bool = False) -> tuple[list[str], bool]:
        def search(filesystem: Any, path: str) -> dict[str, str]:
            fixed = re.split(r"[*?[]", path)[0].rpartition("/")[0]
            return {
                filesystem.unstrip_protocol(name): info["type"]
                for name, info in filesystem.glob(path, detail=True).items()
                if "/." not in name.removeprefix(fixed)
            }

        try:
            found = request(Location.of(pattern, self._options), search)
        except FileNotFoundError:
            return [], False
        files = [url for url, kind in found.items() if kind != "directory"]
        return files, not nested and len(files) < len(found)
