"""What the targets share."""

from types import SimpleNamespace

import numpy as np


def exact(data):
    """A copy with no spare byte after it, so that AddressSanitizer sees any overrun."""
    return np.frombuffer(data, np.uint8).copy()


def in_memory(data):
    def read(offset, size):
        return data[offset : offset + max(0, size)]

    return SimpleNamespace(name="fuzz", size=len(data), remote=False, read=read)
