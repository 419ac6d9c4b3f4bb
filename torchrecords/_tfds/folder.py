"""A prepared data set's folder: finding it, its metadata, and the names of its shards."""

import glob
import json
import posixpath
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from .._errors import printable
from .._platform import with_forward_slashes
from .._storage import Location, exists, list_matches, public_name, read_whole
from .schema import Leaf, leaves

_T = TypeVar("_T")

_INFO, _FEATURES = "dataset_info.json", "features.json"
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_VERSION = re.compile(r"\d+\.\d+\.\d+")  # TFDS gives an unfinished folder a longer name.
_FORMATS = ("tfrecord", "array_record")


class Split(NamedTuple):
    template: str
    lengths: list[int]  # Of its shards.


class Folder:
    """One version. `place` may also be the folder of its config or of its data set."""

    def __init__(self, place: Location) -> None:
        try:
            info = _read_json(place, _INFO, _interpret_info)
        except FileNotFoundError:
            place = _latest_version(place)
            info = _read_json(place, _INFO, _interpret_info)
        self.place = place
        self.name, self.file_format, self.splits = info
        self.leaves = _read_json(place, _FEATURES, lambda root: list(leaves(root)))

    def shard_files(self, split: str) -> list[Location]:
        template, lengths = self.splits[split]
        digits = max(5, len(str(len(lengths))))

        def shard(prefix: str, number: int) -> Location:
            index, total = f"{number:0{digits}d}", f"{len(lengths):0{digits}d}"
            values = {"DATASET": prefix, "SPLIT": split, "FILEFORMAT": self.file_format}
            values |= {"SHARD_INDEX": index, "NUM_SHARDS": total}
            values["SHARD_X_OF_Y"] = f"{index}-of-{total}"
            return self.place.joined(
                re.sub(r"\{(\w+)\}", lambda name: values.get(name[1], name[0]), template)
            )

        prefix = self.name  # A data set that was renamed keeps its old one.
        if lengths and not exists(shard(prefix, 0)):
            before, _, after = shard("\0", 0).basename.partition("\0")
            names = map(posixpath.basename, _matches(self.place, "*"))
            found = [name for name in names if name.endswith(after)]
            if len(found) == 1:
                prefix = found[0].removeprefix(before).removesuffix(after)
        return [shard(prefix, number) for number in range(len(lengths))]

    def class_names(self, chosen: list[Leaf]) -> dict[str, list[str]]:
        names = {}
        for leaf in chosen:
            if leaf.has_classes:
                stem = "-".join(part.replace("/", ".") for part in leaf.path)
                with suppress(FileNotFoundError):
                    if found := _read_names(self.place.joined(f"{stem}.labels.txt"), leaf):
                        names[leaf.key] = found
        return names


def _read_names(file: Location, leaf: Leaf) -> list[str]:
    lines = (line.decode("utf-8-sig").strip() for line in read_whole(file).splitlines())
    names = list(filter(None, lines))
    if names and leaf.classes not in (None, len(names)):
        raise ValueError(
            printable(
                f"{file.name} has {len(names):,} names, and feature {leaf.key!r} has "
                f"{leaf.classes:,} classes. Copy the file again, or remove it."
            )
        )
    return names


def _matches(place: Location, pattern: str) -> list[str]:
    """The names of the files under `place` that match."""
    start = place if place.remote else Location.of(glob.escape(place.address))
    with suppress(FileNotFoundError):  # A web server need not list its folders.
        found = list_matches(start.joined(pattern).address, place.options)
        return [with_forward_slashes(public_name(path)) for path in found]
    return []


def _latest_version(place: Location) -> Location:
    versions: dict[str, list[str]] = {}  # By config, where "" stands for none.
    for depth in (1, 2):
        for path in _matches(place, "*/" * depth + _INFO):
            *config, version, _ = path.split("/")[-depth - 1 :]
            if _VERSION.fullmatch(version):
                versions.setdefault("".join(config), []).append(version)
    latest = [
        posixpath.join(config, max(found, key=lambda name: list(map(int, name.split(".")))))
        for config, found in sorted(versions.items())
    ]
    if not latest:
        raise FileNotFoundError(
            f"There is no {_INFO} in {printable(place.name)}, nor in a version under it. Pass the "
            "folder of one version, such as mnist/3.0.1, or of its config or data set; or read "
            "the shards with TFRecordDataset."
        ) from None
    if len(latest) > 1:
        raise ValueError(
            printable(
                f"{place.name} holds several configs: {', '.join(latest)}. Pass the folder of one, "
                f"such as {place.joined(latest[0]).name}."
            )
        ) from None
    return place.joined(latest[0])


def _read_json(place: Location, name: str, interpret: Callable[[Any], _T]) -> _T:
    file = place.joined(name)
    try:
        return interpret(json.loads(read_whole(file)))
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(
            f"{printable(file.name)} does not exist. Copy it from where the data set was prepared, "
            "or read the shards with TFRecordDataset, which needs no metadata."
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        detail = error if isinstance(error, ValueError) else repr(error)
        raise ValueError(printable(f"Cannot use {file.name}: {detail}.")) from None


def _interpret_info(info: Mapping[str, Any]) -> tuple[str, str, dict[str, Split]]:
    stored = [info.get("fileFormat") or "tfrecord", *info.get("alternativeFileFormats", [])]
    readable = [name for name in _FORMATS if name in stored]
    if not readable:
        raise ValueError(
            f"its file format is {stored[0]!r}, which is not supported. Have TensorFlow Datasets "
            f"prepare it as {' or '.join(_FORMATS)}"
        )
    splits = {
        split["name"]: Split(
            split.get("filepathTemplate") or _TEMPLATE,
            [int(length) for length in split.get("shardLengths", [])],
        )
        for split in info["splits"]
    }
    return info.get("name", ""), readable[0], splits
