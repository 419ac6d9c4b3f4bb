"""Indexes, columns and manifests: never stale, and no more readable than their data."""

import os
import stat
import sys

import pytest

import torchrecords as tr
from tests.support import example, noise, write
from torchrecords._catalog.table import RecordTable
from torchrecords._cli import main

FEATURES = {"label": tr.Feature("int64"), "tokens": tr.Feature("int64", (None,))}
PNG = b"\x89PNG\r\n\x1a\n"


def write_with(path, middle, compression=None):
    """Files that differ only in two records in the middle, so they have one fingerprint."""
    numbers = [5] * 20 + middle + [5] * 20
    records = [example(label=n, tokens=[1] * n, filler=PNG + noise(1000 - n)) for n in numbers]
    os.utime(write(path, records, compression), (middle[0], middle[0]))
    return path


def middle_of(dataset):
    """What the column of values and the column of lengths say, which must be what a read gives."""
    read = dataset.read_batch([20, 21])["label"].tolist()
    assert dataset.column("label")[20:22].tolist() == read
    assert dataset.column("tokens", lengths=True)[20:22].tolist() == read
    return read


@pytest.mark.parametrize("files", ["data", "all"])
def test_columns_that_were_saved_ahead_do_not_outlive_a_rewrite(tmp_path, files):
    path = write_with(tmp_path / "data", [1, 9])
    columns = "--column", "label", "--lengths", "tokens", "--manifest", str(tmp_path / "all")
    assert main(["index", str(path), *columns]) == 0
    write_with(path, [9, 1])
    assert middle_of(tr.TFRecordDataset(tmp_path / files, FEATURES)) == [9, 1]


@pytest.mark.parametrize("first_to_ask", [0, 1])
def test_datasets_of_a_file_and_of_its_replacement_each_have_their_own(tmp_path, first_to_ask):
    earlier = tr.TFRecordDataset(write_with(tmp_path / "data", [1, 9]), FEATURES)
    os.replace(write_with(tmp_path / "new", [9, 1]), tmp_path / "data")
    cases = [(earlier, [1, 9]), (tr.TFRecordDataset(tmp_path / "data", FEATURES), [9, 1])]
    for dataset, expected in [cases[first_to_ask], *cases]:
        assert middle_of(dataset) == expected


def test_a_column_is_not_saved_if_its_file_changed_meanwhile(tmp_path, cache, monkeypatch):
    path, read = write_with(tmp_path / "data", [1, 9]), RecordTable.read

    def edited_first(*arguments):
        write_with(path, [9, 1])
        return read(*arguments)

    monkeypatch.setattr(RecordTable, "read", edited_first)
    assert tr.TFRecordDataset(path, FEATURES).column("label")[20] == 9
    assert list(cache.glob("*.column")) == []


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
class TestPermissions:
    @pytest.fixture(autouse=True)
    def usual_umask(self):
        earlier = os.umask(0o022)
        yield
        os.umask(earlier)

    def modes(self, *folders):
        files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
        return {path.suffix: stat.S_IMODE(path.stat().st_mode) for path in files}

    @pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
    def test_whatever_is_made_from_a_file_has_its_mode(self, tmp_path, mode):
        os.chmod(path := write_with(tmp_path / "a.data", [1, 9]), mode)
        options = ["--column", "label", "--export-text", "--manifest", str(tmp_path / "a.all")]
        assert main(["index", str(path), *options]) == 0
        assert main(["head", str(path), "--save-images", str(tmp_path / "images")]) == 0
        kinds = ".data", ".index", ".column", ".idx", ".all", ".png"
        assert self.modes(tmp_path) == dict.fromkeys(kinds, mode)

    def test_what_holds_its_data_follows_a_file_that_is_made_private(self, tmp_path):
        path, folder = write_with(tmp_path / "data", [1, 9], "GZIP"), tmp_path / "indexes"
        for mode in (0o644, 0o600):
            os.chmod(path, mode)
            tr.TFRecordDataset(path, FEATURES, index_dir=folder).column("label")
            assert self.modes(folder) == {".index": mode, ".column": mode}
