"""Sending a batch from a worker in one piece.

torch gives every storage a shared-memory segment and passes its descriptor over a socket, which
takes longer than reading and parsing a small batch.
"""

import io
import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

_FITS_THE_PIPE = 256 << 10
_ALIGNMENT = 64


class Parcel(dict[str, Any]):
    """A batch inside a worker. It arrives as a plain dict."""


def for_the_trip(batch: Any) -> Any:
    return Parcel(batch) if type(batch) is dict and get_worker_info() else batch


class _Packer(pickle.Pickler):
    """Pickles tensors as out-of-band buffers."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not torch.Tensor or value.layout != torch.strided or not value.is_cpu:
            return NotImplemented
        if value.requires_grad or value.is_quantized or value.is_nested or not value.numel():
            return NotImplemented
        flat = value.resolve_conj().resolve_neg().contiguous().as_strided([value.numel()], [1])
        memory = pickle.PickleBuffer(flat.view(torch.uint8).numpy().data)
        return _tensor_over, (memory, value.dtype, tuple(value.shape))


def _tensor_over(memory: Any, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    # Each gets a storage of its own, as torch.save refuses one that is viewed as several types.
    return torch.frombuffer(memory, dtype=dtype).view(shape)


def _pack(parcel: Parcel) -> tuple[Any, ...]:
    stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _Packer(stream, 5, buffer_callback=buffers.append).dump(dict(parcel))
    pieces = [stream.getbuffer(), *(buffer.raw() for buffer in buffers)]
    spans, size = [], 0
    for piece in pieces:
        spans.append((size, size + len(piece)))
        size += len(piece) + -len(piece) % _ALIGNMENT
    carrier = _carrier(size)
    memory = np.asarray(carrier)
    for piece, (start, end) in zip(pieces, spans, strict=True):
        memory[start:end] = np.frombuffer(piece, np.uint8)
    return _unpack, (carrier, spans)


def _carrier(size: int) -> torch.Tensor | bytearray:
    if size > _FITS_THE_PIPE:
        try:
            storage = torch.UntypedStorage._new_shared(size)  # type: ignore[no-untyped-call]
            return torch.empty(0, dtype=torch.uint8).set_(storage)
        except RuntimeError:
            pass  # Shared memory is full. An error on this thread would leave the loader waiting.
    return bytearray(size)


def _unpack(carrier: torch.Tensor | bytearray, spans: list[tuple[int, int]]) -> Any:
    memory = np.asarray(carrier)
    stream, *buffers = (memory[start:end].data for start, end in spans)
    return pickle.loads(stream, buffers=buffers)


ForkingPickler.register(Parcel, _pack)
