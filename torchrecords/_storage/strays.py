"""What a glob or a folder turns up that is no data: unfinished output, and side files."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial

from .access import open_file
from .jobs import run_all
from .location import Location, StorageOptions, is_url

StrayTest = Callable[[str, bytes], bool]  # Of a file's name and its first bytes.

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
_PARTIAL_FILE = re.compile(
    r"""
    .*\.(
        _COPYING_ | gstmp | gztmp | tempstate\d+                  # Hadoop, gsutil and TensorFlow
        | (tmp | incomplete) ([-_.]?[-0-9a-f]{4,})?               # Perhaps with a PID or a UUID.
        | temp | in-?progress | inprogress\.[-\w]+
        | part | partial | filepart | kaggle-partial | aria2 | part\.minio | lftp-pget-status
        | (cr | op)?download | !qb | !ut | !sync
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_CONTROL_SUFFIXES = (".aria2", ".lftp-pget-status", ".kaggle-partial")  # Each marks its namesake.
_EIGHT_HEX_DIGITS = re.compile(r"[0-9a-fA-F]{8}")

_SIDE_SUFFIX = re.compile(
    r""".*\.(
        txt | text | md | rst | log | pdf | html? | xml | docx? | xlsx?
        | csv | tsv | jsonl | ya?ml | toml | ini | cfg | conf | config | gin | properties
        | pbtxt | prototxt | textproto | txtpb | proto | pb | binpb | avsc | schema
        | names | labels | vocab | model | meta | metadata | stats | manifest | lock | dvc
        | md5 | md5sum | sha1 | sha256 | sha256sum | sha512 | pkl | pickle
        | py | ipynb | sh | png | jpe?g | gif | svg
    )(\.gz)?""",
    re.VERBOSE | re.IGNORECASE,
)
_SHARD_WORD = re.compile(
    r"\.(tfr|tfrec|(tf|tf_|array_?)?records?|riegeli|tfevents|snapshot)(?![a-z_])"
    r"|\d-of-\d|^(part|shard)[-_](\w-)?\d",
    re.IGNORECASE,
)
_WITH_ADDED_ENDING = re.compile(r"(.*?)(\.[a-z]\w*|:Zone\.Identifier)")
_NUMBER = re.compile(r"[0-9a-f]{8,}|\d+")


def has_side_suffix(name: str) -> bool:
    return _SIDE_SUFFIX.fullmatch(name) is not None


def unfinished(paths: list[str], pattern: str) -> set[str]:
    """What a writer or a copy tool has not finished, unless `pattern` asks for just that."""
    named, listed = pattern.split("/"), set(paths)

    def is_unasked(sign: re.Pattern[str], name: str) -> bool:
        return sign.fullmatch(name) is not None and not any(
            sign.fullmatch(part) and (name == part or fnmatchcase(name, part)) for part in named
        )

    temporary = {
        folder
        for folder in set(map(os.path.dirname, paths))
        if any(is_unasked(_TEMPORARY_FOLDER, name) for name in folder.split("/"))
    }
    found = set()
    for path in paths:
        folder, name = os.path.split(path)
        if folder in temporary or is_unasked(_PARTIAL_FILE, name) or _is_aws_draft(path, listed):
            found.add(path)
            if name.endswith(_CONTROL_SUFFIXES):
                found.add(os.path.splitext(path)[0])
    return found & listed


def _is_aws_draft(path: str, listed: set[str]) -> bool:
    """The AWS tools add eight random hex digits, in both cases as no date or hash has them."""
    whole, _, ending = path.rpartition(".")
    if not _EIGHT_HEX_DIGITS.fullmatch(ending) or ending.isdecimal():
        return False
    return whole in listed or ending not in (ending.lower(), ending.upper())


def side_files(paths: list[str], options: StorageOptions, is_stray: StrayTest) -> set[str]:
    """The schemas, label maps and notes among the paths.

    Files that are named alike are judged together. So a shard that was overwritten is kept with its
    fellows, and any number of shards costs at most one look.
    """
    kinds = defaultdict(list)
    for path in paths:
        name = os.path.basename(path)
        shape = _NUMBER.sub("0", name)
        kinds[os.path.splitext(shape)[1] or shape, has_side_suffix(name)].append(path)
    if len(kinds) < 2:
        return set()
    is_shard = partial(_is_named_as_a_shard, listed=set(paths))
    suspects = [kind for kind in kinds.values() if not any(map(is_shard, kind))]
    jobs = [partial(_are_strays, kind, options, is_stray) for kind in suspects]
    verdicts = zip(suspects, run_all(jobs, is_url(paths[0])), strict=True)
    found = {path for kind, are_strays in verdicts if are_strays for path in kind}
    # With nothing else to read, the reader's own error says best what they are.
    return found if len(found) < len(paths) else set()


def _is_named_as_a_shard(path: str, listed: set[str]) -> bool:
    """`train.tfrecord.count` is not, where it lies beside `train.tfrecord`."""
    name = os.path.basename(path)
    companion = _WITH_ADDED_ENDING.fullmatch(path)
    if has_side_suffix(name) or (companion and companion[1] in listed):
        return False
    return _SHARD_WORD.search(name) is not None


def _are_strays(paths: list[str], options: StorageOptions, is_stray: StrayTest) -> bool:
    found = False
    for path in paths:
        file = open_file(Location.of(path, options))
        if is_stray(file.name, file.head):
            found = True
        elif file.size:  # An empty file could be either.
            return False
    return found
