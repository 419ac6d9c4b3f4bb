"""load_tfds: from a folder's metadata to a dataset."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

from .._datasets.base import Transform
from .._datasets.files import TableDataset
from .._errors import CorruptRecordError, printable
from .._formats.tfrecord import TFRecordFormat
from .._sources.build import make_opener
from .._sources.ranges import RecordRanges
from .._sources.table import RecordTable
from .._storage.access import read_whole
from .._storage.listing import list_files
from .._storage.location import Location, Path, StorageOptions
from .decode import TfdsDecoder
from .schema import Leaf, leaves
from .splits import select

_T = TypeVar("_T")

_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


class TfdsDataset(TableDataset):
    class_names: dict[str, list[str]]  # For each class label that has names, by its path.


class _Split(NamedTuple):
    prefix: str
    template: str
    lengths: list[int]


def load_tfds(
    directory: Path,
    split: str,
    *,
    features: Iterable[str] | None = None,
    decode_images: bool = False,
    transform: Transform | None = None,
    index_dir: Path | None = None,
    cache_dir: Path | None = None,
    cache_bytes: int | None = None,
    mmap: bool = False,
    storage_options: StorageOptions = None,
) -> TfdsDataset:
    """A split of the TensorFlow Datasets folder that holds `dataset_info.json`.

    `split` may be sliced, as in "train[:90%]". `features` chooses some by path, such as "label" or
    "steps/observation". Images stay encoded unless `decode_images` is set.
    """
    folder = Location.of(directory, storage_options)
    splits = _read_json(folder, "dataset_info.json", _splits)
    chosen = _choose(_read_json(folder, "features.json", lambda root: list(leaves(root))), features)
    decoder = TfdsDecoder(chosen, decode_images)

    # Only the shards that the slices touch are opened.
    shards: list[tuple[Location, int]] = []
    ranges, opened = [], 0
    for name, wanted in select(split, {name: part.lengths for name, part in splits.items()}):
        files = _shard_files(folder, name, splits[name])
        spans = pairwise([0, *accumulate(splits[name].lengths)])
        for file, (first, stop) in zip(files, spans, strict=True):
            part = range(max(first, wanted.start), min(stop, wanted.stop))
            if part or (not wanted and not shards):
                ranges.append(range(part.start - first + opened, part.stop - first + opened))
                shards.append((file, stop - first))
                opened += stop - first
    if not shards:
        raise ValueError(
            f"{printable(folder.name)}: dataset_info.json has no shards for {split!r}."
        )
    opener = make_opener(
        TFRecordFormat(), "auto", index_dir, storage_options, cache_dir, mmap, cache_bytes
    )
    table = RecordTable([file for file, _ in shards], opener)
    for (file, promised), found in zip(shards, table.counts.tolist(), strict=True):
        if found != promised:
            raise CorruptRecordError(
                f"it has {found:,} records, and shardLengths in dataset_info.json says "
                f"{promised:,}. The file is incomplete or from another version: copy it again.",
                file.name,
            )
    dataset = TfdsDataset(RecordRanges(table, ranges), decoder, transform)
    dataset._table, dataset.class_names = table, _class_names(folder, chosen)
    return dataset


def _read_json(folder: Location, name: str, interpret: Callable[[Any], _T]) -> _T:
    file = folder.joined(name)
    try:
        return interpret(json.loads(read_whole(file)))
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(
            f"{printable(file.name)} does not exist. Pass the folder of one version, such as "
            "mnist/3.0.1, or read the shards with TFRecordDataset(..., features='auto')."
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        detail = error if isinstance(error, ValueError) else repr(error)
        raise ValueError(printable(f"Cannot use {file.name}: {detail}.")) from None


def _splits(info: Mapping[str, Any]) -> dict[str, _Split]:
    formats = [info.get("fileFormat") or "tfrecord", *info.get("alternativeFileFormats", [])]
    if "tfrecord" not in formats:
        raise ValueError(
            f"its file format is {formats[0]!r}, which is not supported. Prepare the data set with "
            "file_format='tfrecord'"
        )
    return {
        split["name"]: _Split(
            info.get("name", ""),
            split.get("filepathTemplate") or _TEMPLATE,
            [int(length) for length in split.get("shardLengths", [])],
        )
        for split in info["splits"]
    }


def _choose(found: list[Leaf], features: Iterable[str] | None) -> list[Leaf]:
    if any(not leaf.path for leaf in found):
        raise ValueError(f"The top-level feature {found[0].class_name!r} is not supported.")
    if features is None:
        return found
    chosen = {}
    for name in [features] if isinstance(features, str) else features:
        matches = {leaf.key: leaf for leaf in found if f"{leaf.key}/".startswith(f"{name}/")}
        if not matches:
            raise ValueError(f"There is no feature {name!r} among {[leaf.key for leaf in found]}.")
        chosen.update(matches)
    return list(chosen.values())


def _shard_files(folder: Location, name: str, split: _Split) -> list[Location]:
    count = len(split.lengths)

    def shard(prefix: str, number: int) -> Location:
        index, total = (f"{n:0{max(5, len(str(count)))}d}" for n in (number, count))
        values = {"DATASET": prefix, "SPLIT": name, "FILEFORMAT": "tfrecord", "SHARD_INDEX": index}
        values |= {"NUM_SHARDS": total, "SHARD_X_OF_Y": f"{index}-of-{total}"}
        return folder.joined(re.sub(r"\{(\w+)\}", lambda m: values.get(m[1], m[0]), split.template))

    prefix = split.prefix
    if count and not _matching(shard(prefix, 0)):  # Renamed data sets keep their old prefix.
        before, _, after = shard("\0", 0).basename.partition("\0")
        found = [name for name in _matching(folder) if name.endswith(after)]
        if len(found) == 1:
            prefix = found[0].removeprefix(before).removesuffix(after)
    return [shard(prefix, number) for number in range(count)]


def _matching(place: Location) -> list[str]:
    """The name of the file at `place`, or those of the files under it."""
    with suppress(FileNotFoundError):
        return list(map(os.path.basename, list_files(place.address, place.options, whole=True)))
    return []


def _class_names(folder: Location, chosen: list[Leaf]) -> dict[str, list[str]]:
    names = {}
    for leaf in chosen:
        if leaf.kind == "label":
            stem = "-".join(part.replace("/", ".") for part in leaf.path)
            with suppress(FileNotFoundError):
                text = read_whole(folder.joined(f"{stem}.labels.txt")).decode("utf-8-sig")
                names[leaf.key] = [line.strip() for line in text.split("\n") if line.strip()]
    return names
