"""From what the caller passes as `files` to a list of paths and URLs."""

from ..location import Location, StorageOptions
from ..settings import StorageSettings
from . import files as _files
from .files import Files, list_whole_files
from .shard_sets import shard_name
from .strays import FileRules, StrayTest

TEXT_INDEX_SUFFIXES = (".idx", ".index", ".tfindex", ".tfidx")
__all__ = ["TEXT_INDEX_SUFFIXES", "Files", "list_whole_files", "locate_files", "shard_name"]


def locate_files(files: Files, options: StorageOptions, is_stray: StrayTest) -> list[Location]:
    endings = ".tfr", ".tfrec", ".tfrecord", ".tfrecords", ".record", ".array_record", ".snapshot"
    rules = FileRules(endings, (".json", ".labels.txt", *TEXT_INDEX_SUFFIXES), is_stray)
    return _files.locate_files(files, StorageSettings(options), rules)
