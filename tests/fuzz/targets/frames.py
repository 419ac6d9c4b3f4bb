"""TFRecord framing, salvage and the block inflater."""

import io
import zlib
from itertools import pairwise

import numpy as np

from tests.fuzz.support import exact, in_memory
from tests.support import ORACLE, framed
from torchrecords import _kernels as native
from torchrecords._codecs.compression import CODECS
from torchrecords._codecs.cursor import START, Cursor
from torchrecords._containers import salvage, tfrecord
from torchrecords._kernels import frames


def check(data):
    """The kernels agree, salvage keeps sound records only, and the inflaters agree."""
    data = _with_headers(data)
    buffer, walks = exact(data), []
    for kernels in (native, frames):
        starts = np.zeros(len(data) // 32 + 1, np.int64)
        found = kernels.walk_frames(buffer, starts), kernels.find_header(buffer)
        sizes = (
            np.diff([*starts[: found[0][0]], len(data)]) if found[0][0] else np.array([len(data)])
        )
        sealed = exact(data)
        walks.append((found, starts.tolist(), kernels.seal_frames(sealed, sizes), sealed.tobytes()))
    assert walks[0] == walks[1]
    assert tfrecord.scan(in_memory(data), io.BytesIO()).offset <= len(data)
    position = 0
    for piece in salvage.salvage(in_memory(data)):
        edges = piece.edges.tolist() if isinstance(piece, salvage.Sound) else list(piece)
        assert position == edges[0] < edges[-1]
        if isinstance(piece, salvage.Sound):
            for start, end in pairwise(edges):
                assert data[start:end] == framed(data[start + 12 : end - 4])
        position = edges[-1]
    assert position == len(data)
    _check_inflater(data)


def _with_headers(data):
    """A fuzzer cannot guess CRCs, so 0xFE and a length stand for a sound header or record."""
    first, *rest = data.split(b"\xfe")
    for piece in rest:
        length, body = sum(piece[:1]) // 2, piece[1:]
        whole = sum(piece[:1]) % 2
        first += (
            framed(body[:length]) + body[length:] if whole else framed(bytes(length))[:12] + body
        )
    return first


def _check_inflater(data):
    cursor, plain = Cursor(in_memory(data), CODECS["ZLIB"], START, native.BlockInflater), b""
    try:
        while (
            not cursor.stream_start and (piece := cursor.step(300)) is not None and len(plain) < 1e5
        ):
            if not cursor.stream_start:
                plain += piece
    except ValueError:
        return
    assert (
        zlib.decompressobj().decompress(data, max(1, len(plain) - 1))
        == plain[: max(1, len(plain) - 1)]
    )


def seeds():
    files = sorted((ORACLE / "files").iterdir())
    return [b"\xfe\x05ab\xfe\x04cd", *(f.read_bytes() for f in files if f.stat().st_size < 400)]
