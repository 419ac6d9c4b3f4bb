"""The Examples of a TFDS folder to nested columns."""

import math
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._batches.tensors import to_batch
from .._errors import RowError
from .._features.columns import Varying, objects, row_holding
from .._features.decoder import Decoder
from .._features.dtypes import element_type, from_bytes
from .._features.example import ExampleDecoder
from .._features.spec import Feature
from .._formats.records import Records
from .._kernels.arrays import Array, offsets_of
from .._kernels.frames import MAX_RECORD
from .images import decode_image, require_decodable
from .schema import Leaf, Shape


class TfdsDecoder(Decoder):
    def __init__(self, leaves: list[Leaf], decode_images: bool) -> None:
        self._readers = [_LeafReader(leaf, decode_images) for leaf in leaves]
        stored = {key: f for reader in self._readers for key, f in reader.stored.items()}
        self._parse = ExampleDecoder(stored, {})

    def __repr__(self) -> str:
        return f"features={list(dict.fromkeys(reader.leaf.path[0] for reader in self._readers))}"

    def __call__(self, records: Records) -> dict[str, Any]:
        flat, tree = self._parse(records), dict[str, Any]()
        for reader in self._readers:
            *parents, name = reader.leaf.path
            branch = tree
            for parent in parents:
                branch = branch.setdefault(parent, {})
            branch[name] = reader.column(flat)
        return tree


class _LeafReader:
    """A leaf is stored as a flat run of items, beside the lengths of any inner sequences."""

    def __init__(self, leaf: Leaf, decode_images: bool) -> None:
        self.leaf, self.stored = leaf, dict[str, Feature]()
        self._decodes = leaf.kind == "image" and decode_images
        self._encoded = leaf.encoding != "none"
        self._own_shape = self._encoded and leaf.shape.count(None) > 1
        self._in_runs = bool(leaf.sequences) or leaf.optional
        if self._decodes:
            require_decodable(leaf)
        as_bytes = self._encoded or leaf.kind == "image"
        self._inner_varies = not as_bytes and None in leaf.shape[1:]
        if leaf.kind == "unsupported" or (not as_bytes and self._in_runs and None in leaf.shape):
            raise ValueError(
                f"Feature {leaf.key!r} is a {leaf.class_name!r} of a form that is not supported. "
                "Leave it out with features=."
            )
        dtype: Any = {"string": bytes, "uint64": "int64"}.get(leaf.dtype, leaf.dtype)
        shape = (None,) if self._inner_varies else leaf.shape
        self._base = f"{leaf.key}/value" if self._own_shape else leaf.key
        self._values = self._store(self._base, *((bytes, ()) if as_bytes else (dtype, shape)))
        self._shapes = self._own_shape and self._store(f"{leaf.key}/shape", "int64", (len(shape),))
        self._lengths = [
            f"{self._base}/ragged_row_lengths_{level}" for level in range(len(leaf.sequences) - 1)
        ]
        self.stored.update(dict.fromkeys(self._lengths, Feature("int64", (None,))))

    def _store(self, key: str, dtype: Any, shape: Shape) -> str:
        key += "/ragged_flat_values" * (len(self.leaf.sequences) > 1)
        self.stored[key] = Feature(dtype, (None, *shape) if self._in_runs else shape)
        return key

    def column(self, flat: dict[str, Any]) -> Array | Varying:
        stored, shapes = flat[self._values], flat[self._shapes] if self._shapes else None
        if not self._in_runs:
            return self._items(stored, shapes)
        try:
            column = self._items(stored.values, shapes and shapes.values)
        except RowError as error:
            raise RowError(row_holding(stored.offsets, error.row), error.problem) from None
        offsets = stored.offsets
        for lengths in (flat[key] for key in reversed(self._lengths)):
            inner = offsets_of(lengths.values.clip(0, MAX_RECORD))
            self._require(
                inner[lengths.offsets][1:] == offsets[1:], "row lengths that do not add up"
            )
            column, offsets = Varying(column, inner), lengths.offsets
        length = self.leaf.sequences[0] if self.leaf.sequences else None
        if length is None or not isinstance(column, np.ndarray):
            return Varying(column, offsets)
        self._require(np.diff(offsets) == length, f"a length other than {length}")
        return column.reshape(len(stored), length, *column.shape[1:])

    def _require(self, sound: Array, what: str) -> None:
        if not sound.all():
            raise self._fault(int(sound.argmin()), f"has {what}")

    def _fault(self, row: int, problem: str) -> RowError:
        remedy = "features.json does not describe these records: leave it out with features=."
        return RowError(row, f"feature {self.leaf.key!r} {problem}. {remedy}")

    def _items(self, stored: Any, shapes: Array | None) -> Array | Varying:
        leaf = self.leaf
        if leaf.kind == "text":
            return objects(value.decode(errors="surrogateescape") for value in stored)
        if self._decodes:
            return self._arrays(len(stored), lambda i: decode_image(leaf, stored[i]))
        if self._encoded:
            return self._arrays(len(stored), partial(self._unpack, stored, shapes))
        if leaf.dtype == "uint64":  # TFDS keeps their bits in the int64 list.
            stored = _unsigned(stored)
        if self._inner_varies:
            rows = np.split(stored.values, stored.offsets[1:-1])
            return self._arrays(len(stored), lambda i: rows[i].reshape(_wild(leaf.shape)).copy())
        return stored  # type: ignore[no-any-return]

    def _unpack(self, stored: Array, shapes: Array | None, item: int) -> Array:
        element, data = element_type(self.leaf.dtype), stored[item]
        shape = _wild(self.leaf.shape) if shapes is None else shapes[item].tolist()
        if self.leaf.encoding == "zlib":
            limit = MAX_RECORD if -1 in shape else math.prod(shape) * element.itemsize
            inflater = zlib.decompressobj()
            data = inflater.decompress(data, min(max(0, limit), MAX_RECORD) + 1)
            if not inflater.eof:
                raise ValueError("its zlib data is cut short or larger than its shape")
        return from_bytes(np.frombuffer(data, np.uint8).copy(), element).reshape(shape)

    def _arrays(self, count: int, make: Callable[[int], Array]) -> Array | Varying:
        """Stacked if their shape is fixed, ragged if the first axis varies, else left apart."""
        shape, arrays = self.leaf.shape, []
        for item in range(count):
            try:
                arrays.append(make(item))
                found = arrays[-1].shape
                if any(size not in (None, real) for size, real in zip(shape, found, strict=True)):
                    raise ValueError(f"its shape is {found}, not {shape}")
            except (ValueError, OSError, zlib.error) as error:
                raise self._fault(item, f"cannot be decoded ({error})") from None
        if None in shape[1:]:
            return objects(map(to_batch, arrays))
        varies, element = shape[:1] == (None,), element_type(self.leaf.dtype)
        if not arrays:
            values = np.empty((0, *_wild(shape[varies:])), element)
        else:
            values = np.concatenate(arrays) if varies else np.stack(arrays)
        lengths = np.array([len(array) for array in arrays if varies], np.int64)
        return Varying(values, offsets_of(lengths)) if varies else values


def _wild(shape: Shape) -> list[int]:
    return [-1 if size is None else size for size in shape]


def _unsigned(column: Any) -> Any:
    if isinstance(column, Varying):
        return Varying(_unsigned(column.values), column.offsets)
    return column.view(np.uint64)
