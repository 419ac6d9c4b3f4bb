"""Files on this machine, read by position or mapped, within the limit on open files."""

from .file import LocalFile, read_local, read_small
from .mapping import MappedFile, OverwrittenError, map_file, reading

__all__ = [
    "LocalFile",
    "MappedFile",
    "OverwrittenError",
    "map_file",
    "read_local",
    "read_small",
    "reading",
]
