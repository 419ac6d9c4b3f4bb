"""TFRecord framing, salvage and the block inflater."""

import io
import zlib
from collections import defaultdict
from contextlib import suppress

import numpy as np

from tests.fuzz.support import exact, in_memory
from tests.support import ORACLE, framed
from torchrecords import _kernels as native
from torchrecords._codecs.compression import CODECS
from torchrecords._codecs.cursor import START, DeflateCursor
from torchrecords._containers.scanned import Bounds, Findings, damage_in
from torchrecords._containers.tfrecord import TFRecordContainer
from torchrecords._errors import CorruptRecordError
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
    with suppress(CorruptRecordError):
        assert _scanned(data, skip_damage=False)[1] == []
    records, damage = _scanned(data, skip_damage=True)
    assert all(data[start:end] == framed(data[start + 12 : end - 4]) for start, end in records)
    edges = [edge for piece in sorted(records + damage) for edge in piece]
    assert [0, *edges[1::2]] == [*edges[::2], len(data)]
    _check_inflater(data)


def _scanned(data, skip_damage):
    """The (start, end) of each record, and of each damaged range."""
    spools = defaultdict(io.BytesIO)
    found = Findings("fuzz", spools, skip_damage)
    TFRecordContainer(skip_damage=skip_damage).scan(in_memory(data), found)
    found.close()
    sections = {name: np.frombuffer(spool.getvalue(), np.uint8) for name, spool in spools.items()}
    starts, sizes = Bounds.of(sections).extents(np.arange(found.count))
    records = list(zip(starts.tolist(), (starts + sizes).tolist(), strict=True))
    return records, [damage[:2] for damage in damage_in(sections)]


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
    cursor, plain = DeflateCursor(in_memory(data), CODECS["ZLIB"], START, native.BlockInflater), b""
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
