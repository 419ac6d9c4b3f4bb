"""Memory that processes can share, and that no kill can leave behind."""

import os
import tempfile
from io import FileIO


def memory_file() -> FileIO:
    """An empty file with no name. It takes nothing from /dev/shm, which containers keep small."""
    if hasattr(os, "memfd_create"):
        return FileIO(os.memfd_create("torchrecords"), "r+")
    return tempfile.TemporaryFile(buffering=0)
