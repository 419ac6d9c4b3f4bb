"""TensorFlow Datasets folders on the command line. `info` reads only their metadata."""

from argparse import Namespace
from typing import Any

from .._storage import Location, is_folder
from .._tfds.folder import Folder
from .._tfds.schema import Leaf
from .common import say, say_table


def find(arguments: Namespace) -> Folder | None:
    """The version in or under the folder, if the arguments are just one such folder."""
    if len(arguments.files) != 1 or arguments.record_bytes is not None:
        return None
    place = Location.of(arguments.files[0], arguments.storage_options)
    try:
        return Folder(place) if is_folder(place) else None
    except FileNotFoundError:
        return None


def first_shards(folder: Folder) -> list[str]:
    """The addresses of the first split's shards."""
    if not folder.splits:
        raise ValueError(f"{folder.place.name}: dataset_info.json lists no splits.")
    return [file.address for file in folder.shard_files(first_split(folder))]


def first_split(folder: Folder) -> str:
    """The one that the commands show: "train", if there is one."""
    return "train" if "train" in folder.splits else next(iter(folder.splits), "train")


def describe(folder: Folder) -> dict[str, Any]:
    first = first_split(folder)
    options = ", decode_images=True" if any(leaf.kind == "image" for leaf in folder.leaves) else ""
    readable = [leaf.key for leaf in folder.leaves if leaf.kind != "unsupported"]
    if len(readable) < len(folder.leaves):
        options += f", features={readable}"
    return {
        "name": folder.name,
        "directory": folder.place.name,
        "file_format": folder.file_format,
        "splits": {
            name: {"records": sum(split.lengths), "shards": len(split.lengths)}
            for name, split in folder.splits.items()
        },
        "features": {
            leaf.key: {"type": _type(leaf), "shape": leaf.sequences + leaf.shape}
            for leaf in folder.leaves
        },
        "code": f"tr.load_tfds({folder.place.name!r}, {first!r}{options})",
    }


def _type(leaf: Leaf) -> str:
    if leaf.kind == "image":
        return f"{leaf.dtype} image"
    if leaf.kind == "tensor":
        return "bytes" if leaf.dtype == "string" else leaf.dtype
    return leaf.kind


def show(report: dict[str, Any]) -> None:
    say(f"The TensorFlow Datasets folder of {report['name']}, {report['directory']}")
    say()
    rows = [[name, f"{s['records']:,}", f"{s['shards']:,}"] for name, s in report["splits"].items()]
    say_table([["split", "records", "shards"], *rows])
    say()
    rows = [[path, f["type"], str(f["shape"])] for path, f in report["features"].items()]
    say_table([["feature", "type", "shape"], *rows])
    say()
    say(report["code"])
