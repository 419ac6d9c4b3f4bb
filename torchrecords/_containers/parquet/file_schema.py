"""A file's columns, with what Hugging Face's metadata adds, and whether two files agree in them."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ..._errors import printable
from .directory import Keys
from .types import Path, Position, leaf_paths, path_to, plain_type, spelled, type_at

Shape = tuple[int | None, ...]

_ARRAYS = ("Array2D", "Array3D", "Array4D", "Array5D")
_LISTS = ("List", "LargeList", "Sequence")


@dataclass(frozen=True, eq=False)
class FileSchema:
    """Two are equal if the columns under their `keys` read alike."""

    row: pa.StructType  # In plain types. The keys of the file's folders come last, as text.
    leaves: tuple[Path, ...]
    partition_keys: tuple[str, ...]
    shapes: dict[Path, Shape]  # Of arrays that are stored as lists.
    class_names: dict[Path, list[str]]
    keys: Keys

    @classmethod
    def of(cls, stored: pa.Schema, folder_keys: list[str], keys: Keys) -> "FileSchema":
        """A stored column hides a folder's key of the same name."""
        partition_keys = tuple(key for key in folder_keys if key not in stored.names)
        fields = [(field.name, plain_type(field.type)) for field in stored]
        row = pa.struct([*fields, *((key, pa.large_string()) for key in partition_keys)])
        shapes, class_names = _declared_by_hugging_face(stored)
        for field in stored:
            if isinstance(field.type, pa.FixedShapeTensorType):  # The axes come as they are stored.
                shapes[field.name,] = tuple(field.type.shape)
        leaves = tuple(leaf_paths(pa.struct(list(stored))))
        return cls(row, leaves, partition_keys, shapes, class_names, keys)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FileSchema) and not self.difference(other)

    def __hash__(self) -> int:
        return hash(self.keys)

    def leaves_under(self, keys: Keys) -> list[int]:
        """The numbers of Parquet's own columns that the keys need."""
        if keys is None:
            return list(range(len(self.leaves)))
        found = filter(None, (path_to(self.row, key) for key in keys))
        paths = {tuple(step for step in path if not isinstance(step, Position)) for path in found}
        starts = {path[:depth] for path in paths for depth in range(1, len(path))}
        return [
            number
            for number, leaf in enumerate(self.leaves)
            if leaf in starts or any(leaf[: depth + 1] in paths for depth in range(len(leaf)))
        ]

    def difference(self, other: "FileSchema") -> str:
        """How the other file differs from this one, which is the first; or nothing."""
        if self.row != other.row:
            names = [field.name for row in (self.row, other.row) for field in row]
            for key in dict.fromkeys(names) if self.keys is None else self.keys:
                if (first := self.described(key)) != (second := other.described(key)):
                    return f"column {key!r} is {second} here, and {first} in the first file"
        leaves = {self.leaves[number] for number in self.leaves_under(self.keys)}
        for path, labels in self.class_names.items():
            if path in leaves and other.class_names.get(path, labels) != labels:
                return f"column {'/'.join(path)!r} has other class names than in the first file"
        return ""

    def described(self, key: str) -> str:
        path = path_to(self.row, key)
        if path is None:
            return "missing"
        if key in self.partition_keys:
            return "a key=value folder"
        return printable(spelled(type_at(self.row, path)))


def _declared_by_hugging_face(stored: pa.Schema) -> tuple[dict[Path, Shape], dict[Path, list[str]]]:
    """Metadata that is not as `datasets` writes it is passed over, as it changes no value."""
    shapes: dict[Path, Shape] = {}
    class_names = {}
    with suppress(AttributeError, KeyError, RecursionError, TypeError, ValueError):
        declared = json.loads(stored.metadata[b"huggingface"])["info"]["features"]
        for path, in_list, feature in _features(declared):
            if feature["_type"] == "ClassLabel":
                class_names[path] = [str(name) for name in feature["names"]]
            elif feature["_type"] in _ARRAYS and not in_list:
                shapes[path] = tuple(size and int(size) for size in feature["shape"])
    return shapes, class_names


def _features(
    declared: Any, path: Path = (), in_list: bool = False
) -> Iterator[tuple[Path, bool, Any]]:
    if isinstance(declared, list):
        for inner in declared:
            yield from _features(inner, path, True)
    elif not isinstance(declared.get("_type"), str):
        for name, inner in declared.items():
            yield from _features(inner, (*path, name), in_list)
    elif declared["_type"] in _LISTS:
        yield from _features(declared["feature"], path, True)
    else:
        yield path, in_list, declared
