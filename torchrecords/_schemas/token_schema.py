"""Records that are bare integer tokens, as Megatron's documents are."""

from typing import Any

import numpy as np

from .._containers.megatron import TOKENS
from .._containers.records import Records
from .._kernels.arrays import offsets_of
from .columns import Varying
from .decoder import Decoder
from .guess import Guess
from .schema import Description, FeatureSummary, Schema
from .survey import sample_numbers

_MOST_SAMPLED = 10_000_000


class TokenDecoder(Decoder):
    """Gives int64, whatever integers are stored."""

    def __init__(self, stored: str) -> None:
        self._stored = np.dtype(stored).newbyteorder("<")

    def __repr__(self) -> str:
        return f"tokens stored as {self._stored.name}"

    def __call__(self, records: Records) -> dict[str, Varying]:
        tokens = records.joined().view(self._stored).astype(np.int64, copy=False)
        return {TOKENS: Varying(tokens, offsets_of(records.sizes // self._stored.itemsize))}


class TokenSchema(Schema):
    """The source's `schema` is the name of the stored type."""

    def describe(self, most: int | None) -> Description:
        looked_at, extremes = 0, []
        for numbers in sample_numbers(self.source, most or _MOST_SAMPLED):
            lengths = self.source.lengths(numbers)
            looked_at += len(numbers)
            extremes += [int(lengths.min()), int(lengths.max())]
        length = min(extremes, default=0), max(extremes, default=0)
        features = {TOKENS: FeatureSummary(self.source.schema, length, 1.0)}
        return Description("Megatron document", looked_at, features)

    def features(self, most: int | None) -> dict[str, Guess]:
        return {TOKENS: Guess("int64", (None,))}

    def value(self, record: Records) -> Any:
        return {TOKENS: TokenDecoder(self.source.schema)(record)[TOKENS].values}

    def decoder(self, key: str) -> Decoder:
        return TokenDecoder(self.source.schema)
