"""Where a file is, and how to name it without giving credentials away."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Path = str | os.PathLike[str]
StorageOptions = Mapping[str, Any] | None

_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
# A password, or an HTTP token, before the host; and a query, which is where URLs are signed.
_SECRETS = re.compile(r"(?<=://)[^/]*:[^/]*@|(?:(?<=http://)|(?<=https://))[^/]*@|\?.*")


def is_url(path: str) -> bool:
    return "://" in path and _URL.match(path) is not None


def secrets_in(url: str) -> list[str]:
    return _SECRETS.findall(url)


def public_name(path: str) -> str:
    return _SECRETS.sub("", path) if is_url(path) else path


def spelled(path: Path) -> str:
    """A path or URL as text, with `~` and `file://` resolved."""
    return os.path.expanduser(os.fsdecode(path).removeprefix("file://"))


@dataclass(frozen=True, slots=True)
class Location:
    name: str  # As the caller wrote it, less credentials: the only form that may be shown.
    address: str = field(repr=False)  # An absolute path or the whole URL.
    options: StorageOptions = field(repr=False, default=None)

    @classmethod
    def of(cls, path: Path, options: StorageOptions = None, directory: str = "") -> "Location":
        """A relative path is fixed now, from `directory` or else the current one."""
        text = spelled(path)
        if is_url(text):
            return cls(public_name(text), text, options)
        return cls(text, os.path.join(directory or os.getcwd(), text), options)

    @property
    def remote(self) -> bool:
        return is_url(self.address)

    @property
    def basename(self) -> str:
        return os.path.basename(self.name)

    def joined(self, *parts: str) -> "Location":
        """A path from this one, in which `..` steps up. A URL keeps its query."""
        path, mark, query = self.address.partition("?") if self.remote else (self.address, "", "")
        for part in parts:
            path = os.path.dirname(path) if part == ".." else os.path.join(path, part)
        return Location.of(path + mark + query, self.options)
