"""What must hold for any input. The fuzzer and the seeded tests call the same functions."""

import io
import json
import struct
import zlib
from functools import cache
from itertools import pairwise
from types import SimpleNamespace

import crc32c
import numpy as np

from tests.support import GOLDEN, ORACLE, example, framed
from torchrecords import _kernels as native
from torchrecords._codecs.compression import CODECS
from torchrecords._codecs.cursor import START, Cursor
from torchrecords._codecs.inflated import Inflated
from torchrecords._errors import CorruptRecordError, RowError
from torchrecords._features.example import ExampleDecoder
from torchrecords._features.spec import Feature
from torchrecords._features.survey import kinds_in
from torchrecords._formats import salvage, tfrecord
from torchrecords._formats.records import Records
from torchrecords._index.file import Index, UnusableIndexError
from torchrecords._kernels import examples, frames

KEYS = (b"x", b"s", b"", b"a key of some length")
WANTED = [
    examples.Wanted(section, key, kind, 2)
    for section in (1, 2)
    for key in KEYS
    for kind in (1, 2, 3)
]
DECODERS = [
    ExampleDecoder(
        {"x": Feature("int8", (None, 2))}, {"s": Feature("int64", (2,), default=[0, 0])}
    ),
    ExampleDecoder({"x": Feature("float16", (2,), default=[1, 2])}, {"s": Feature(str, (None,))}),
    ExampleDecoder({"x": Feature("int16", (None,), raw=True)}, {}),
]


def exact(data):
    """A copy with no spare byte after it, so that AddressSanitizer sees any overrun."""
    return np.frombuffer(data, np.uint8).copy()


def in_memory(data):
    def read(offset, size):
        return data[offset : offset + max(0, size)]

    return SimpleNamespace(name="fuzz", size=len(data), remote=False, read=read)


def check_examples(data):
    """The kernels agree, and the layer above them raises nothing but its own error."""
    records = Records(exact(data), np.array([0, 0]), np.array([len(data)] * 2))
    wanted = tuple(WANTED[len(data) % 5 :: 1 + len(data) % 4])
    results = [
        parse(records.buffer, records.starts, records.sizes, wanted)
        for parse in (native.parse_examples, examples.parse_examples)
    ]
    ours, twins = (r if isinstance(r, int) else [list(map(bytes, c)) for c in r] for r in results)
    assert ours == twins
    kinds_in(records, 0)
    try:
        DECODERS[len(data) % 3](records)
    except RowError as error:
        assert error.row == 0


def check_frames(data):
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
            plain += piece * (not cursor.stream_start)
    except ValueError:
        return
    assert (
        zlib.decompressobj().decompress(data, max(1, len(plain) - 1))
        == plain[: max(1, len(plain) - 1)]
    )


@cache
def _golden_data():
    return (GOLDEN / "v1" / "records.gz").read_bytes()


def check_index(data):
    """Any index is refused or can be used safely, even if its checksums have been made right."""
    for candidate in (data, _with_checksums(data)):
        try:
            index = Index(exact(candidate))
        except UnusableIndexError:
            continue
        assert index.damage.shape[1] == 2
        index.is_sound()
        if {"offsets", "extents"} & index.sections.keys() and index.records:
            bounds, stride = index.bounds
            last = np.array([(index.records - 1) * stride])
            Records.gathered([bounds], np.array([0]), last, np.array([16]))
        if codec := CODECS.get(index.summary.compression):
            plain = Inflated(
                in_memory(_golden_data()), codec, *index.summary.extent, index.sections
            )
            try:
                assert len(plain.read(max(0, plain.size - 9), 9)) == min(9, plain.size)
            except CorruptRecordError as error:
                assert error.path == "fuzz"


def _with_checksums(data):
    size = sum(struct.unpack_from("<H", data, 12)) if len(data) > 20 else 0
    text, body = data[20 : 20 + size], data[20 + size + -(20 + size) % 8 :]
    try:
        header = json.loads(text)
        for section in header["sections"].values():
            section[2] = crc32c.crc32c(body[section[0] :][: section[1]])
        text = json.dumps(header).encode()
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        pass
    preamble = b"\x89TRINDEX" + struct.pack("<III", 1, len(text), crc32c.crc32c(text))
    return preamble + text + bytes(-(20 + len(text)) % 8) + body


def seeds(name):
    if name == "examples":
        cases = json.loads((ORACLE / "examples.json").read_text())["cases"]
        payloads = [bytes.fromhex(payload) for case in cases for payload in case["payloads"]]
        long = [7**n % 2 ** (n % 29) for n in range(60)]
        return [
            *payloads,
            example(x=long),
            example({"s": [long, [-1] * 3]}, **{KEYS[3].decode(): 1}),
        ]
    if name == "frames":
        files = sorted((ORACLE / "files").iterdir())
        return [b"\xfe\x05ab\xfe\x04cd", *(f.read_bytes() for f in files if f.stat().st_size < 400)]
    return [path.read_bytes() for path in sorted(GOLDEN.glob("v1/.torchrecords/*"))]


TARGETS = {"examples": check_examples, "frames": check_frames, "index": check_index}
