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
from .base import SAMPLE_BYTES, Job, Ranges, Storage, StoredFile
from .drafts import new_draft
from .errors import changed, naming
from .jobs import in_background, run_all, run_on_threads
from .listing.files import Files, list_whole_files, locate_files
from .listing.shard_sets import shard_name
from .listing.strays import FileRules, has_side_suffix
from .listing.trees import is_folder, list_matches
from .local import LocalFile, MappedFile, OverwrittenError, map_file, read_small, reading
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
from .moving import (
    exists,
    move,
    move_as_a_set,
    publishing,
    remove,
    remove_quietly,
    require_writable_kind,
)
from .once import made_once
from .permissions import EVERYBODY, Audience, audience_of, keep_mode, restrict
from .read_ahead import ReadAhead
from .remote import describe, download, upload
from .settings import StorageSettings

__all__ = [
    "EVERYBODY",
    "SAMPLE_BYTES",
    "Audience",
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
    "ReadAhead",
    "Status",
    "Storage",
    "StorageOptions",
    "StorageSettings",
    "StoredFile",
    "audience_of",
    "changed",
    "describe",
    "download",
    "exists",
    "gather",
    "has_side_suffix",
    "in_background",
    "is_folder",
    "is_url",
    "keep_mode",
    "list_matches",
    "list_whole_files",
    "locate_files",
    "made_once",
    "map_file",
    "move",
    "move_as_a_set",
    "naming",
    "new_draft",
    "open_file",
    "public_name",
    "publishing",
    "read_head",
    "read_small",
    "read_whole",
    "reading",
    "ready_to_read",
    "remove",
    "remove_quietly",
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
