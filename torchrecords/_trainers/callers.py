"""The one look at the call stack: no loader or trainer tells a dataset who is asking."""

import inspect
import sys
import threading
from collections.abc import Container, Iterator
from types import FrameType
from typing import Any


def callers(
    modules: Container[str] | None = None, *, on_main_thread: bool = False
) -> Iterator[tuple[str, str, FrameType]]:
    """The module, function and frame of each caller in `modules`, the nearest first."""
    frame = inspect.currentframe()
    frame = frame and frame.f_back
    if on_main_thread and (main := threading.main_thread()) is not threading.current_thread():
        frame = sys._current_frames().get(main.ident or 0)  # noqa: SLF001
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if modules is None or module in modules:
            yield module, frame.f_code.co_name, frame
        frame = frame.f_back


def calling_object(module: str, function: str | None = None) -> Any:
    """`self` in the nearest calling method of that module, or None."""
    for _, name, frame in callers({module}):
        if function in (None, name) and (caller := frame.f_locals.get("self")) is not None:
            return caller
    return None
