"""Paths as people write them. These run everywhere, and matter most on Windows."""

import glob
import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import pytest

import torchrecords as tr
from tests.platforms.formats import ID, KINDS, NUMBERS, number_in, write_all
from tests.support import example, ids, python, write
from torchrecords._cli import main

UNLIMITED = "\\\\?\\" if sys.platform == "win32" else ""
FOLDERS = {"odd": "Zoë's 写真 [1] #2", "long": os.path.join(*["very-long-" * 8] * 4)}
only_windows = pytest.mark.skipif(sys.platform != "win32", reason="about Windows' own paths")


def unlimited(path):
    return Path(UNLIMITED + str(path))


@pytest.fixture(scope="module", params=FOLDERS)
def folder(request, tmp_path_factory):
    """Written as a user would: without the prefix that lifts Windows' limit on length."""
    folder = tmp_path_factory.mktemp("paths") / FOLDERS[request.param]
    write_all(unlimited(folder))
    return folder


@pytest.fixture
def empty(folder, tmp_path):
    """A path of the same sort, which does not exist yet."""
    return tmp_path.joinpath(*folder.parts[len(tmp_path.parts) :])


def numbers_in(dataset):
    return [number_in(dataset[index]) for index in range(len(dataset))]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_dataset_reads_however_its_folder_is_written(folder, kind, tmp_path, monkeypatch):
    path = folder / kind
    monkeypatch.chdir(tmp_path)
    spellings = [path, path.as_posix(), os.path.relpath(path), f"{path}{os.sep}", unlimited(path)]
    if kind != "tfds":
        escaped = glob.escape(str(path))
        spellings += [os.path.join(escaped, "*"), escaped.replace(os.sep, "/") + "/**"]
    for spelling in spellings:
        dataset = KINDS[kind](spelling)
        assert numbers_in(dataset) == NUMBERS, spelling
    assert numbers_in(pickle.loads(pickle.dumps(dataset))) == NUMBERS


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_resumes_under_another_spelling_of_the_folder(folder, kind):
    def loader(files):
        dataset = KINDS[kind](files).map(number_in)
        return tr.RecordLoader(tr.IterableRecordDataset(dataset, 4, shuffle=True))

    before, after = loader(folder / kind), loader((folder / kind).as_posix())
    first = next(iter(before)).tolist()
    after.load_state_dict(before.state_dict())
    assert sorted(first + [number for batch in after for number in batch.tolist()]) == NUMBERS


@pytest.mark.parametrize("name", ["shard é", "shard é.gz"])
def test_the_writer_makes_and_replaces_a_set_of_shards(empty, name, scans):
    for count in (7, 3):
        with tr.TFRecordWriter(empty / name, records_per_shard=2) as writer:
            for number in range(count):
                writer.write({"id": number})
        assert ids(tr.TFRecordDataset(empty, ID)) == list(range(count))
    assert scans == []


def test_a_dataset_is_saved(folder, empty):
    saved = KINDS["json"](folder / "json").save(empty / "copy", records_per_shard=5)
    assert ids(saved) == ids(tr.TFRecordDataset(empty, ID)) == NUMBERS


def test_indexes_columns_and_the_cache_live_there(folder, empty, http, scans, monkeypatch):
    monkeypatch.setenv("TORCHRECORDS_CACHE", str(empty / "home"))
    write(http.folder / "remote", [example(id=number) for number in NUMBERS])
    for _ in range(2):
        http.reset()
        for files in (folder / "gzip", f"{http.url}/remote"):
            for index_dir in (None, empty / "indexes"):
                dataset = tr.TFRecordDataset(files, ID, index_dir=index_dir, cache_dir=empty / "c")
                assert ids(dataset) == dataset.column("id").tolist() == NUMBERS
        found, scans[:] = scans[:], []
    assert found == []
    assert any(path.is_file() for path in unlimited(empty / "c").rglob("*"))


def test_an_object_may_have_a_name_that_no_local_file_can(http, cache, tmp_path):
    data = write(tmp_path / "data", [example(id=number) for number in NUMBERS])
    http.fault = lambda *_: lambda request: request._send_file(data, None)
    dataset = tr.TFRecordDataset(f"{http.url}/12:30|a.tfrecord", ID)
    assert ids(dataset) == NUMBERS
    assert [path.stat().st_size > 0 for path in cache.glob("12*.index")] == [True]


def test_a_manifest_has_forward_slashes_and_moves_with_its_files(folder, empty, tmp_path, capsys):
    shutil.copytree(unlimited(folder / "tfrecord"), unlimited(empty / "set" / "shards"))
    shards, manifest = empty / "set" / "shards", empty / "set" / "all.manifest"
    assert main(["index", str(shards), "--manifest", str(manifest), "--column", "id"]) == 0
    assert "shards/a données".encode() in unlimited(manifest).read_bytes()
    assert ids(tr.TFRecordDataset(manifest, ID)) == NUMBERS
    assert main(["index", str(shards), "--manifest", str(tmp_path / "far.manifest")]) == 0
    assert ids(tr.TFRecordDataset(tmp_path / "far.manifest", ID)) == NUMBERS
    shutil.copytree(unlimited(empty / "set"), tmp_path / "moved")
    assert ids(tr.TFRecordDataset(tmp_path / "moved" / "all.manifest", ID)) == NUMBERS


@pytest.mark.parametrize("kind", ["tfrecord", "array_record", "tar", "json", "parquet"])
def test_the_commands_take_the_folder(folder, empty, kind, capsys):
    files = str(folder / kind)
    assert main(["index", files, "--index-dir", str(empty)]) == 0
    assert main(["verify", files]) == 0
    assert main(["head", files]) == 0
    capsys.readouterr()
    assert main(["info", files, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["records"] == len(NUMBERS)


def test_a_text_index_is_exported_and_imported(folder, empty, scans):
    shutil.copytree(unlimited(folder / "tfrecord"), unlimited(empty))
    assert main(["index", str(empty), "--export-text"]) == 0
    assert b"\r" not in next(unlimited(empty).glob("*.idx")).read_bytes()
    scans.clear()
    arguments = "--import-text", str(empty), "--index-dir", str(empty.parent / "other"), "--force"
    assert main(["index", str(empty), *arguments]) == 0
    assert scans == []


def test_a_command_prints_any_text_in_a_western_code_page(tmp_path):
    path = write(tmp_path / "数据", [example(text="写真".encode())])
    result = python("-m", "torchrecords", "head", path, env={"PYTHONIOENCODING": "cp1252"})
    assert r"\u5199\u771f" in result.stdout


@only_windows
def test_a_drive_is_named_in_any_way(tmp_path, monkeypatch):
    path = write(tmp_path / "data", [example(id=7)])
    monkeypatch.chdir(tmp_path)
    rooted = str(path).removeprefix(path.drive)
    for spelling in (rooted, f"{path.drive}data", str(path).upper(), f"file:///{path.as_posix()}"):
        assert ids(tr.TFRecordDataset(spelling, ID)) == [7], spelling


@only_windows
def test_a_manifest_lists_a_file_on_another_drive(tmp_path):
    other = os.environ.get("TORCHRECORDS_TEST_OTHER_DRIVE")
    if not other:
        pytest.skip("TORCHRECORDS_TEST_OTHER_DRIVE names no folder")
    path = write(Path(other) / "data", [example(id=7)])
    assert path.drive != tmp_path.drive
    assert main(["index", str(path), "--manifest", str(tmp_path / "manifest")]) == 0
    assert ids(tr.TFRecordDataset(tmp_path / "manifest", ID)) == [7]
