"""Any chunk or footer is refused or read safely, even with its hashes made right."""

import struct
from contextlib import suppress
from unittest.mock import patch

import cramjam
import numpy as np
import zstandard

from tests.fuzz.support import exact, in_memory
from tests.riegeli import BLOCK, chunk, chunk_of, file_of, footer_of, simple
from torchrecords import _kernels as native
from torchrecords._containers import array_record
from torchrecords._containers.contents import Opening
from torchrecords._containers.records import Records
from torchrecords._containers.riegeli import Chunks
from torchrecords._errors import CorruptRecordError, RowError
from torchrecords._kernels import chunks as twins

PREFIX = struct.Struct("<BBH")  # What the rest is taken for, a count of records, a decoded size.
RECORDS = [b"first", b"", b"abc" * 50]
CODECS = [
    (),
    (b"z", zstandard.compress),
    (b"s", cramjam.snappy.compress_raw),
    (b"b", cramjam.brotli.compress),
]
SOUND = chunk_of(RECORDS)


def check(data):
    mode, count, decoded = PREFIX.unpack(data[: PREFIX.size].ljust(PREFIX.size, b"\0"))
    body = data[PREFIX.size :]
    stored = chunk(body, count, decoded, "rrrt"[mode // 64])
    if mode % 4 == 0:
        _check_twins(body, offset=decoded + BLOCK - 300)
    elif mode % 4 == 1:
        _check_twins(stored, offset=100)
        _check_records(stored, count, decoded)
    elif mode % 4 == 2:
        _check_file(file_of([SOUND, stored]))
    else:
        _check_file(file_of([SOUND, SOUND], lambda entries: stored))


def _check_twins(data, offset):
    results = []
    for kernels in (native, twins):
        buffer, table = exact(data), np.zeros((1, twins.COLUMNS), np.int64)
        ranges = np.array([[0], [len(data)], [offset]])
        kernels.unwrap_chunks(buffer, *ranges, False, table)
        out = np.zeros(len(data) + twins.VARINT_SLACK, np.int64)
        count = kernels.read_varints(exact(data), out)
        results.append((buffer.tobytes(), table.tolist(), count, out[: max(0, count)].tolist()))
    assert results[0] == results[1]


def _check_records(stored, count, decoded):
    """A chunk gives what its header promises, and cannot disturb its neighbour."""
    both = Records.of([stored, chunk_of(RECORDS, *CODECS[count % 2])])
    chunks = Chunks.unwrap(both, np.array([100, 100]))
    try:
        chunks.require_sound()
        payloads = chunks.records().payloads()
    except RowError as error:
        assert error.row == 0
    else:
        assert payloads[count:] == RECORDS
        assert sum(map(len, payloads[:count])) == decoded


def _check_file(data):
    file, container = in_memory(data), array_record.ArrayRecordContainer(skip_damage=True)
    with suppress(CorruptRecordError), patch.object(array_record, "MAX_CHUNK", 1 << 20):
        count, directory, *_ = container.contents(Opening(file, None))
        if count:
            numbers = np.arange(count)
            starts, sizes = container.extents([directory], np.zeros_like(numbers), numbers)
            assert (sizes > 0).all() and (starts + sizes <= len(data)).all()
            places = array_record.find_chunks([directory], np.zeros_like(numbers), numbers)
            assert (places.rows < places.counts).all()


def seeds():
    footer = footer_of([(64, 155, 3), (64 + len(SOUND), 155, 3)])
    return [
        PREFIX.pack(mode, len(records), sum(map(len, records))) + simple(records, *codec)
        for mode, records in [(1, RECORDS), (1, RECORDS[2:]), (2, RECORDS), (3, footer)]
        for codec in CODECS
    ] + [PREFIX.pack(0, 0, 250) + SOUND[:50] + bytes(24) + SOUND[50:]]
