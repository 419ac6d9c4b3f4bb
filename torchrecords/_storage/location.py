"""Where a file is, and how to name it without giving credentials away."""

import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .. import _platform

Path = str | os.PathLike[str]
StorageOptions = Mapping[str, Any] | None

WEB = ("http", "https")

_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
# A password, or an HTTP token, before the host; and a query, which is where URLs are signed.
_SECRETS = re.compile(r"(?<=://)[^/]*:[^/]*@|(?:(?<=http://)|(?<=https://))[^/]*@|\?.*")
_PARTS = {
    query: re.compile(
        rf"((?:\w+::)*)([^/]*//(?:(?!::)[^/{mark}])*)((?:(?!::)[^\0{mark}])*)(.*)", re.DOTALL
    )
    for query, mark in ((True, "?"), (False, ""))
}


def is_url(path: str) -> bool:
    return "://" in path and _URL.match(path) is not None


class Url(NamedTuple):
    """The parts of `simplecache::https://host/path?query` or of `zip://path::s3://bucket/a.zip`."""

    before: str  # Links of a chain that have no path.
    root: str  # Up to the first slash after the protocol's.
    path: str
    after: str  # The query, and the links that lead to an archive.

    @property
    def protocol(self) -> str:
        return self.root.partition("://")[0]

    @property
    def is_web(self) -> bool:
        return self.protocol in WEB


def split_url(url: str, query: bool = True) -> Url:
    """Without `query`, a question mark is part of the path."""
    found = _PARTS[query].fullmatch(url)
    assert found
    return Url(*found.groups())


def fixed_part(pattern: str) -> str:
    """The folders before a glob's first wildcard, with their last slash."""
    literal = re.split(r"[*?[]", pattern)[0]
    return literal[: literal.rfind("/") + 1]


def secrets_in(url: str) -> list[str]:
    return _SECRETS.findall(url)


def public_name(path: str) -> str:
    return _SECRETS.sub("", path) if is_url(path) else path


def spelled(path: Path) -> str:
    """A path or URL as text, with `~` and `file://` resolved."""
    text = os.fsdecode(path)
    if text.startswith("file://"):
        text = text.removeprefix("file://")
        text = text[1:] if os.path.splitdrive(text[1:])[0].endswith(":") else text  # /C:/data
    return os.path.expanduser(text)


class Status(NamedTuple):
    size: int | None
    version: str = ""  # An ETag, or else whatever the store has that changes with the object.
    is_folder: bool = False


@dataclass(frozen=True, slots=True)
class Location:
    name: str  # As the caller wrote it, less credentials: the only form that may be shown.
    address: str = field(repr=False)  # An absolute path or the whole URL.
    options: StorageOptions = field(repr=False, default=None)
    listed_as: str = field(repr=False, default="")  # The fingerprint that a manifest gives it.
    # What its store said while the files were listed. It saves a request if it is opened at once.
    status: Status | None = field(repr=False, compare=False, default=None)

    @classmethod
    def of(cls, path: Path, options: StorageOptions = None, directory: str = "") -> "Location":
        """A relative path is fixed now, from `directory` or else the current one."""
        text = spelled(path)
        if is_url(text):
            return cls(public_name(text), text, options)
        return cls(text, _platform.absolute_path(text, directory), options)

    @property
    def remote(self) -> bool:
        return is_url(self.address)

    @property
    def basename(self) -> str:
        if not self.remote:
            return os.path.basename(self.name)
        url = split_url(self.name)
        return posixpath.basename(url.root + url.path)

    def extended(self, ending: str) -> "Location":
        """The same path with more at the end of its name."""
        if not self.remote:
            return Location(self.name + ending, self.address + ending, self.options)
        url = split_url(self.address)
        return Location.of(url.before + url.root + url.path + ending + url.after, self.options)

    def joined(self, *parts: str) -> "Location":
        """A path from this one, in which `..` steps up. A URL keeps its query and its chain."""
        before, path, after = "", self.address, ""
        paths = posixpath if self.remote else os.path
        if self.remote:
            url = split_url(self.address)
            protocol, slashes, start = url.root.partition("://")
            before, path, after = url.before + protocol + slashes, start + url.path, url.after
        for part in parts:
            path = paths.dirname(path) if part == ".." else paths.join(path, part)
        return Location.of(before + path + after, self.options)
