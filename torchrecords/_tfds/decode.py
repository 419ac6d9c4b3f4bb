"""The Examples of a TFDS folder to nested columns."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._containers.records import Records
from .._errors import RowError
from .._images.decode import ELEMENTS, decode, open_picture
from .._images.picture import require_pillow
from .._images.pillow import gif_frames
from .._kernels.arrays import Array, offsets_of
from .._kernels.frames import MAX_RECORD
from .._schemas.columns import Deferred, Varying, objects, row_holding
from .._schemas.decoder import Decoder, Path, StoredKey
from .._schemas.dtypes import element_type, from_bytes
from .._schemas.example import ExampleDecoder
from .._schemas.shapes import Shape, column_of, fits, wildcards
from .._schemas.spec import Feature
from .schema import Leaf

_REMEDY = "features.json does not describe this record: leave the feature out with features=."
_IMAGE_REMEDY = "Leave it out of decode_images=, and decode it in a map that can skip the sample."


class TfdsDecoder(Decoder):
    """Gives `leaves`. Those that are also in `images` become pixels when a batch needs them."""

    def __init__(self, leaves: list[Leaf], images: list[Leaf]) -> None:
        self._leaves, self._images = leaves, images
        self._readers = [_LeafReader(leaf, leaf in images) for leaf in leaves]
        stored = {key: f for reader in self._readers for key, f in reader.stored.items()}
        self._parse = ExampleDecoder(stored, {}, _REMEDY)

    def __repr__(self) -> str:
        return f"features={list(dict.fromkeys(leaf.path[0] for leaf in self._leaves))}"

    def only(self, path: Path) -> Decoder:
        under = [leaf for leaf in self._leaves if leaf.path[: len(path)] == path]
        return TfdsDecoder(under, self._images) if under else self

    def recipe(self, path: Path) -> str:
        leaf = self._reader(path).leaf
        return f"tfds {leaf} {'decoded' if leaf in self._images else 'as stored'}"

    def stored_key(self, path: Path) -> StoredKey | None:
        key = self._reader(path).plain_key
        return None if key is None else self._parse.stored_key((key,))

    def _reader(self, path: Path) -> "_LeafReader":
        return next(reader for reader in self._readers if reader.leaf.path == path)

    def __call__(self, records: Records) -> dict[str, Any]:
        flat, tree = self._parse(records), dict[str, Any]()
        for reader in self._readers:
            *parents, name = reader.leaf.path
            branch = tree
            for parent in parents:
                branch = branch.setdefault(parent, {})
            branch[name] = reader.column(flat)
        return tree


@dataclass(frozen=True)
class _ImageDecoder:
    """The `decode` of one leaf's Deferred column."""

    leaf: Leaf

    def __post_init__(self) -> None:
        require_pillow()
        is_still = len(self.leaf.shape) == 3 and element_type(self.leaf.dtype) in ELEMENTS
        if not is_still and (len(self.leaf.shape), self.leaf.dtype) != (4, "uint8"):
            raise ValueError(
                f"Cannot decode feature {self.leaf.key!r} as an image of {self.leaf.dtype} and "
                f"shape {self.leaf.shape}. Leave it out of decode_images=."
            )

    def __call__(self, encoded: Array) -> Array | Varying:
        return _arrays(self.leaf, len(encoded), lambda item: self._pixels(encoded[item]))

    def _pixels(self, data: bytes) -> Array:
        if len(self.leaf.shape) == 4:
            return gif_frames(data)
        picture, element = open_picture(data), element_type(self.leaf.dtype)
        if element == np.float32:  # TFDS stores each float's four bytes as RGBA.
            return decode(picture, 4, np.dtype(np.uint8)).view("<f4")
        return decode(picture, self.leaf.shape[2] or None, element)


class _LeafReader:
    """A leaf is stored as a flat run of items, beside the lengths of any inner sequences."""

    def __init__(self, leaf: Leaf, decode_image: bool) -> None:
        self.leaf, self.stored = leaf, dict[str, Feature]()
        self._decode_image = _ImageDecoder(leaf) if decode_image else None
        self._is_packed = leaf.encoding != "none"
        self._in_runs = bool(leaf.sequences) or leaf.optional
        as_bytes = self._is_packed or leaf.kind == "image"
        self._inner_varies = not as_bytes and None in leaf.shape[1:]
        if leaf.kind == "unsupported" or (not as_bytes and self._in_runs and None in leaf.shape):
            raise ValueError(
                f"Feature {leaf.key!r} is a {leaf.class_name!r} of a form that is not supported. "
                "Leave it out with features=."
            )
        dtype: Any = {"string": bytes, "uint64": "int64"}.get(leaf.dtype, leaf.dtype)
        shape = (None,) if self._inner_varies else leaf.shape
        base, self._shapes = leaf.key, None
        if self._is_packed and leaf.shape.count(None) > 1:
            base = f"{leaf.key}/value"
            self._shapes = self._store(f"{leaf.key}/shape", "int64", (len(shape),))
        self._values = self._store(base, bytes, ()) if as_bytes else self._store(base, dtype, shape)
        self._lengths = [
            f"{base}/ragged_row_lengths_{level}" for level in range(len(leaf.sequences) - 1)
        ]
        self.stored.update(dict.fromkeys(self._lengths, Feature("int64", (None,))))

    @property
    def plain_key(self) -> str | None:
        """The stored feature with this leaf's lengths and, if its shape is fixed, its values."""
        if len(self.stored) > 1:
            return None
        is_changed = self._is_packed or self._inner_varies or self._decode_image
        if not self._in_runs and (is_changed or self.leaf.dtype == "uint64"):
            return None
        return self._values

    def _store(self, key: str, dtype: Any, shape: Shape) -> str:
        if len(self.leaf.sequences) > 1:
            key += "/ragged_flat_values"
        if self._in_runs:
            self.stored[key] = Feature(dtype, (None, *shape))
        elif self.leaf.kind == "text":  # features.json does not say whether a text is optional.
            self.stored[key] = Feature(bytes, default=b"")
        else:
            self.stored[key] = Feature(dtype, shape)
        return key

    def column(self, flat: dict[str, Any]) -> Array | Varying | Deferred:
        stored, shapes = flat[self._values], flat[self._shapes] if self._shapes else None
        if not self._in_runs:
            return self._items(stored, shapes)
        if shapes is not None:
            self._require(
                shapes.offsets[1:] == stored.offsets[1:], "more or fewer shapes than values"
            )
        try:
            column = self._items(stored.values, None if shapes is None else shapes.values)
        except RowError as error:
            raise error.at(row_holding(stored.offsets, error.row)) from None
        offsets = stored.offsets
        for lengths in (flat[key] for key in reversed(self._lengths)):
            inner = offsets_of(lengths.values.clip(0, MAX_RECORD))
            self._require(
                inner[lengths.offsets][1:] == offsets[1:], "row lengths that do not add up"
            )
            column, offsets = Varying(column, inner), lengths.offsets
        length = self.leaf.sequences[0] if self.leaf.sequences else None
        if length is None or isinstance(column, Varying):
            return Varying(column, offsets)
        self._require(np.diff(offsets) == length, f"a length other than {length}")
        if isinstance(column, Deferred):
            return Deferred(column.encoded.reshape(len(stored), length), column.decode)
        return column.reshape(len(stored), length, *column.shape[1:])

    def _require(self, sound: Array, what: str) -> None:
        if not sound.all():
            raise RowError(int(sound.argmin()), f"feature {self.leaf.key!r} has {what}. {_REMEDY}")

    def _items(self, stored: Any, shapes: Array | None) -> Array | Varying | Deferred:
        leaf = self.leaf
        if leaf.kind == "text":
            return objects(value.decode(errors="surrogateescape") for value in stored)
        if self._decode_image:
            return Deferred(stored, self._decode_image)
        if self._is_packed:
            return _arrays(leaf, len(stored), partial(self._unpack, stored, shapes))
        if leaf.dtype == "uint64":  # TFDS keeps their bits in the int64 list.
            stored = _unsigned(stored)
        if self._inner_varies:
            rows, shape = np.split(stored.values, stored.offsets[1:-1]), wildcards(leaf.shape)
            return _arrays(leaf, len(stored), lambda item: rows[item].reshape(shape).copy())
        return stored  # type: ignore[no-any-return]

    def _unpack(self, stored: Array, shapes: Array | None, item: int) -> Array:
        element, data = element_type(self.leaf.dtype), stored[item]
        shape = wildcards(self.leaf.shape) if shapes is None else shapes[item].tolist()
        if self.leaf.encoding == "zlib":
            limit = MAX_RECORD if -1 in shape else math.prod(shape) * element.itemsize
            inflater = zlib.decompressobj()
            data = inflater.decompress(data, min(max(0, limit), MAX_RECORD) + 1)
            if not inflater.eof:
                raise ValueError("its zlib data is cut short or larger than its shape")
        return from_bytes(np.frombuffer(data, np.uint8).copy(), element).reshape(shape)


def _arrays(leaf: Leaf, count: int, make: Callable[[int], Array]) -> Array | Varying:
    """The column of `count` items that are each decoded by themselves."""
    arrays = []
    for item in range(count):
        try:
            arrays.append(make(item))
            if not fits(arrays[-1].shape, leaf.shape):
                raise ValueError(f"its shape is {arrays[-1].shape}, not {leaf.shape}")
        except (ValueError, zlib.error) as error:
            remedy = _IMAGE_REMEDY if leaf.kind == "image" else _REMEDY
            problem = f"feature {leaf.key!r} cannot be decoded: {error}. {remedy}"
            raise RowError(item, problem) from None
    return column_of(arrays, leaf.shape, element_type(leaf.dtype))


def _unsigned(column: Any) -> Any:
    if isinstance(column, Varying):
        return Varying(_unsigned(column.values), column.offsets)
    return column.view(np.uint64)
