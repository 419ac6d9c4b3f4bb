import os

import fsspec
import pytest

import torchrecords as tr
from tests.support import everything, framed, write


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


def test_nothing_found_is_an_error(folder):
    write(folder / "deep" / "er" / "data", [b"deep"])
    for files in (folder / "nothing*", folder / "nothing", []):
        with pytest.raises(FileNotFoundError):
            names(files)
    with pytest.raises(FileNotFoundError, match=r"deep/\*\*"):
        names(folder / "deep")
    assert names(folder / "deep" / "**") == ["deep"]


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="is a pipe"):
        names(tmp_path / "pipe")


@pytest.fixture(params=["disk", "store"])
def holding(request, tmp_path):
    """Makes a folder of files whose one record is their name, and gives its path or URL."""
    root = f"{tmp_path}/data" if request.param == "disk" else f"memory://{tmp_path}/data"

    def make(*files, **contents):
        for name, data in ({name: framed(name.encode()) for name in files} | contents).items():
            with fsspec.open(f"{root}/{name}", "wb") as out:
                out.write(data)
        return root

    return make


@pytest.mark.parametrize(
    "copy",
    [
        *(f"a.tfrecord{end}" for end in (".bak", ".gz", ".orig", "~", ".BAK2", ".gz.old", ".zst")),
        *(f"a{mark}.tfrecord" for mark in (" (1)", " copy", " - Copy", "_backup", " copy 2")),
        "Copy of a.tfrecord",
    ],
)
def test_a_copy_beside_its_namesake_is_refused(holding, copy):
    root = holding("a.tfrecord", "b.tfrecord", copy)
    for files in (root, f"{root}/*"):
        with pytest.raises(ValueError, match="looks like a copy of") as caught:
            names(files)
        assert copy in str(caught.value)
    assert names([f"{root}/a.tfrecord", f"{root}/{copy}"]) == ["a.tfrecord", copy]


def test_where_names_leave_it_open_the_contents_tell_a_copy(holding):
    root = holding("a", "a.1")
    assert names(root) == ["a", "a.1"]
    holding(**{"a.2": framed(b"a")})
    with pytest.raises(ValueError, match=r"a\.2 looks like a copy"):
        names(root)


def test_whole_files_that_are_numbered_in_brackets_are_copies_only_if_equal(holding):
    root = holding("cat.jpg", "cat (1).jpg", "page-1-of-9.png")
    assert len(tr.WholeFileDataset(root)) == 3
    holding(**{"cat (2).jpg": framed(b"cat.jpg")})
    with pytest.raises(ValueError, match="looks like a copy"):
        tr.WholeFileDataset(root)


@pytest.mark.parametrize(("link", "target"), [("day/latest", "a"), ("today", "day")])
def test_a_file_that_is_reached_twice_through_a_link_is_refused(tmp_path, link, target):
    write(tmp_path / "day" / "a", [b"a"])
    (tmp_path / link).symlink_to(target)
    with pytest.raises(ValueError, match="read twice"):
        names(tmp_path / "**")


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("gone", range(3))
@pytest.mark.parametrize("form", ["t-{0:05}-of-00003", "t-{0}-of-3.gz", "t-0{0}-of-03-{0}abcdef12"])
def test_a_missing_shard_that_would_match_is_refused(holding, first, gone, form):
    shards = [form.format(first + number) for number in range(3)]
    root = holding(*shards[:gone], *shards[gone + 1 :])
    for files in (root, f"{root}/t-*"):
        with pytest.raises(FileNotFoundError, match="1 of 3 shards are missing"):
            names(files)
    holding(shards[gone])
    assert names(root) == shards


def test_a_glob_or_a_count_may_choose_shards(holding):
    shards = [f"t-0000{number}-of-00004.gz" for number in range(4)]
    root = holding(*shards[:2])
    assert names(f"{root}/t-0000[01]-of-*") == shards[:2]
    with pytest.raises(FileNotFoundError, match="00002-of-00004"):
        names(f"{root}/t@4.gz")
    holding(*shards, "t-00000-of-00001.gz")
    assert names(f"{root}/t@4.gz") == shards
    with pytest.raises(ValueError, match="two sets of shards"):
        names(root)


def test_a_set_may_span_folders_but_each_folders_own_must_be_whole(holding):
    root = holding("1/t-00000-of-00002", "2/t-00001-of-00002")
    assert len(names(f"{root}/*/t-*")) == 2
    holding("2/t-00000-of-00002")
    with pytest.raises(FileNotFoundError, match="1/t-00001-of-00002"):
        names(f"{root}/*/t-*")


def test_records_in_a_subfolder_are_refused_and_other_files_are_not(holding):
    root = holding("a", **{"docs/notes.txt": b"Notes", "logs/run.json": b"{}"})
    assert names(root) == ["a"]
    holding("more/deep/b")
    with pytest.raises(ValueError, match=r"records in a subfolder too, such as .*more/deep/b"):
        names(root)
    assert names(f"{root}/*") == ["a"]


def test_braces_give_names_in_their_order(holding):
    root = holding("t-08", "t-09", "t-10", "v-9")
    assert names(f"{root}/t-{{08..10}}") == ["t-08", "t-09", "t-10"]
    assert names([f"{root}/t-{{10..09}}", f"{root}/v-{{9..9}}"]) == ["t-10", "t-09", "v-9"]
    assert names(f"{root}/{{v,t}}-*9") == ["v-9", "t-09"]
    with pytest.raises(FileNotFoundError, match="t-11"):
        names(f"{root}/t-{{08..11}}")
    with pytest.raises(ValueError, match="limit is 1,000,000"):
        names(f"{root}/{{0..99999}}-{{0..99999}}")


def test_an_existing_path_beats_braces(tmp_path):
    assert names(write(tmp_path / "{a,b}", [b"x"])) == ["x"]


@pytest.mark.skipif(os.name != "posix" or os.getuid() == 0, reason="needs a folder it cannot read")
def test_a_folder_that_cannot_be_searched_is_not_passed_over(tmp_path):
    for day in "12":
        write(tmp_path / day / "a", [b"a"])
    (tmp_path / "2").chmod(0)
    with pytest.raises(PermissionError, match="Cannot search"):
        names(tmp_path / "*" / "a")
    (tmp_path / "2").chmod(0o700)
