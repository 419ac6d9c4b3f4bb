"""Tables with a log, whose folders also keep the files of deleted and replaced rows."""

import glob
import posixpath
from typing import NamedTuple
from urllib.parse import unquote

from ..._errors import printable
from ..location import fixed_part, is_url, public_name
from .names import plain_path
from .trees import Tree


class _Kind(NamedTuple):
    name: str
    log: str  # A glob, from the table's folder.
    data_folder: str = ""


_KINDS = (
    _Kind("a Delta Lake", "_delta_log/*.json"),
    _Kind("an Iceberg", "metadata/*.metadata.json", "data"),
    _Kind("a Hudi", ".hoodie/*.properties"),
)


def refuse_logged_table(tree: Tree, pattern: str, is_folder: bool) -> None:
    """The pattern is a folder or a glob, at the top of a table or among its partitions."""
    path = plain_path(pattern)
    folder = (path if is_folder else fixed_part(path)).rstrip("/")
    while "=" in unquote(posixpath.basename(folder)):
        folder = posixpath.dirname(folder)
    for kind in _KINDS:
        is_within = kind.data_folder and posixpath.basename(folder) == kind.data_folder
        top = posixpath.dirname(folder) if is_within else folder
        if is_url(pattern):
            log = pattern.replace(path, f"{top}/{kind.log}", 1)
        else:
            log = posixpath.join(glob.escape(top), kind.log)
        if _has_match(tree, log):
            raise ValueError(
                f"'{printable(public_name(pattern))}' is in {kind.name} table, whose folder also "
                "keeps deleted and replaced rows. Compact the table, and pass the list of current "
                "files that its own library gives."
            )


def _has_match(tree: Tree, pattern: str) -> bool:
    try:
        return bool(tree.matches(pattern)[0])
    except (FileNotFoundError, PermissionError):  # One may have rights to the data's prefix alone.
        return False
