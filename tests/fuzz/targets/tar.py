"""Tar headers, the scan over them, and the decoding of members."""

from contextlib import suppress

import numpy as np

from tests.containers.tars import FORMATS, archive, resealed
from tests.fuzz.scanning import scanned
from tests.fuzz.support import exact
from torchrecords import _kernels as native
from torchrecords._containers.records import Records
from torchrecords._containers.tar import TarContainer
from torchrecords._errors import RowError
from torchrecords._kernels import tar
from torchrecords._schemas.spec import Feature
from torchrecords._schemas.tar_decoder import Samples, TarDecoder
from torchrecords._schemas.tar_values import usual_value

DECODER = TarDecoder({"cls;npy;json": Feature("int64", (None,))})


def check(data):
    """The kernels agree, each record that is found can be read, and errors are our own."""
    data = _with_headers(data)
    assert _walked(native, data) == _walked(tar, data)
    strict, lenient = (scanned(TarContainer(skip_damage=skip), data) for skip in (False, True))
    if strict:
        assert (strict.records, []) == (lenient.records, lenient.damage)
    if lenient and lenient.records:
        records = Records.of([data[start:end] for start, end in lenient.records])
        Samples(records).dicts(usual_value)
        with suppress(RowError):
            DECODER(records)


def _walked(kernels, data):
    members = np.zeros((len(data) // tar.BLOCK, tar.COLUMNS), np.int64)
    names, stops = np.zeros(len(data), np.uint8), np.zeros((1, 2), np.int64)
    ranges = np.array([0]), np.array([len(data)])
    count = kernels.walk_members(exact(data), *ranges, members, names, stops)
    used = members[count - 1, tar.NAME_END] if count else 0
    return members[:count].tolist(), names[:used].tobytes(), stops.tolist()


def _with_headers(data):
    """A fuzzer cannot guess checksums, so 0xFE starts a member with a sound one.

    0xFD separates its type and name, its data, and optionally its size and its magic and prefix.
    An empty member is an end marker.
    """
    first, *rest = data.split(b"\xfe")
    for piece in rest[:24]:
        named, body, size, magic, *_ = [*piece.split(b"\xfd"), b"", b"", b""]
        header = bytearray(named[1:101].ljust(tar.BLOCK, b"\0"))
        header[124:136] = (size[:12] or b"%o" % len(body)).ljust(12, b"\0")
        header[156] = sum(named[:1])
        header[257:265] = (magic[:8] or b"ustar").ljust(8, b"\0")
        header[345:500] = magic[8:163].ljust(155, b"\0")
        first += (
            resealed(header) + body.ljust(tar.padded(len(body)), b"\0") if piece else bytes(1024)
        )
    return first


def seeds():
    array = b"\x93NUMPY\1\0\x38\0{'descr': '|u1', 'fortran_order': False, 'shape': (2,)}\n\1\2"
    return [
        b"\xfe0a.cls\xfd7\xfe0a.txt\xfdhi\xfe5d/\xfe0d/b.json\xfd[1, 2]\xfe",
        b"\xfex\xfd14 path=c.npy\n11 size=68\n\xfe0c\xfd" + array + b"\xfe",
        b"\xfeL\xfdlong/a.txt.gz\0\xfe0a\xfd\x1f\x8b\xfe\xfeg\xfd6 a=b\n\xfe",
        b"\xfe0a.x\xfd12\xfd\x80\0\0\0\0\0\0\0\0\0\0\2\xfdustar\x0000p/q\xfe0__m__/a.b\xfe",
        *(archive([("a.txt", b"x")], format)[:3072] for format in FORMATS),
    ]
