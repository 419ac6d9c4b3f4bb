"""The index file."""

import json
import struct
from functools import cache

import crc32c
import numpy as np

from tests.fuzz.support import exact, in_memory
from tests.support import GOLDEN
from torchrecords._catalog.index_file import Index, UnusableIndexError
from torchrecords._codecs.compression import CODECS
from torchrecords._codecs.inflated import Inflated
from torchrecords._containers.records import Records
from torchrecords._containers.scanned import Bounds, damage_in
from torchrecords._errors import CorruptRecordError


@cache
def _golden_data():
    return (GOLDEN / "v1" / "records.gz").read_bytes()


def check(data):
    """Any index is refused or can be used safely, even if its checksums have been made right."""
    for candidate in (data, _with_checksums(data)):
        try:
            index = Index(exact(candidate))
        except UnusableIndexError:
            continue
        damage_in(index.sections)
        index.is_sound()
        if {"offsets", "extents"} & index.sections.keys() and (
            bounds := Bounds.of(index.sections)
        ).records:
            last = np.array([(bounds.records - 1) * bounds.stride])
            Records.gathered([bounds.data], np.array([0]), last, np.array([16]))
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


def seeds():
    return [path.read_bytes() for path in sorted(GOLDEN.glob("v1/.torchrecords/*"))]
