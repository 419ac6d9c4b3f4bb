"""Hugging Face's stock Trainer, which loads through Accelerate and knows nothing of packs."""

from collections.abc import Callable
from typing import Any

import torch

from .._views.protocol import View, descendants
from .callers import callers

_MODULES = {"transformers.trainer", "transformers.trainer_callback"}
_TRAINING = {"_run_epoch", "_inner_training_loop"}
_IGNORED_LABEL = -100
_OURS = "torchrecords.huggingface.Trainer"


def _loop() -> Any:
    """The frame of the Trainer's loop, if that is asking for data and no callback is."""
    for module, function, frame in callers(_MODULES):
        if function in _TRAINING or function == "evaluation_loop":
            return frame
        if module != "transformers.trainer":
            break
    return None


def epoch() -> int | None:
    """None unless a Trainer is asking for data. Evaluation is always in epoch 0."""
    frame = _loop()
    return None if frame is None else frame.f_locals.get("epoch", 0)


def holds_packs(view: View) -> bool:
    return any(inner.name == "pack" for inner in descendants(view))


def is_causal(model: Any) -> bool:
    """Whether it is one of transformers' models that predict each token from those before."""
    can_generate = getattr(model, "can_generate", None)
    return bool(can_generate and can_generate() and not model.config.is_encoder_decoder)


def keep_documents_apart(batch: Any) -> Any:
    """Makes a batch of packs give the loss of its documents, were each a sample of its own."""
    positions, mask = batch.get("position_ids"), batch.get("attention_mask")
    if positions is None:
        return batch
    # transformers tells documents apart by their positions only if there is no mask.
    if mask is not None and mask.ndim == 2 and not torch.any(positions[mask == 0]):
        del batch["attention_mask"]
    if "labels" in batch and batch["labels"].shape == positions.shape:
        # A document's first token would be predicted from the document before it.
        batch["labels"] = batch["labels"].masked_fill(positions == 0, _IGNORED_LABEL)
    return batch


class PackCollator:
    def __init__(self, collator: Callable[[list[Any]], Any]) -> None:
        self._collator = collator

    def __call__(self, samples: list[Any]) -> Any:
        return keep_documents_apart(self._collator(samples))


def obstacle_to_packs(model: Any, columns: list[str] | None, rows: int) -> str | None:
    """Why a causal model that takes `columns` would attend across a batch's documents."""
    if columns is not None and "position_ids" not in columns:
        return (
            f"{type(model).__name__} takes no position_ids, so it would attend across the "
            "documents of a pack. Use bucket() in place of pack()."
        )
    if rows > 1 and "flash" in (getattr(model.config, "_attn_implementation", None) or ""):
        return (
            "Under flash attention, transformers keeps a pack's documents apart only in a batch of "
            "one. Use a batch size of 1, with packs that many times longer."
        )
    return None


def admit(view: View, collate_fn: Any, rows: int | None, yields_batches: bool) -> str | None:
    """Readies the Trainer's loader for a dataset, or says why its batches would be wrong."""
    frame = _loop()
    if frame is None or rows is None:
        return None
    trainer = frame.f_locals["self"]
    # Unless remove_unused_columns=False, each loader has a wrapper of its own round the collator.
    is_wrapped = hasattr(collate_fn, "data_collator")
    collator = collate_fn.data_collator if is_wrapped else collate_fn
    is_stock = getattr(collator, "__module__", "").startswith("transformers.")
    if yields_batches and (is_stock or rows > 1):
        return (
            f"The Trainer would batch these whole batches again. Use {_OURS}, or give it single "
            "samples: a stream with no batch_size, and no bucket()."
        )
    if isinstance(collator, PackCollator) or not (is_causal(trainer.model) and holds_packs(view)):
        return None
    if not is_wrapped and not is_stock:
        return None  # The user's own collator sees segment_ids, and has taken the packs in hand.
    if not is_wrapped or getattr(trainer.args, "use_cache", False):
        setting = "use_cache=True" if is_wrapped else "remove_unused_columns=False"
        return (
            f"With {setting}, the Trainer would let a pack's documents run together. Leave that "
            f"argument out, or use {_OURS}."
        )
    if obstacle := obstacle_to_packs(trainer.model, collate_fn.signature_columns, rows):
        return obstacle
    trainer.model.config.use_cache = False  # As transformers 5 does. A cache hides the positions.
    collate_fn.data_collator = PackCollator(collator)
    return None
