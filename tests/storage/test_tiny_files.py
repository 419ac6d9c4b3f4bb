"""Very many files, each so small that its fingerprint covers all of it."""

import shutil

import pytest

import torchrecords as tr
from tests.support import everything, write
from torchrecords._catalog import extents

RECORDS = [[b"a", b"", b"bcd"], [], [b"e" * 9000], [b"f" * 20_000, b"g"]]


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    monkeypatch.setattr(extents, "_FEWEST_FILES", 2)
    paths = [write(tmp_path / f"part-{n}", records) for n, records in enumerate(RECORDS)]
    tr.build_index(paths, manifest=tmp_path / "manifest")
    return tmp_path / "manifest"


def test_they_are_read_without_their_indexes(manifest, scans):
    shutil.rmtree(manifest.parent / ".torchrecords")
    scans.clear()
    assert everything(tr.TFRecordDataset(manifest)) == [r for records in RECORDS for r in records]
    assert scans == ["part-3"]


def test_one_that_has_changed_is_an_error(manifest):
    write(manifest.parent / "part-0", [b"a", b"b", b"cd"])
    with pytest.raises(tr.StaleIndexError, match="part-0"):
        tr.TFRecordDataset(manifest)[0]
