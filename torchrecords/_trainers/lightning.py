"""Lightning, which tells only a sampler the epoch, and ends an epoch by its count of steps."""

# ruff: noqa: SLF001 (a callback hears of an epoch only after its workers have started)

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .._order.position import Position
from .._order.progress import Progress
from .callers import callers

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_TRAINING_LOOPS = {f"{p}.loops.{n}_loop" for p in _PACKAGES for n in ("fit", "training_epoch")}
_OTHER_LOOPS = {f"{p}.loops.{n}_loop" for p in _PACKAGES for n in ("evaluation", "prediction")}
_DATA_HANDLERS = {f"{p}.utilities.combined_loader" for p in _PACKAGES}
_MODULES = _TRAINING_LOOPS | _OTHER_LOOPS | _DATA_HANDLERS


class Count(NamedTuple):
    """Where Lightning takes its next batch to be."""

    epoch: int
    batches_done: int = 0  # By the run that a checkpoint resumes in mid-epoch.


def is_loading() -> bool:
    """Whether Lightning itself is asking for data, and not a hook of the user's."""
    return any(callers(_DATA_HANDLERS))


def count() -> Count | None:
    """None unless Lightning is asking for data. Evaluation is always in epoch 0."""
    if loop := _fit_loop():
        return _count_of(loop)
    return Count(0) if is_loading() else None


def _fit_loop() -> Any:
    """The loop, if it is handling its training data."""
    is_handling_data = False
    for module, _, frame in callers(_MODULES):
        if module not in _DATA_HANDLERS:
            is_training = is_handling_data and module in _TRAINING_LOOPS
            return frame.f_locals["self"].trainer.fit_loop if is_training else None
        is_handling_data = True
    return None


def _unrestored(loop: Any) -> Any:
    """The loop's state, while the checkpoint is read and not yet restored.

    `estimated_stepping_batches` starts the loader at that time.
    """
    checkpoint = getattr(loop.trainer._checkpoint_connector, "_loaded_checkpoint", {})
    return checkpoint.get("loops", {}).get("fit_loop")


def _count_of(loop: Any) -> Count:
    """`current_epoch` lags until a resume is complete."""
    if saved := _unrestored(loop):
        epochs, batches = saved["epoch_progress"], saved["epoch_loop.batch_progress"]
    elif getattr(loop, "is_resuming", loop.restarting):
        epochs = loop.epoch_progress.state_dict()
        batches = loop.epoch_loop.batch_progress.state_dict()
    else:
        return Count(loop.trainer.current_epoch)
    is_open = epochs["total"]["started"] > epochs["total"]["processed"]
    epoch = epochs["current"]["processed"] + (is_open and batches["is_last_batch"])
    return Count(epoch, batches["current"]["processed"] * _resumes_mid_epoch(loop))


def _resumes_mid_epoch(loop: Any) -> bool:
    if saved := _unrestored(loop):
        batches, epochs = saved["epoch_loop.batch_progress"], saved["epoch_progress"]
        # With max_epochs, a run that max_steps stopped is not taken up in the same epoch.
        is_open = epochs["total"]["started"] > epochs["total"]["processed"]
        restarts = is_open or loop._iteration_based_training()
    else:
        batches, restarts = loop.epoch_loop.batch_progress.state_dict(), loop.restarting
    return bool(restarts and batches["total"]["processed"] and not batches["is_last_batch"])


class Follower:
    """Keeps a RecordLoader and Lightning's training loop at the same place."""

    def __init__(self, load: Callable[[Mapping[str, Any]], Progress]) -> None:
        self._load = load
        self._taken_state: object = None

    def start(
        self, loader: object, position: Position, steps_from: Callable[[Progress], int]
    ) -> Position | None:
        """Where the loader's iteration must start, if it is for the training loop.

        Lightning saves a loader's state, but leaves it unloaded after an epoch's end, and when it
        made the loader before the checkpoint was restored.
        """
        loop = _fit_loop()
        if loop is None:
            return None
        state, epoch = self._take_unloaded_state(loop, loader), _count_of(loop).epoch
        if state is None:
            return position.caught_up(epoch)
        if _resumes_mid_epoch(loop):
            return loaded(position.resumed(self._load(state)), steps_from).begun()
        try:
            saved = self._load(state)
        except ValueError:  # After an epoch's end, training may go on with other data.
            return position.resumed(position.start.at_epoch(epoch))
        return position.resumed(saved.at_epoch(saved.epoch + bool(saved.position)))

    def _take_unloaded_state(self, loop: Any, loader: object) -> Any:
        """There is a state for each of the loop's loaders that has one, in their order."""
        saved = _unrestored(loop)
        states = loop._combined_loader_states_to_load
        states = saved["state_dict"].get("combined_loader") if saved else states
        loaders = loop._combined_loader.flattened
        stateful = [one for one in loaders if hasattr(one, "load_state_dict")]
        if not states or len(stateful) != len(states) or loader not in stateful:
            return None
        state = states[place := stateful.index(loader)]
        if not saved:  # Before that, Lightning may yet load it into a new loader.
            states[place] = None
        if state is self._taken_state:
            return None
        self._taken_state = state
        return state


def loaded(position: Position, steps_from: Callable[[Progress], int]) -> Position:
    """What to make of a state that has just been loaded, if that was for the training loop."""
    loop, start = _fit_loop(), position.start
    if loop is None or not start.position:
        return position
    if not _resumes_mid_epoch(loop):  # limit_train_batches had ended that epoch.
        return position.resumed(start.at_epoch(start.epoch + 1))
    if len(loop._combined_loader.flattened) == 1:
        _set_batches_done(loop, steps_from(start.at_epoch(start.epoch)) - steps_from(start))
    return position


def _set_batches_done(loop: Any, done: int) -> None:
    """Steps may have another size than when they were counted."""
    if saved := _unrestored(loop):
        counters = saved["epoch_loop.batch_progress"]["current"]
    else:
        counters = vars(loop.epoch_loop.batch_progress.current)
    shift = done - counters["processed"]
    for name in ("ready", "started", "processed", "completed"):
        counters[name] += shift


def overruns_epoch() -> bool:
    """With max_steps it asks for one batch more of the epoch that its checkpoint had finished.

    That would be the next epoch's first, and it would then drop the rest of that epoch.
    """
    loop = _fit_loop()
    if not (loop and loop.restarting):
        return False
    return bool(loop.epoch_loop.batch_progress.current.completed >= loop.max_batches)
