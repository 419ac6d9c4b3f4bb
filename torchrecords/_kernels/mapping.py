"""A file's bytes as a buffer that cannot kill the process: the twin of `native/mapping.c`."""

from .._platform import read_at


class Mapping(bytes):
    """The first `size` bytes of an open file. Python cannot survive SIGBUS, so this one is a copy.

    The C version maps the file, and so shows later writes to it.
    """

    torn = False  # Whether a page could not be read. From then on the C version is all zeros.

    def __new__(cls, descriptor: int, size: int) -> "Mapping":
        data = bytearray()
        while piece := read_at(descriptor, size - len(data), len(data)):
            data += piece
        return super().__new__(cls, data)

    @staticmethod
    def guard() -> None:
        """Call before reading any mapping: torch's workers and others replace SIGBUS's handler."""
