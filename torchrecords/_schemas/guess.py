"""The features that fit what a survey saw, and a decoder that knows them for guesses."""

from collections.abc import Collection
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from .._containers.records import Records
from .._errors import RowError
from .._kernels import find_keys
from .._kernels.examples import CONTEXT, FEATURE_LISTS, NO_KIND
from .columns import Column
from .decoder import Decoder, Path, StoredKey
from .dtypes import KIND_NAMES
from .example import ExampleDecoder
from .shapes import Shape
from .survey import Sightings, Survey, key_bytes

ARGUMENTS = {CONTEXT: "features", FEATURE_LISTS: "sequence_features"}
_SUFFIXES = {CONTEXT: "_context", FEATURE_LISTS: "_list"}


class Guess(NamedTuple):
    """A Feature's arguments."""

    type_name: str  # "bytes", "str", or the name of a torch dtype.
    shape: Shape
    serialized: bool = False
    key: str | None = None

    @property
    def is_text(self) -> bool:
        return self.type_name in ("bytes", "str")

    @property
    def code(self) -> str:
        parts = [self.type_name if self.is_text else f"torch.{self.type_name}"]
        if self.shape:
            parts.append(repr(self.shape))
        if self.serialized:
            parts.append("serialized=True")
        if self.key is not None:
            parts.append(f"key={self.key!r}")
        return f"tr.Feature({', '.join(parts)})"


def guesses(found: Survey, section: int, taken: Collection[str] = ()) -> dict[str, Guess | None]:
    """By name; None for a key with several types. A key whose name is taken gets a longer one."""
    keys = found.section(section)
    named = {}
    for key, seen in keys.items():
        name = key
        while name in taken or name in named or (name != key and name in keys):
            name += _SUFFIXES[section]
        guess = _guess(seen, always=seen.present == found.looked_at and not seen.gaps)
        named[name] = guess._replace(key=key) if guess and name != key else guess
    return named


def all_guesses(found: Survey) -> dict[int, dict[str, Guess | None]]:
    context = guesses(found, CONTEXT)
    return {CONTEXT: context, FEATURE_LISTS: guesses(found, FEATURE_LISTS, context)}


def _guess(seen: Sightings, always: bool) -> Guess | None:
    """The shape is fixed where it never varied; else one that also accepts an absent feature."""
    if len(seen.kinds) > 1:
        return None
    if seen.lengths == {1} and seen.tensors and (tensor := _tensor(seen.tensors, always)):
        return tensor
    shape: Shape = (None,)
    if always and len(seen.lengths) == 1 and seen.lengths != {0}:
        shape = () if seen.lengths == {1} else tuple(seen.lengths)
    return Guess(KIND_NAMES[seen.kind], shape)


def _tensor(layouts: set[tuple[str, Shape]], always: bool) -> Guess | None:
    names, shapes = zip(*layouts, strict=True)
    if len(set(names)) > 1 or len(set(map(len, shapes))) > 1 or not (always or shapes[0]):
        return None
    shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)]
    if not always and None not in shape:
        shape[0] = None
    return Guess(names[0], tuple(shape), serialized=True)


class GuessingDecoder(Decoder):
    """For records that inference did not look at. One that breaks a guess is an error.

    So is one with a key that inference missed, unless the caller has dropped features and so shown
    that not every key is wanted. The error says which features would fit.
    """

    def __init__(self, decoder: ExampleDecoder, found: Survey, sections: Collection[int]) -> None:
        self._decoder, self._found, self._sections = decoder, found, sections
        self._seen = {(section, key_bytes(name)) for section, name in found.keys}
        dropped = {section for section, _ in self._seen - decoder.wanted_keys}
        self._whole_sections = set(sections) - dropped

    def __repr__(self) -> str:
        return repr(self._decoder)

    def only(self, path: Path) -> Decoder:
        return GuessingDecoder(self._decoder.only(path), self._found, self._sections)

    def holds(self, records: Records, path: Path) -> bool:
        return self._decoder.holds(records, path)

    def recipe(self, path: Path) -> str | None:
        return self._decoder.recipe(path)

    def stored_key(self, path: Path) -> StoredKey | None:
        return self._decoder.stored_key(path)

    def default_bytes(self) -> int:
        return self._decoder.default_bytes()

    def __call__(self, records: Records) -> Column:
        try:
            columns = self._decoder.parse(records, others := set[int]())
            if others & self._whole_sections:
                self._refuse_missed_keys(records)
            return columns
        except RowError as error:
            changes = self._changes(records, error.row)
            if not changes:
                raise
            seen, total = self._found.looked_at, self._found.total
            basis = f"{seen:,} of {total:,}" if seen < total else "other"
            raise RowError(
                error.row,
                f"{error.problem} The features were inferred from {basis} records. Pass those that "
                f"`torchrecords info` prints, but {'; '.join(changes)}",
                error.kind,
            ) from None

    def _refuse_missed_keys(self, records: Records) -> None:
        found = find_keys(records.buffer, records.starts, records.sizes)
        for (section, key, kind), row in () if isinstance(found, int) else found.items():
            is_missed = section in self._whole_sections and (section, key) not in self._seen
            if is_missed and kind != NO_KIND:
                raise RowError(row, f"it has the key {key.decode(errors='replace')!r} too.")

    def _changes(self, records: Records, row: int) -> list[str]:
        wider = deepcopy(self._found)
        try:
            wider.look_at(records.taken(np.array([row])), np.array([row]))
        except RowError:
            return []
        before, after = all_guesses(self._found), all_guesses(wider)
        return [
            f"in {ARGUMENTS[section]}= put {name!r}: {guess.code}"
            if guess
            else f"leave {name!r} out of {ARGUMENTS[section]}=, as its type varies"
            for section in self._sections
            for name, guess in after[section].items()
            if name not in before[section] or before[section][name] != guess
        ]
