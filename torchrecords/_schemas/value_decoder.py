"""What the decoders of JSON Lines and of tar shards share: Features over Python values."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from .._containers.records import Records
from .._errors import FeatureError, RowError
from .decoder import Decoder, Path
from .json_paths import shown
from .paths import is_under
from .spec import Feature, Layout, require_feature
from .value_survey import ValueSurvey


class ValueDecoder(Decoder):
    """`basis` is what the features were inferred from, if that was only a sample of the records.

    `irregular` has, by name, more keys to read. No Feature fits them, so they stay Python values.
    """

    format: ClassVar[str]  # Starts the recipes of its columns.

    def __init__(
        self,
        features: Mapping[str, Feature],
        basis: ValueSurvey | None = None,
        irregular: Mapping[str, str] = {},
    ) -> None:
        for name, feature in features.items():
            require_feature(name, feature)
            self._check(name, feature)
        self._layouts = {name: Layout(feature) for name, feature in features.items()}
        self._keys = {name: name if f.key is None else f.key for name, f in features.items()}
        self._basis, self._irregular = basis, dict(irregular)

    def _check(self, name: str, feature: Feature) -> None:
        """Refuses what this format cannot hold."""

    def __repr__(self) -> str:
        return f"features={[*self._layouts, *self._irregular]}"

    def only(self, path: Path) -> Decoder:
        return self._with(lambda name: name == path[0])

    def under(self, names: Sequence[str]) -> Decoder:
        return self._with(lambda name: any(is_under(name, prefix) for prefix in names))

    def _with(self, keeps: Callable[[str], bool]) -> Decoder:
        features = {name: layout.feature for name, layout in self._layouts.items() if keeps(name)}
        irregular = {name: key for name, key in self._irregular.items() if keeps(name)}
        return type(self)(features, None, irregular) if features or irregular else self

    def recipe(self, path: Path) -> str | None:
        if path[0] in self._irregular:
            return None
        layout = self._layouts[path[0]]
        dtype = layout.feature.dtype.__name__ if layout.is_text else layout.element
        fill = None if layout.fill is None else layout.fill.tolist()
        options = layout.shape, layout.feature.raw, layout.feature.serialized, fill
        return f"{self.format} {self._keys[path[0]]!a} {dtype} {options!a}"

    def lengths_recipe(self, path: Path) -> str | None:
        layout = self._layouts.get(path[0])
        if not layout or layout.is_text or layout.is_packed or not layout.shape:
            return self.recipe(path)
        default = 0 if layout.fill is None else len(layout.fill)
        return f"{self.format} {self._keys[path[0]]!a} with {len(layout.shape)} axes, or {default}"

    def default_bytes(self) -> int:
        fills = (layout.fill for layout in self._layouts.values())
        return sum(fill.nbytes for fill in fills if fill is not None)

    def __call__(self, records: Records) -> dict[str, Any]:
        try:
            return self._columns(records)
        except RowError as error:
            if not self._basis or error.kind is not FeatureError:
                raise
            seen, total = self._basis.looked_at, self._basis.total
            raise RowError(
                error.row,
                f"{error.problem} The features were inferred from {seen:,} of {total:,} records. "
                f"To look at all, pass features=infer_features(files, max_records={total}).",
            ) from None

    @abstractmethod
    def _columns(self, records: Records) -> dict[str, Any]: ...

    def _refuse_unseen_keys(self, values: Iterable[Any]) -> None:
        """Nobody chose to leave such a key out, so it may not go unread."""
        if self._basis:
            for row, value in enumerate(values):
                if (key := self._basis.unseen_key(value)) is not None:
                    raise RowError(row, f"it has the key {shown(key)}, which no feature reads.")
