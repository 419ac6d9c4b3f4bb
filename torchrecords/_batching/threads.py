"""Keeping torch's own threads from competing with ours."""

import threading
from collections.abc import Callable

import torch


def one_torch_thread() -> Callable[[], None] | None:
    """What a new thread calls so that torch runs its operations on that thread alone."""
    before = torch.get_num_threads()
    if before == 1:
        return None
    turn = threading.Lock()

    def limit() -> None:
        # The setting belongs to the calling thread, but also becomes the default for threads that
        # have yet to use torch. Another thread can put that back without undoing ours.
        with turn:
            torch.get_num_threads()
            torch.set_num_threads(1)
            restorer = threading.Thread(target=torch.set_num_threads, args=[before])
            restorer.start()
            restorer.join()

    return limit
