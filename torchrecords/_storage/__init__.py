"""Bytes by range, from a disk or a store. The layers above use only what is named here."""

from .access import (
    Known,
    gather,
    open_file,
    read_head,
    read_whole,
    ready_to_read,
    unlike_its_manifest,
)
from .base import Job, Ranges, Storage, StoredFile, changed
from .derived import publishing
from .jobs import in_background, run_all, run_on_threads
from .listing.files import Files, list_whole_files, locate_files
from .listing.shard_sets import shard_name
from .listing.strays import FileRules, has_side_suffix
from .listing.trees import is_folder, list_matches
from .local import LocalFile
from .location import (
    Location,
    Path,
    Status,
    StorageOptions,
    is_url,
    public_name,
    spelled,
    split_url,
)
from .mapping import MappedFile, OverwrittenError, map_file, reading
from .once import made_once
from .permissions import restrict
from .remote import describe, download, upload
from .settings import StorageSettings
from .staging import require_writable_kind

__all__ = [
    "FileRules",
    "Files",
    "Job",
    "Known",
    "LocalFile",
    "Location",
    "MappedFile",
    "OverwrittenError",
    "Path",
    "Ranges",
    "Status",
    "Storage",
    "StorageOptions",
    "StorageSettings",
    "StoredFile",
    "changed",
    "describe",
    "download",
    "gather",
    "has_side_suffix",
    "in_background",
    "is_folder",
    "is_url",
    "list_matches",
    "list_whole_files",
    "locate_files",
    "made_once",
    "map_file",
    "open_file",
    "public_name",
    "publishing",
    "read_head",
    "read_whole",
    "reading",
    "ready_to_read",
    "require_writable_kind",
    "restrict",
    "run_all",
    "run_on_threads",
    "shard_name",
    "spelled",
    "split_url",
    "unlike_its_manifest",
    "upload",
]
