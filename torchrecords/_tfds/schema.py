"""`features.json`, in its old and new forms, as a flat list of leaves."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .._schemas.shapes import Shape

MAX_NESTING = 32

# A subclass has a name of its own, so its base class is known by how it stores its settings: in
# today's form by the message, which has a field name and a type name, and before by their keys.
_MESSAGES = {
    "Audio": ("audio", "AudioFeature"),
    "BBoxFeature": ("bounding_box", "BoundingBoxFeature"),
    "ClassLabel": ("class_label", "ClassLabel"),
    "FeaturesDict": ("features_dict", "FeaturesDict"),
    "Image": ("image", "ImageFeature"),
    "Sequence": ("sequence", "Sequence"),
    "Tensor": ("tensor", "TensorFeature"),
    "Text": ("text", "TextFeature"),
    "Translation": ("translation", "TranslationFeature"),
    "Video": ("video", "VideoFeature"),
}
_CLASSES = {spelling: name for name, spellings in _MESSAGES.items() for spelling in spellings}
_KEYS = {  # Those that a class always stored, and those that some releases added.
    "Audio": ({"shape", "dtype", "file_format", "sample_rate"}, {"encoding", "lazy_decode"}),
    "ClassLabel": ({"num_classes"}, set()),
    "Image": ({"shape", "dtype", "encoding_format"}, {"use_colormap", "labels"}),
    "Sequence": ({"feature", "length"}, set()),
    "Tensor": ({"shape", "dtype"}, {"encoding"}),
    "Video": ({"shape", "encoding_format", "ffmpeg_extra_args"}, set()),
}


@dataclass(frozen=True)
class Leaf:
    """One stored value, inside any number of dicts and sequences."""

    path: tuple[str, ...] = ()
    sequences: Shape = ()  # The length of each enclosing sequence, outermost first.
    kind: str = "tensor"  # Or "text", "image", or "unsupported".
    dtype: str = "string"
    shape: Shape = ()
    encoding: str = "none"  # Or "bytes" or "zlib".
    optional: bool = False
    has_classes: bool = False  # Whose names may be in a file of their own.
    class_name: str = ""
    classes: int | None = field(default=None, repr=False)  # How many there are, if it says.

    @property
    def key(self) -> str:
        return "/".join(self.path)


def leaves(node: Mapping[str, Any], at: Leaf = Leaf()) -> Iterator[Leaf]:
    if len(at.path) + len(at.sequences) > MAX_NESTING:
        raise ValueError(f"its features nest more than {MAX_NESTING} deep")
    name, content = _unwrap(node)
    at = replace(at, class_name=name)
    if name == "FeaturesDict":
        for key, child in sorted(content.items()):
            yield from leaves(child, replace(at, path=(*at.path, key)))
        return
    fields = _snake_case(content)
    if name in ("Sequence", "Dataset"):
        length = _size(fields.get("length", 0))
        yield from leaves(fields["feature"], replace(at, sequences=(*at.sequences, length)))
    elif name == "TranslationVariableLanguages" or fields.get("variable_languages_per_example"):
        for key in ("language", "translation"):
            yield replace(at, path=(*at.path, key), sequences=(*at.sequences, None), kind="text")
    elif name == "Translation":
        for language in sorted(fields["languages"]):
            yield replace(at, path=(*at.path, language), kind="text")
    elif at.path:
        yield _leaf(name, fields, at)
    else:
        raise ValueError(f"the top-level feature {name!r} is not supported")


def _leaf(name: str, fields: Mapping[str, Any], at: Leaf) -> Leaf:
    dimensions = fields.get("shape") or []
    if isinstance(dimensions, Mapping):
        dimensions = dimensions.get("dimensions", [])
    shape = tuple(map(_size, dimensions))
    if name == "Text" and not fields.get("use_encoder"):
        return replace(at, kind="text")
    if name == "ClassLabel":
        return replace(at, dtype="int64", has_classes=True, classes=_count_of_classes(fields))
    if name == "BBoxFeature":
        return replace(at, dtype="float32", shape=(4,))
    if name in ("Image", "LabeledImage", "Video"):
        if name == "Video":
            at, shape = replace(at, sequences=at.sequences + shape[:1]), shape[1:]
        at = replace(at, has_classes="label" in fields or "labels" in fields)
        return replace(at, kind="image", shape=shape, dtype=fields.get("dtype", "uint8"))
    if name == "Audio" and fields.get("lazy_decode"):
        return at
    encoding = (fields.get("encoding") or "none").lower()
    if name not in ("Tensor", "Scalar", "Audio") or encoding not in ("none", "bytes", "zlib"):
        return replace(at, kind="unsupported")
    if encoding == "none" and None in shape and len(at.sequences) == 1 and at.sequences[0]:
        at, shape = replace(at, sequences=()), at.sequences + shape  # TFDS stores it as one tensor.
    dtype = "string" if fields["dtype"] in ("str", "object") else fields["dtype"]
    optional = bool(fields.get("optional"))
    return replace(at, dtype=dtype, shape=shape, encoding=encoding, optional=optional)


def _unwrap(node: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
    """The class that a node is or derives from, and its settings or, for a dict, its children."""
    node = _snake_case(node)
    if "type" in node:
        qualified, content = node["type"], node["content"]
        message = node.get("proto_cls", "").rpartition(".")[2]
    else:
        qualified = node["python_class_name"]
        message = next((key for key, value in node.items() if isinstance(value, Mapping)), "")
        content = node[message]["json"] if message == "json_feature" else node.get(message, {})
    if isinstance(content, str):
        content = json.loads(content)
    if message in _CLASSES:
        name = _CLASSES[message]
        return name, content.get("features", {}) if name == "FeaturesDict" else content
    if qualified.startswith("tensorflow_datasets.core.features."):
        return qualified.rpartition(".")[2], content
    return _class_by_keys(content) or qualified, content


def _class_by_keys(content: Mapping[str, Any]) -> str | None:
    for name, (always, added) in _KEYS.items():
        if always <= content.keys() <= always | added:
            return name
    if content and all(isinstance(v, Mapping) and "content" in v for v in content.values()):
        return "FeaturesDict"
    return None


def _snake_case(message: Mapping[str, Any]) -> dict[str, Any]:
    return {re.sub("[A-Z]", lambda c: f"_{c[0].lower()}", k): v for k, v in message.items()}


def _size(value: int | str | None) -> int | None:
    return None if value is None or int(value) < 0 else int(value)


def _count_of_classes(fields: Mapping[str, Any]) -> int | None:
    return int(fields.get("num_classes") or 0) or None
