"""Sending a batch from a worker in one piece.

torch gives every storage a shared-memory segment, passes its descriptor over a socket, and has both
processes fault its pages in. That takes longer than reading and parsing the batch.
"""

import os
import pickle
from contextlib import suppress
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

import torch
from torch.utils.data import get_worker_info

_FITS_THE_PIPE = 256 << 10


class Parcel(dict[str, Any]):
    """A batch inside a worker. It arrives as a plain dict."""


def speed_up_worker() -> None:
    """Called by whatever may be read in a DataLoader's worker."""


def for_the_trip(batch: Any) -> Any:
    return Parcel(batch) if type(batch) is dict and get_worker_info() else batch


class _Packer(pickle.Pickler):
    """Pickles a tensor as its bytes, which are written and read back without a further copy."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not torch.Tensor or value.layout != torch.strided or not value.is_cpu:
            return NotImplemented
        if value.requires_grad or value.is_quantized or value.is_nested or not value.numel():
            return NotImplemented
        flat = value.resolve_conj().resolve_neg().contiguous().as_strided([value.numel()], [1])
        memory = pickle.PickleBuffer(flat.view(torch.uint8).numpy().data)
        return _tensor_over, (memory, value.dtype, tuple(value.shape))


def _tensor_over(memory: bytearray, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.frombuffer(memory, dtype=dtype).view(shape)


class _Pieces(list[Any]):
    """A file that keeps what is written to it, uncopied."""

    write = list.append


def _pack(parcel: Parcel) -> tuple[Any, ...]:
    pieces = _Pieces()
    _Packer(pieces, 5).dump(dict(parcel))
    large = sum(memoryview(piece).nbytes for piece in pieces) > _FITS_THE_PIPE
    if large and hasattr(os, "memfd_create"):
        # An error on the queue's thread would leave the loader waiting, and the pipe always works.
        with suppress(OSError), open(os.memfd_create("torchrecords"), "wb") as file:
            file.writelines(pieces)
            file.flush()
            return _unpack, (DupFd(file.fileno()),)
    return pickle.loads, (b"".join(pieces),)


def _unpack(descriptor: Any) -> Any:
    with open(descriptor.detach(), "rb") as file:
        file.seek(0)
        return pickle.load(file)


ForkingPickler.register(Parcel, _pack)
