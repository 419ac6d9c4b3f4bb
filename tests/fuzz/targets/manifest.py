"""The manifest."""

import struct
import warnings
from contextlib import suppress

import crc32c

from tests.support import GOLDEN
from torchrecords._catalog.catalog import Entry
from torchrecords._catalog.manifest import Manifest
from torchrecords._catalog.manifest_file import Listed, encode_manifest
from torchrecords._catalog.opening import Opener
from torchrecords._catalog.table import RecordTable
from torchrecords._containers.fixed import FixedLengthContainer
from torchrecords._containers.tfrecord import TFRecordContainer
from torchrecords._errors import CorruptRecordError
from torchrecords._storage.location import Location

_PLACES = Location.of("/data/all"), Location.of("memory://bucket/data/all")
_FORMATS = {
    "TFRecord": TFRecordContainer(),
    "fixed-length": FixedLengthContainer(4, "npy", drop_remainder=True),
}


def check(data):
    """Any manifest is refused or describes a table, even if its checksum has been made right."""
    for candidate in (data, with_checksum(data)):
        for place in _PLACES:
            with suppress(CorruptRecordError), warnings.catch_warnings():
                warnings.simplefilter("error")
                _use(Manifest(place, candidate))


def _use(manifest):
    header = manifest.file.header
    if header.format in _FORMATS and not header.checked:
        table = RecordTable(manifest, Opener(_FORMATS[header.format]))
        assert len(table) == sum(table.counts.tolist()) >= 0
        assert len(table.identity()) == 64 and table.cost.record_bytes >= 0
    for number, location in enumerate(manifest):
        assert manifest.file.entry(number).fingerprint == location.listed_as
        assert location.remote == (manifest.location.remote or number in manifest.file.urls)
        assert not manifest.location.remote or location.address.startswith("memory://bucket")


def with_checksum(data):
    return data[:16] + struct.pack("<I", crc32c.crc32c(data[20:])) + data[20:]


def seeds():
    files = [
        Listed("a.npy", Entry(200, 200, 0, "", "ab" * 16, "200 1"), 128),
        Listed("../b/c.gz", Entry(50, 400, 0, "GZIP", "cd" * 16, '"etag"'), 64),
        Listed("memory://bucket/d", Entry(0, 0, 0, "", "ef" * 16, "")),
    ]
    golden = (GOLDEN / "v1-manifest" / "all").read_bytes()
    return [golden, encode_manifest("fixed-length", False, "", files)]
