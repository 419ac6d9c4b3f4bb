"""What a writer or a copy tool has not finished."""

import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache

from .names import in_order, name_of, plain_path, some_of
from .shard_sets import is_whole_set

# Hidden names, which rsync, azcopy, distcp and Beam's Java SDK use, never get this far.
_TEMPORARY_FOLDER = re.compile(
    r"""
    _temporary | _temp | _tmp(\..*)? | _task_tmp\..* | __magic.*  # Hadoop, Spark, Hive and S3A
    | _spark_metadata | _delta_log
    | beam-temp-.* | temp-beam-.* | dax-tmp-.*                    # Beam and Dataflow
    | incomplete\.\w+_.* | .*\.incomplete\w*                      # TFDS and Hugging Face
    | parallel_composite_uploads                                  # gsutil and gcloud
    | .*\.download                                                # Safari
    """,
    re.VERBOSE,
)
_TABLE_LOGS = {"_spark_metadata", "_delta_log"}  # They never become data.
_PARTIAL_ENDING = re.compile(
    r"""
    \.(
        _COPYING_ | gstmp | gztmp | tempstate\d+                  # Hadoop, gsutil and TensorFlow
        | (tmp | incomplete) ([-_.]?[-0-9a-f]{4,})?               # Perhaps with a PID or a UUID.
        | temp | in-?progress | inprogress\.[-\w]+
        | part | partial | filepart | kaggle-partial | aria2 | part\.minio | lftp-pget-status
        | (cr | op)?download | !qb | !ut | !sync
    )$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_BEFORE_ENDING = re.compile(r"(_|\.(?!\d+$)[0-9a-f]{8,32})$")  # As gsutil and rclone add.
_CONTROL_SUFFIXES = (".aria2", ".lftp-pget-status", ".kaggle-partial")  # Each marks its namesake.
_AWS_ENDING = re.compile(r"\.(?!\d+$)[0-9a-fA-F]{8}$")


def unfinished(paths: list[str], pattern: str) -> set[str]:
    """The partial files and those in temporary folders, unless `pattern` asks for just these."""
    named, listed = plain_path(pattern).split("/"), {plain_path(path): path for path in paths}

    def is_unasked(sign: Callable[[str], object], name: str) -> bool:
        return bool(sign(name)) and not any(
            sign(part) and (name == part or fnmatchcase(name, part)) for part in named
        )

    @cache
    def is_temporary(folder: str) -> bool:
        return any(is_unasked(_TEMPORARY_FOLDER.fullmatch, name) for name in folder.split("/"))

    found = set()
    for plain in listed:
        folder, _, name = plain.rpartition("/")
        is_partial = is_unasked(_PARTIAL_ENDING.search, name) or _is_aws_draft(plain, listed)
        if is_partial or is_temporary(folder):
            found.add(plain)
            if name.endswith(_CONTROL_SUFFIXES):
                found.add(os.path.splitext(plain)[0])
    return {listed[plain] for plain in found if plain in listed}


def _is_aws_draft(path: str, listed: dict[str, str]) -> bool:
    """The AWS tools add eight random hex digits, in both cases as no date or hash has them."""
    if not (found := _AWS_ENDING.search(path)):
        return False
    return path[: found.start()] in listed or found[0] not in (found[0].lower(), found[0].upper())


def finished_name(path: str) -> str:
    """The path that a partial file will have. Any other file has its own."""
    path = plain_path(path)
    if found := _PARTIAL_ENDING.search(path):
        return _BEFORE_ENDING.sub("", path[: found.start()])
    return path[:-9] if _is_aws_draft(path, {}) else path


def refuse_lost_output(
    drafts: set[str], finished: set[str], may_hold_records: Callable[[str], bool]
) -> None:
    """Unfinished output may be left out only if there is a finished twin to read in its place."""
    if not drafts:
        return
    paths = set(map(plain_path, finished))
    stems = {os.path.splitext(path)[0] for path in paths}
    names = set(map(name_of, paths))

    @cache
    def job_has_ended(home: str) -> bool:
        """Whether a temporary folder in `home` is only what a failed attempt left."""
        beside = [path for path in paths if path.startswith(home)]
        return f"{home}_SUCCESS" in paths or is_whole_set(beside)

    def has_twin(draft: str) -> bool:
        twin = finished_name(draft)
        *folders, name = twin.split("/")
        if twin in paths or twin in stems or _AWS_ENDING.sub("", twin) in paths:
            return True
        for depth, folder in enumerate(folders):
            if _TEMPORARY_FOLDER.fullmatch(folder):
                home = "".join(f"{above}/" for above in folders[:depth])
                return folder in _TABLE_LOGS or name in names or job_has_ended(home)
        return False

    for draft in in_order(drafts):
        if not has_twin(draft) and may_hold_records(draft):
            raise FileNotFoundError(
                f"{some_of([draft])} is unfinished, and no finished file takes its place, so its "
                "records would be missing. Let its writer or its download finish, or delete it."
            )
