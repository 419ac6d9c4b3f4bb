"""Hugging Face's Trainer, with its data loaded by a RecordLoader. It needs transformers."""

import json
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import transformers
from transformers.trainer_pt_utils import find_batch_size
from transformers.trainer_utils import get_last_checkpoint

from ._datasets.base import RecordDataset, view_of
from ._loading.iterable import IterableRecordDataset, rebatched, shared_with_loaders
from ._loading.loader import RecordLoader, steps_left
from ._trainers.resuming import Resume
from ._trainers.transformers import is_causal, keep_documents_apart, obstacle_to_packs

__all__ = ["Trainer"]

_STATE = "LoaderState"  # Among the callbacks' states in a checkpoint's trainer_state.json.


class Trainer(transformers.Trainer):  # type: ignore[misc, unused-ignore]
    """A `transformers.Trainer` whose ranks each read only their own share, and resume by seeking.

    It takes a stream, or a map-style dataset, which it shuffles as a stream. A checkpoint resumes
    on any number of ranks and with any batch size. Other datasets are loaded as usual.
    """

    keeps_documents_apart = True  # So that the stock Trainer's workaround stays out of it.

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._saved_run: Mapping[str, Any] | None = None
        self._resume: Resume | None = None
        self._loader: _Loader | None = None
        self._evaluation_loaders: dict[int, tuple[object, _Loader]] = {}
        self._rows_of_loss: int | None = None
        # First, so that the other callbacks see the true global_step.
        self.callback_handler.callbacks.insert(0, _Hooks(self._on_train_begin, self._on_step_end))

    def train(self, resume_from_checkpoint: Any = None, *arguments: Any, **options: Any) -> Any:
        folder = resume_from_checkpoint
        if folder is True:
            folder = get_last_checkpoint(self.args.output_dir)
        self._saved_run = None
        if folder and os.path.isfile(path := os.path.join(folder, "trainer_state.json")):
            with open(path, encoding="utf-8") as file:
                self._saved_run = json.load(file)
        return super().train(resume_from_checkpoint, *arguments, **options)

    # Loaders.

    def get_train_dataloader(self) -> Any:
        stream = self._as_stream(self.train_dataset, is_training=True)
        if stream is None:
            self._loader = None
            return super().get_train_dataloader()
        if not self.args.auto_find_batch_size:  # transformers 4 would take the checkpoint's.
            self._train_batch_size = self.args.train_batch_size
        self._loader = self._load(stream, self._train_batch_size)
        return self._loader

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(dataset, str):
            dataset = self.eval_dataset[dataset]
        loader = self._for_evaluation(dataset)
        return super().get_eval_dataloader(eval_dataset) if loader is None else loader

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        loader = self._for_evaluation(test_dataset)
        return super().get_test_dataloader(test_dataset) if loader is None else loader

    def num_examples(self, dataloader: Any) -> int:
        if isinstance(dataloader, _Loader):
            return len(view_of(dataloader.stream.dataset))
        return int(super().num_examples(dataloader))

    def _as_stream(self, dataset: Any, is_training: bool) -> IterableRecordDataset | None:
        if isinstance(dataset, IterableRecordDataset):
            return dataset
        args = self.args
        sampling = getattr(args, "train_sampling_strategy", "random")
        has_own_sampler = (
            sampling != "random"
            or getattr(args, "group_by_length", False)
            or type(self)._get_train_sampler is not Trainer._get_train_sampler  # noqa: SLF001
        )
        is_plain = getattr(type(dataset), "__getitem__", None) is RecordDataset.__getitem__
        if not is_plain or (is_training and has_own_sampler):
            return None
        seed = args.seed if args.data_seed is None else args.data_seed
        return IterableRecordDataset(dataset, shuffle=is_training, seed=seed)

    def _for_evaluation(self, dataset: Any) -> "_Loader | None":
        if id(dataset) not in self._evaluation_loaders:
            if (stream := self._as_stream(dataset, is_training=False)) is None:
                return None
            loader = self._load(stream, self.args.eval_batch_size)
            if not loader.persistent_workers:
                return loader
            self._evaluation_loaders[id(dataset)] = dataset, loader
        (loader := self._evaluation_loaders[id(dataset)][1]).set_epoch(0)
        return loader

    def _load(self, stream: IterableRecordDataset, batch_size: int) -> "_Loader":
        """A stream's own batch_size and collate_fn come before the Trainer's."""
        pipeline, args = shared_with_loaders(stream)[0], self.args
        schedule, collate_fn = pipeline.schedule, pipeline.collate_fn
        has_batches = pipeline.is_batched or schedule.view.yields_batches
        if has_batches:
            batch_size = schedule.batch
        columns = self._columns_taken()
        mends_packs = schedule.view.holds_packs and is_causal(self.model)
        if mends_packs and (obstacle := obstacle_to_packs(self.model, columns, batch_size)):
            raise ValueError(obstacle)
        if collate_fn is None and self._needs_collator(has_batches):
            collate_fn = self._get_collator_with_removed_columns(self.data_collator)
            columns = None
        # With "keep", the ranks that take the last step would wait for those that do not.
        remainder = "even" if schedule.remainder == "keep" else schedule.remainder
        stream = rebatched(
            stream,
            None if schedule.view.yields_batches else batch_size,
            collate_fn,
            "drop" if args.dataloader_drop_last else remainder,
        )
        loader = _Loader(
            stream,
            collate_fn=partial(_as_model_inputs, columns),
            num_workers=args.dataloader_num_workers,
            pin_memory=args.dataloader_pin_memory,
            persistent_workers=args.dataloader_persistent_workers,
            prefetch_factor=args.dataloader_prefetch_factor,
            multiprocessing_context=getattr(args, "dataloader_multiprocessing_context", None),
        )
        loader.set_epoch(0)
        return self.accelerator.prepare_data_loader(loader)  # type: ignore[no-any-return]

    def _columns_taken(self) -> list[str] | None:
        if not self.args.remove_unused_columns:
            return None
        self._set_signature_columns_if_needed()
        return list(self._signature_columns)

    def _needs_collator(self, has_batches: bool) -> bool:
        """The dataset's own batching, which honours `Feature(pad=)`, stands in for the defaults."""
        if type(self.data_collator) is transformers.DataCollatorWithPadding:
            return not has_batches
        return self.data_collator is not transformers.default_data_collator

    # Packs.

    def get_batch_samples(self, epoch_iterator: Any, *arguments: Any, **options: Any) -> Any:
        """Labels are masked before they are counted."""
        batches = map(self._with_documents_apart, epoch_iterator)
        return super().get_batch_samples(batches, *arguments, **options)

    def _with_documents_apart(self, batch: Any) -> Any:
        if not is_causal(self.model) or "position_ids" not in batch:
            return batch
        batch = keep_documents_apart(batch)
        if "use_cache" in (self._columns_taken() or ["use_cache"]):
            batch["use_cache"] = False  # With a cache, transformers does not look at positions.
        return batch

    # Evaluation, in which the ranks' batches may differ in size.

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(dataloader, _Loader):
            return super().evaluation_loop(dataloader, *arguments, **options)
        self.gather_function = self._gather
        output = super().evaluation_loop(dataloader, *arguments, **options)
        return output._replace(num_samples=self.num_examples(dataloader))

    def prediction_step(self, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        rows, inputs = find_batch_size(inputs), self._with_documents_apart(inputs)
        outputs = super().prediction_step(model, inputs, *arguments, **options)
        self._rows_of_loss = None if outputs[0] is None else rows
        return outputs

    def _gather(self, data: Any) -> Any:
        if self._rows_of_loss is not None:  # The loss comes first, repeated for a full batch.
            data, self._rows_of_loss = data[:1].repeat(self._rows_of_loss), None
        return self.accelerator.gather_for_metrics(data, self.args.eval_use_gather_object)

    # Resuming. The Trainer finds its place by counting steps, which may have had another size.

    def set_initial_training_values(self, args: Any, *rest: Any, **options: Any) -> Any:
        epochs, *others, max_steps = super().set_initial_training_values(args, *rest, **options)
        run, loader, self._resume = self._saved_run, self._loader, None
        if loader is None or run is None or args.ignore_data_skip:
            return epochs, *others, max_steps
        _take_up(loader, run)
        resume = self._resume = Resume(
            run["global_step"],
            loader.epoch,
            steps_left(loader) or len(loader),
            len(loader),
            args.gradient_accumulation_steps,
        )
        if args.max_steps > 0:
            return resume.epochs(max_steps), *others, max_steps
        return epochs, *others, resume.max_steps(max_steps)

    def _load_callback_state(self) -> None:
        """The Trainer's last call before it divides `global_step` by an epoch's steps."""
        self.state.stateful_callbacks.pop(_STATE, None)
        super()._load_callback_state()
        if self._resume:
            self.state.global_step = self._resume.equivalent_step

    def _on_train_begin(self) -> None:
        if self._resume and self._loader is not None:
            self.state.train_batch_size = self._train_batch_size
            self._loader.resume, step = self._resume, self._resume.global_step
            self.state.global_step = self._globalstep_last_logged = self._initial_global_step = step

    def _on_step_end(self) -> None:
        if self._loader is not None:
            self.state.stateful_callbacks[_STATE] = {"loader": self._loader.state_dict()}


class _Hooks(transformers.TrainerCallback):  # type: ignore[misc, unused-ignore]
    def __init__(self, on_train_begin: Callable[[], None], on_step_end: Callable[[], None]) -> None:
        self._on_train_begin, self._on_step_end = on_train_begin, on_step_end

    def on_train_begin(self, *arguments: Any, **options: Any) -> None:
        self._on_train_begin()

    def on_step_end(self, *arguments: Any, **options: Any) -> None:
        self._on_step_end()


class _Loader(RecordLoader):
    resume: Resume | None = None

    def __len__(self) -> int:
        """transformers 4 asks in each epoch, and ends an accumulation only at that many batches."""
        if self.resume and self.epoch == self.resume.epoch:
            return self.resume.batches_skipped + self.resume.batches_left
        return super().__len__()


def _take_up(loader: RecordLoader, run: Mapping[str, Any]) -> None:
    """Puts the loader where the run in a trainer_state.json stands."""
    if saved := (run.get("stateful_callbacks") or {}).get(_STATE):
        loader.load_state_dict(saved["loader"])
    elif float(epoch := run["epoch"] or 0).is_integer():
        loader.set_epoch(int(epoch))
    else:
        raise ValueError(
            "Another Trainer saved this checkpoint in mid-epoch, so it does not say which records "
            "are left. Finish the epoch with that Trainer, or pass ignore_data_skip=True to start "
            "the epoch again."
        )


def _as_model_inputs(columns: list[str] | None, batch: Any) -> Any:
    """What the Trainer's own collators do besides batching."""
    if not isinstance(batch, Mapping):
        return batch
    kept = {key: value for key, value in batch.items() if columns is None or key in columns}
    for alias in ("label", "label_ids"):
        if alias in kept:
            kept["labels"] = kept.pop(alias)
    return kept
