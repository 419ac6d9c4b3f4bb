"""Ragged: a batch of rows that differ in length."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch

# torch has few kernels for its wide unsigned types, and moving bits needs no sign.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


class Ragged:
    """Row i is `values[offsets[i] : offsets[i + 1]]`.

    `values` is itself a Ragged for a sequence whose steps differ in length.
    """

    __module__ = "torchrecords"
    __slots__ = ("offsets", "values")

    def __init__(self, values: "torch.Tensor | Ragged", offsets: torch.Tensor) -> None:
        if offsets.ndim != 1 or not len(offsets):
            raise ValueError(f"offsets needs one entry more than there are rows, got {offsets!r}.")
        self.values, self.offsets = values, offsets

    @property
    def lengths(self) -> torch.Tensor:
        return self.offsets.diff()

    def padded(self, value: Any = 0) -> torch.Tensor:
        """A dense tensor of shape (rows, longest, ...), filled up with `value`."""
        rows = _tight(self)
        values = rows.padded(value) if isinstance(rows, Ragged) else rows
        lengths = self.lengths
        longest = int(lengths.max()) if len(self) else 0
        out = values.new_full((len(self), longest, *values.shape[1:]), value)
        filled = torch.arange(longest, device=lengths.device) < lengths[:, None]
        if signed := _SIGNED.get(values.dtype):
            out.view(signed)[filled] = values.view(signed)
        else:
            out[filled] = values
        return out

    def nested(self) -> torch.Tensor:
        """A nested tensor with the jagged layout, over the same memory."""
        if isinstance(self.values, Ragged):
            raise ValueError(
                "A nested tensor has one ragged axis, and this has more. Use padded()."
            )
        return torch.nested.nested_tensor_from_jagged(self.values, self.offsets)

    def unbind(self) -> tuple[Any, ...]:
        """The rows, as views."""
        return tuple(_between(self.values, a, b) for a, b in pairwise(self.offsets.tolist()))

    def to(self, *args: Any, **kwargs: Any) -> "Ragged":
        """As `Tensor.to`. The offsets follow to the device, and stay integers."""
        values = self.values.to(*args, **kwargs)
        device = (values.offsets if isinstance(values, Ragged) else values).device
        return Ragged(
            values, self.offsets.to(device, non_blocking=kwargs.get("non_blocking", False))
        )

    def pin_memory(self) -> "Ragged":
        return Ragged(self.values.pin_memory(), self.offsets.pin_memory())

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int | slice) -> Any:
        """One row, or for a slice a Ragged. Both are views, unless the slice has a step."""
        chosen = range(len(self))[row]
        if isinstance(chosen, int):
            return _between(self.values, *self.offsets[chosen : chosen + 2].tolist())
        if chosen.step == 1 or not chosen:
            start = max(0, chosen.start)
            return _between(self, start, start + len(chosen))
        return ragged_of([self[number] for number in chosen])

    def __repr__(self) -> str:
        return f"Ragged(values={self.values!r}, offsets={self.offsets!r})"


def ragged_of(rows: Sequence[Any]) -> Ragged:
    values = _joined(rows)
    device = (values.offsets if isinstance(values, Ragged) else values).device
    return Ragged(values, torch.tensor([0, *map(len, rows)], device=device).cumsum(0))


def _tight(ragged: Ragged) -> "torch.Tensor | Ragged":
    return _between(ragged.values, int(ragged.offsets[0]), int(ragged.offsets[-1]))


def _between(values: "torch.Tensor | Ragged", start: int, stop: int) -> "torch.Tensor | Ragged":
    if not isinstance(values, Ragged):
        return values[start:stop]
    offsets = values.offsets[start : stop + 1]
    return Ragged(_between(values.values, int(offsets[0]), int(offsets[-1])), offsets - offsets[0])


def _joined(parts: Sequence[Any]) -> "torch.Tensor | Ragged":
    if not isinstance(parts[0], Ragged):
        return torch.cat(list(parts))
    lengths = torch.cat([parts[0].offsets.new_zeros(1), *(part.lengths for part in parts)])
    return Ragged(_joined([_tight(part) for part in parts]), lengths.cumsum(0))
