"""`features.json`, in its old and new forms, as a flat list of leaves."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

MAX_NESTING = 32

Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class Leaf:
    """One stored value, inside any number of dicts and sequences."""

    path: tuple[str, ...] = ()
    sequences: Shape = ()  # The length of each enclosing sequence, outermost first.
    kind: str = "tensor"  # Or "text", "label", "image", or "unsupported".
    dtype: str = "string"
    shape: Shape = ()
    encoding: str = "none"  # Or "bytes" or "zlib".
    optional: bool = False
    class_name: str = ""

    @property
    def key(self) -> str:
        return "/".join(self.path)


def leaves(node: Mapping[str, Any], at: Leaf = Leaf()) -> Iterator[Leaf]:
    if len(at.path) + len(at.sequences) > MAX_NESTING:
        raise ValueError(f"its features nest more than {MAX_NESTING} deep")
    name, content = _unwrap(node)
    at = replace(at, class_name=name)
    if name == "FeaturesDict":
        # The oldest form has the children directly, and one of them may be called "features".
        is_proto = "featuresDict" in node or "proto_cls" in node
        for key, child in sorted((content.get("features", {}) if is_proto else content).items()):
            yield from leaves(child, replace(at, path=(*at.path, key)))
        return
    fields = {re.sub("[A-Z]", lambda m: f"_{m[0].lower()}", k): v for k, v in content.items()}
    if name in ("Sequence", "Dataset"):
        length = _size(fields.get("length", 0))
        yield from leaves(fields["feature"], replace(at, sequences=(*at.sequences, length)))
    elif name == "Translation":
        for language in sorted(fields["languages"]):
            yield replace(at, path=(*at.path, language), kind="text")
    elif name == "TranslationVariableLanguages":
        for key in ("language", "translation"):
            yield replace(at, path=(*at.path, key), sequences=(*at.sequences, None), kind="text")
    else:
        yield _leaf(name, fields, at)


def _leaf(name: str, fields: Mapping[str, Any], at: Leaf) -> Leaf:
    dimensions = fields.get("shape") or []
    if isinstance(dimensions, Mapping):
        dimensions = dimensions.get("dimensions", [])
    shape = tuple(map(_size, dimensions))
    if name == "Text" and not fields.get("use_encoder"):
        return replace(at, kind="text")
    if name == "ClassLabel":
        return replace(at, kind="label", dtype="int64")
    if name == "BBoxFeature":
        return replace(at, dtype="float32", shape=(4,))
    if name in ("Image", "LabeledImage", "Video"):
        frames = shape[:1] if name == "Video" else ()
        at = replace(at, sequences=at.sequences + frames, shape=shape[len(frames) :])
        return replace(at, kind="image", dtype=fields.get("dtype", "uint8"))
    if name == "Audio" and fields.get("lazy_decode"):
        return at
    encoding = (fields.get("encoding") or "none").lower()
    if name in ("Tensor", "Scalar", "Audio") and encoding in ("none", "bytes", "zlib"):
        dtype = "string" if fields["dtype"] in ("str", "object") else fields["dtype"]
        optional = bool(fields.get("optional"))
        return replace(at, dtype=dtype, shape=shape, encoding=encoding, optional=optional)
    return replace(at, kind="unsupported")


def _unwrap(node: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
    """A node's class and its settings."""
    if "type" in node:
        qualified, content = node["type"], node["content"]
    else:
        qualified = node["pythonClassName"]
        content = next((value for value in node.values() if isinstance(value, Mapping)), {})
        content = content["json"] if "jsonFeature" in node else content
    ours = qualified.startswith("tensorflow_datasets.core.features.")
    name = qualified.rpartition(".")[2] if ours else qualified
    return name, json.loads(content) if isinstance(content, str) else content


def _size(value: int | str | None) -> int | None:
    return None if value is None or int(value) < 0 else int(value)
