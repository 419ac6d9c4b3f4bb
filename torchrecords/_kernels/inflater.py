"""Inflating a step at a time: the twin of `native/inflater.c`."""

from importlib import import_module
from importlib.util import find_spec

# zlib-ng, a dependency where it has wheels, has the same calls at nearly twice the speed.
zlib = import_module("zlib_ng.zlib_ng" if find_spec("zlib_ng") else "zlib")

STREAM_END = -2
MID_BLOCK = -1


class BlockInflater:
    """One GZIP, ZLIB or raw stream. Only the C version sees where deflate blocks end."""

    def __init__(self, window_bits: int, history: bytes = b"") -> None:
        self._stream = zlib.decompressobj(window_bits, history)

    def inflate(self, data: bytes | memoryview, limit: int) -> tuple[bytes, int, int]:
        """Returns up to `limit` plain bytes, how much of `data` they took, and a state.

        The state is STREAM_END, MID_BLOCK or, where another block follows at once, the number of
        its bits in the last byte taken. Invalid data raises ValueError.
        """
        stream = self._stream
        try:
            plain = stream.decompress(data, limit)
        except zlib.error as error:
            raise ValueError(str(error).rpartition(": ")[2]) from None
        if stream.eof:
            return plain, len(data) - len(stream.unused_data), STREAM_END
        return plain, len(data) - len(stream.unconsumed_tail), MID_BLOCK
