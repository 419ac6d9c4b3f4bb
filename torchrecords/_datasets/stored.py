"""What the datasets over files share."""

from collections.abc import Callable
from typing import Any

from .._batching import steps
from .._catalog.source import RecordSource
from .._order.choices import Choice
from .._schemas.decoder import Decoder, Payloads
from .._views.mapped import Transformed
from .._views.protocol import View
from .._views.selected import Selected
from .._views.stored import Stored
from .base import RecordDataset

Transform = Callable[[Any], Any]


class SourceDataset(RecordDataset):
    """Records from a source, through a decoder, through the user's transform."""

    def __init__(
        self,
        source: RecordSource,
        decoder: Decoder | None,
        transform: Transform | None,
        choice: Choice | None = None,
    ) -> None:
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be callable, got {transform!r}.")
        super().__init__()
        decoder = decoder or Payloads()
        self._stored, self.transform = Stored(source.only(decoder.keys), decoder), transform
        self._records: View = self._stored if choice is None else Selected(self._stored, choice)

    def _as_view(self) -> View:
        # Made each time, so that a shallow copy of the dataset can have a transform of its own.
        return Transformed(self._records, self._transform_step)

    def _transform_step(self) -> steps.Transform | None:
        return None if self.transform is None else steps.Transform(self.transform)

    def __len__(self) -> int:
        return len(self._records)

    def __repr__(self) -> str:
        source, decoder = self._stored.source, self._stored.decoder
        return f"{type(self).__name__}({len(self):,} records in {source!r}, {decoder!r})"
