"""Reading saved shards back as the samples that went into them."""

from typing import Any

import numpy as np

from .._batching.rows import declared_layout, decoded
from .._containers.records import Records
from .._schemas.decoder import Decoder, Path, Payloads, StoredKey
from .._schemas.example import ExampleDecoder
from .._schemas.spec import Feature
from .._views.keys import Keys
from .._views.protocol import View
from .._views.walk import build
from .fields import Fields


def decoder_for(fields: Fields | None, view: View, epoch: int) -> Decoder:
    """The shapes are those that were seen, and the padding is what `view` declares."""
    if fields is None or () in fields:
        return Payloads()
    layout = declared_layout(decoded(build(view, Keys.of(np.zeros(1, np.int64), epoch))))
    features = {}
    for path, field in fields.items():
        how = layout.get("/".join(path))
        may_vary = bool(how and how.varies and not how.stacks_if_even)
        features[path] = field.feature(may_vary, how.pad if how else None)
    return _NestedDecoder(features)


class _NestedDecoder(Decoder):
    """Examples, whose keys such as "steps/action" go back into the dicts that they came from."""

    def __init__(self, features: dict[Path, Feature]) -> None:
        self._features = features
        self._flat = ExampleDecoder({_flat(path)[0]: own for path, own in features.items()}, {})

    def __repr__(self) -> str:
        named = {_flat(path)[0]: feature for path, feature in self._features.items()}
        return f"features={named}"

    def __call__(self, records: Records) -> dict[str, Any]:
        nested: dict[str, Any] = {}
        for path, column in zip(self._features, self._flat(records).values(), strict=True):
            inner = nested
            for key in path[:-1]:
                inner = inner.setdefault(key, {})
            inner[path[-1]] = column
        return nested

    def only(self, path: Path) -> Decoder:
        return _NestedDecoder({path: self._features[path]}) if path in self._features else self

    def recipe(self, path: Path) -> str | None:
        return self._flat.recipe(_flat(path)) if path in self._features else None

    def stored_key(self, path: Path) -> StoredKey | None:
        return self._flat.stored_key(_flat(path)) if path in self._features else None


def _flat(path: Path) -> Path:
    return ("/".join(path),)
