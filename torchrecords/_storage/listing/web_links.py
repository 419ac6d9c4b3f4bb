"""Globs on a web server, which has no listing but the links on its folders' pages."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from html.parser import HTMLParser
from urllib.parse import unquote, urljoin, urlsplit

from ..location import split_url

_DEEPEST = 32  # A link from a folder to itself has no end.


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.found += [value.strip() for name, value in attrs if name == "href" and value]

    def handle_data(self, data: str) -> None:
        self.found += re.findall(r"https?://\S+", data)


def web_matches(pattern: str, read_page: Callable[[str], bytes]) -> dict[str, bool]:
    """The URLs that match, and whether each is a folder. `?` starts a query, which they keep."""
    url = split_url(pattern)
    pages: dict[str, dict[str, str]] = {}

    def entries(folder: str) -> dict[str, str]:
        if folder not in pages:
            try:
                page = read_page(url.root + folder + url.after)
            except FileNotFoundError:
                page = b""
            pages[folder] = _entries(url.root + folder, page.decode(errors="replace"))
        return pages[folder]

    found = {}

    def search(folder: str, parts: list[str]) -> None:
        part, *rest = parts
        if rest and not re.search(r"[*[]", part):
            return search(f"{folder}{part}/", rest)
        if part == "**" and rest:
            search(folder, rest)
        for name, query in entries(folder).items():
            is_folder = name.endswith("/")
            if not fnmatchcase(unquote(name.rstrip("/")), unquote(part)):
                continue
            if not rest:
                found[url.root + folder + name + (query or url.after)] = is_folder
            if is_folder and part == "**" and folder.count("/") < _DEEPEST:
                search(folder + name, parts)
            elif is_folder and rest:
                search(folder + name, rest)
        return None

    search("/", url.path.removeprefix("/").split("/"))
    return found


def _entries(folder: str, page: str) -> dict[str, str]:
    """The names directly in a folder, each with the query that its link needs.

    Other links sort the page, or lead up, away, or to a place on it.
    """
    links = _Links()
    links.feed(page)
    links.close()
    home = urlsplit(folder)
    by_name: dict[str, tuple[str, str]] = {}
    for link in links.found:
        try:
            target = urlsplit(urljoin(folder, link))
            is_here = (target.hostname, target.port) == (home.hostname, home.port)
        except ValueError:
            continue
        parent, _, name = target.path.removesuffix("/").rpartition("/")
        if not is_here or unquote(f"{parent}/") != unquote(home.path) or name[:1] in ("", "."):
            continue
        name += "/" if target.path.endswith("/") else ""
        if not target.query or unquote(name) not in by_name:
            by_name[unquote(name)] = name, target.query and f"?{target.query}"
    return dict(by_name.values())
