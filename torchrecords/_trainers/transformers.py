"""Hugging Face's stock Trainer, which loads through Accelerate and knows nothing of packs."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .._batching.by_keys import carried_layout, collate_by_keys
from .callers import callers

_MODULE = "transformers.trainer"
_LOOPS = {"_run_epoch", "_inner_training_loop", "evaluation_loop"}
_LOADERS = ("accelerate.", "torch.", "torchrecords.")
_IGNORED_LABEL = -100
_OURS = "torchrecords.huggingface.Trainer"


def is_imported() -> bool:
    return _MODULE in sys.modules


def _loop() -> Any:
    """The frame of the Trainer's loop, if that is asking for data, and no hook of the user's is."""
    if not is_imported():
        return None
    is_loading = False
    for module, function, frame in callers():
        if module == _MODULE and function in _LOOPS:
            return frame if is_loading else None
        is_loading = function == "get_batch_samples" or module.startswith(_LOADERS)
    return None


def epoch() -> int | None:
    """None unless a Trainer is asking for data. Evaluation is always in epoch 0."""
    frame = _loop()
    return None if frame is None else frame.f_locals.get("epoch", 0)


def obstacle_to_resuming() -> str | None:
    """The Trainer works out its place from the number of steps, whatever their size was."""
    frame = _loop()
    known = frame.f_locals if frame else {}
    if not known.get("resume_from_checkpoint") or known["epoch"] != known["epochs_trained"]:
        return None
    trainer, steps = known["self"], known["steps_in_epoch"]
    done = known["epoch"] * steps + known["steps_trained_in_current_epoch"]
    if trainer.args.ignore_data_skip or abs(trainer.state.epoch * steps - done) < 1e-3:
        return None
    return (
        "The checkpoint was saved with another number of steps in an epoch, so the Trainer would "
        f"repeat or lose records. Keep ranks x batch size as it was, or train with {_OURS}."
    )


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


def obstacle_to_packs(model: Any, columns: list[str] | None, rows: int) -> str | None:
    """Why a causal model that takes `columns` would attend across documents, in `rows` packs."""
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


def admit(collate_fn: Any, rows: int | None, holds_packs: bool, yields_batches: bool) -> str | None:
    """Readies the Trainer's loader for a dataset, or says why its batches would be wrong.

    Unless `remove_unused_columns` is off, each loader has a wrapper of its own round the Trainer's
    collator, so that is where ours goes.
    """
    frame = _loop()
    if frame is None or rows is None:
        return None
    trainer, is_wrapped = frame.f_locals["self"], hasattr(collate_fn, "signature_columns")
    collator = collate_fn.data_collator if is_wrapped else collate_fn
    if isinstance(collator, _Collator):
        return None
    is_stock = getattr(collator, "__module__", "").startswith("transformers.")
    if yields_batches and (is_stock or rows > 1):
        return (
            f"The Trainer would batch these whole batches again. Use {_OURS}, or give it single "
            "samples: a stream with no batch_size, and no bucket()."
        )
    mends_packs = holds_packs and is_causal(trainer.model)
    columns = collate_fn.signature_columns if is_wrapped else None
    if mends_packs and (obstacle := obstacle_to_packs(trainer.model, columns, rows)):
        return obstacle
    # A collator of the user's own that is shown segment_ids has taken the packs in hand.
    if mends_packs and (is_wrapped or is_stock) and not hasattr(trainer, "keeps_documents_apart"):
        if not is_wrapped or getattr(trainer.args, "use_cache", False):
            setting = "use_cache=True" if is_wrapped else "remove_unused_columns=False"
            return (
                f"With {setting}, the Trainer would let a pack's documents run together. Leave "
                f"that argument out, or use {_OURS}."
            )
        trainer.model.config.use_cache = False  # As transformers 5 does. A cache hides positions.
    if is_wrapped:
        pads = collator is sys.modules["transformers.data.data_collator"].default_data_collator
        collate_fn.data_collator = _Collator(collator, pads, mends_packs)
        collate_fn._remove_columns = partial(_only, columns)  # noqa: SLF001
    return None


class _Collator:
    def __init__(self, collator: Callable[[list[Any]], Any], pads: bool, mends_packs: bool) -> None:
        self._collator, self._pads, self._mends_packs = collator, pads, mends_packs

    def __call__(self, samples: list[Any]) -> Any:
        batch = self._collator(_padded(samples) if self._pads else samples)
        return keep_documents_apart(batch) if self._mends_packs else batch


def _only(columns: Any, sample: Any) -> Any:
    """As the Trainer removes columns, but the sample keeps its declared padding."""
    if not isinstance(sample, dict):
        return sample
    sample = sample.copy()
    for key in sample.keys() - set(columns):
        del sample[key]
    return sample


def _padded(samples: list[Any]) -> list[Any]:
    layout = carried_layout(samples)
    keys = [key for key, how in layout.items() if how.pad is not None and key in samples[0]]
    if not keys:
        return samples
    padded = collate_by_keys([{key: sample[key] for key in keys} for sample in samples], layout)
    return [{**one, **{key: padded[key][row] for key in keys}} for row, one in enumerate(samples)]
