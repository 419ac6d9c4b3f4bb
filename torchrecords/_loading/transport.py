"""Sending what a RecordLoader's worker delivers in one piece, through memory that is used again.

torch gives every storage a new named segment, passes its descriptor over a socket, and has both
processes fault its pages in. That takes longer than reading and parsing the batch. All else goes
through a pipe, whose reader waits for ever if the worker dies part-way through a message.
"""

import os
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.collate import collate_tensor_fn, default_collate_fn_map

from .._platform import ATOMIC_PIPE_BYTES
from .._trainers.dataloader import worker_result_queue
from .outbox import Outbox, receive

_WRITTEN_AT_ONCE = ATOMIC_PIPE_BYTES - 128  # To a pipe, with room for the queue's framing.
_COMMON = {torch.uint8, torch.int32, torch.int64, torch.float32, torch.bool}


def take_over_worker() -> None:
    """Only for a RecordLoader's own workers, as it replaces two things of torch's in them."""
    if queue := worker_result_queue():
        put = queue.put
        queue.put = lambda result: put(packed(result)[0])
        # In a worker torch stacks into a new named segment, which only its own transport gains by.
        if default_collate_fn_map[torch.Tensor] is collate_tensor_fn:
            default_collate_fn_map[torch.Tensor] = _stack


def _stack(tensors: Sequence[torch.Tensor], *, collate_fn_map: Any = None) -> Any:
    if tensors[0].is_nested or tensors[0].layout != torch.strided:
        return collate_tensor_fn(tensors)  # Which says why it cannot.
    return torch.stack(list(tensors))


def packed(value: Any) -> tuple[object, int]:
    """Something small that a worker's parent unpickles as `value` is now, and the bytes it took.

    What is packed must be unpickled in the same order.
    """
    try:
        pieces = _pickled(value)
    except Exception as error:  # The queue's own thread would leave the loop waiting.
        pieces = _pickled(_Call(_refuse, (repr(error),)))
    size = sum(map(len, pieces))
    if size > _WRITTEN_AT_ONCE:
        with suppress(OSError):  # Out of descriptors or of memory. The pipe always works.
            return _Call(receive, _outbox(os.getpid()).put(pieces)), size
    return _Call(pickle.loads, (b"".join(pieces),)), size


@cache
def _outbox(process: int) -> Outbox:
    return Outbox()


def _refuse(reason: str) -> None:
    raise pickle.PicklingError(
        f"A DataLoader worker could not send its batch: {reason}. Return only what can be pickled, "
        "or use num_workers=0."
    )


class _Call:
    """Unpickles as what the function returns."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


class _Pieces(list[memoryview]):
    """A file that keeps what is written to it, uncopied."""

    def write(self, data: Any) -> None:
        self.append(pickle.PickleBuffer(data).raw())


def _pickled(value: Any) -> list[memoryview]:
    pieces = _Pieces()
    _Pickler(pieces, 5).dump(value)
    return pieces


class _Pickler(ForkingPickler):
    """Pickles tensors on the CPU as their bytes, and the rest as the queue would."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and not value.flags.writeable:
            return value.copy().__reduce_ex__(5)  # This protocol would keep it read-only.
        if type(value) is torch.UntypedStorage and value.device.type == "cpu" and value.nbytes():
            return _storage_over, (_bytes_of(torch.empty(0, dtype=torch.uint8).set_(value)),)
        if type(value) is not torch.Tensor or value.layout != torch.strided or not value.is_cpu:
            return NotImplemented
        if value.requires_grad or value.is_quantized or value.is_nested:
            return NotImplemented
        # Not by its storage, which may hold many batches.
        if value.dtype in _COMMON and value.is_contiguous() and value.numel():
            array = value.numpy(force=True)  # NumPy takes a fraction of the time of torch's views.
            return _tensor_from, (pickle.PickleBuffer(array.data), array.dtype.char, array.shape)
        dense = value.resolve_conj().resolve_neg()
        if not dense.is_contiguous():
            dense = dense.clone()  # Closes any gaps, and keeps an order such as channels-last.
        return _tensor_over, (_bytes_of(dense), dense.dtype, tuple(dense.shape), dense.stride())


def _bytes_of(dense: torch.Tensor) -> pickle.PickleBuffer:
    flat = dense.as_strided([dense.numel()], [1])
    return pickle.PickleBuffer(flat.view(torch.uint8).numpy().data)


def _tensor_from(memory: bytearray, dtype: str, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(np.ndarray(shape, dtype, memory))


def _tensor_over(
    memory: bytearray, dtype: torch.dtype, shape: tuple[int, ...], strides: tuple[int, ...]
) -> torch.Tensor:
    if not memory:
        return torch.empty(shape, dtype=dtype)
    return torch.frombuffer(memory, dtype=dtype).as_strided(shape, strides)


def _storage_over(memory: bytearray) -> torch.UntypedStorage:
    return torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
