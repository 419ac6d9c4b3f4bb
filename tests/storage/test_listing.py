import os

import pytest

import torchrecords as tr
from tests.support import everything, write


@pytest.fixture
def folder(tmp_path):
    for name in ("b", "a", "c[1]", "é *"):
        write(tmp_path / name, [name.encode()])
    for name in (".hidden", "_SUCCESS", "a.crc", "a.idx", "features.json", "label.labels.txt"):
        (tmp_path / name).write_text(name)
    return tmp_path


def names(files):
    return [record.decode() for record in everything(tr.TFRecordDataset(files))]


def test_globs_and_directories_are_sorted_without_sidecars(folder):
    tr.build_index(folder)
    assert (
        names(folder)
        == names(f"{folder}/*")
        == names(f"file://{folder}/")
        == ["a", "b", "c[1]", "é *"]
    )


def test_lists_keep_their_order_and_an_existing_path_beats_glob_syntax(folder):
    assert names([folder / "c[1]", str(folder / "b"), os.fsencode(folder / "a"), folder / "b"]) == [
        "c[1]",
        "b",
        "a",
        "b",
    ]


def test_relative_and_home_paths_outlive_a_change_of_directory(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder))
    records, files = tr.TFRecordDataset(["a", "~/b"]), tr.WholeFileDataset("a.idx")
    monkeypatch.chdir("/")
    assert (everything(records), files[0]) == ([b"a", b"b"], b"a.idx")


def test_names_that_are_long_or_not_utf8_work(tmp_path):
    for name in ("n" * 255, os.fsdecode(b"caf\xe9")):
        tr.build_index(write(tmp_path / name, [b"x"]))
    assert names(tmp_path) == ["x", "x"]


def test_whole_files_skip_hidden_ones_only_and_include_folders(folder):
    write(folder / "sub" / "empty", [])
    write(folder / ".git" / "config", [])
    dataset = tr.WholeFileDataset(folder, transform=len)
    found = {
        os.path.relpath(dataset.locate(i).path, folder): dataset[i] for i in range(len(dataset))
    }
    assert len(found) == 10
    assert (found["_SUCCESS"], found["sub/empty"]) == (8, 0)


def test_shard_sets_are_named_by_count_and_gaps_are_reported(tmp_path):
    for number in range(3):
        write(tmp_path / f"train-0000{number}-of-00003.gz", [b"%d" % number], "GZIP")
    assert names(tmp_path / "train@3.gz") == ["0", "1", "2"]
    (tmp_path / "train-00001-of-00003.gz").unlink()
    with pytest.warns(UserWarning, match="1 of 3 shards are missing.*00001-of-00003"):
        assert names(tmp_path / "train-*") == ["0", "2"]
    with pytest.raises(FileNotFoundError, match="00001-of-00003"):
        names(tmp_path / "train@3.gz")


def test_nothing_is_left_out_silently(folder):
    write(folder / "deep" / "er" / "data", [b"deep"])
    for files in (folder / "nothing*", folder / "nothing", []):
        with pytest.raises(FileNotFoundError):
            names(files)
    with pytest.raises(FileNotFoundError, match=r"deep/\*\*"):
        names(folder / "deep")
    with pytest.warns(UserWarning, match="folders are not searched"):
        assert "deep" not in names(folder)
    assert names(folder / "deep" / "**") == ["deep"]


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="is a pipe"):
        names(tmp_path / "pipe")
