"""Finding a version, choosing a split, and shards that are damaged or missing."""

import inspect
import pickle
import re

import fsspec
import pytest

import torchrecords as tr
from tests.support import example, flip, framed, ids
from tests.tfds.folders import numbered, old, prepared, tensor

SIZE = len(framed(example(id=1)))


@pytest.fixture(params=["local", "remote"])
def root(request, tmp_path):
    """How to name `tmp_path`."""
    return tmp_path if request.param == "local" else request.getfixturevalue("http").url


@pytest.mark.parametrize("in_store", [False, True])
@pytest.mark.parametrize("config", ["", "/small"])
@pytest.mark.parametrize("given", ["name", "name/", "name{config}"])
def test_the_latest_finished_version_is_found(tmp_path, in_store, config, given):
    versions = ["1.9.0", "1.10.0", "0.99.0", "2.0.0.incompleteAB12", "incomplete.AB12_2.0.0"]
    for number, version in enumerate(versions):
        numbered(tmp_path / f"name{config}" / version, [number])
    (tmp_path / f"name{config}" / "3.0.0").mkdir()
    root = f"memory://{tmp_path.name}" if in_store else tmp_path
    fsspec.filesystem("memory").put(str(tmp_path), f"/{tmp_path.name}", recursive=True)
    assert ids(tr.load_tfds(f"{root}/{given.format(config=config)}", "train")) == [1]


def test_a_folders_name_is_no_pattern(tmp_path):
    numbered(tmp_path / "run[1]" / "1.0.0", [7])
    numbered(tmp_path / "run1" / "2.0.0", [8])
    assert ids(tr.load_tfds(tmp_path / "run[1]", "train")) == [7]


def test_several_configs_are_an_error_that_lists_them(tmp_path):
    for version in ("large/1.0.0", "large/1.1.0", "small/1.0.0"):
        numbered(tmp_path / version, [0])
    with pytest.raises(ValueError, match=r"several configs: large/1\.1\.0, small/1\.0\.0"):
        tr.load_tfds(tmp_path, "train")


def test_the_result_has_a_public_type_that_pickles(tmp_path):
    dataset = pickle.loads(pickle.dumps(tr.load_tfds(numbered(tmp_path, [4]), "train")))
    assert type(dataset) is tr.TFDSDataset and isinstance(dataset, tr.RecordDataset)
    assert (ids(dataset), dataset.class_names) == ([4], {})


@pytest.mark.parametrize("bounds", ["4:2", "80%:20%", "51%:50%", "-1:-3", "4:-4", "2shard:1shard"])
def test_a_reversed_slice_is_an_error(tmp_path, bounds):
    with pytest.raises(ValueError, match="is reversed"):
        tr.load_tfds(numbered(tmp_path, range(3), range(3, 6)), f"train[{bounds}]")


@pytest.mark.parametrize("split", [["train", "test"], {"a": "train"}, None, object()])
def test_a_split_that_is_no_text_is_an_error_that_shows_the_syntax(tmp_path, split):
    with pytest.raises(TypeError, match=r"one str.*'train\[:90%\]'.*\['train'\]"):
        tr.load_tfds(numbered(tmp_path, [0]), split)


@pytest.mark.parametrize(
    ("missing", "rest"), [(0, [2, 3, 4, 5]), (1, [0, 1, 4, 5]), (2, [0, 1, 2, 3])]
)
def test_the_error_for_a_missing_shard_gives_a_split_that_reads_the_rest(
    tmp_path, root, missing, rest
):
    numbered(tmp_path, [0, 1], [2, 3], [4, 5])
    (tmp_path / f"name-train.tfrecord-0000{missing}-of-00003").unlink()
    with pytest.raises(FileNotFoundError, match=f"0000{missing}-of-00003 does not exist") as caught:
        tr.load_tfds(root, "train")
    advised = re.search(r"with the split '(.*)'", str(caught.value))[1]
    assert ids(tr.load_tfds(root, advised)) == rest


@pytest.mark.parametrize("lost", [[0], [4], [9], [2, 7], [3, 4, 5], [1, 6, 7]])
@pytest.mark.parametrize("part", ["payload", "header"])
def test_skipping_damage_leaves_each_slice_the_records_that_it_had(tmp_path, lost, part):
    numbered(tmp_path, range(10), range(10, 20))
    for number in lost:
        at = number * SIZE + (14 if part == "payload" else 0)
        flip(tmp_path / "name-train.tfrecord-00000-of-00002", at)
    for start, stop in [(0, 20), (0, 4), (4, 8), (8, 15), (5, 6)]:
        with pytest.warns(UserWarning, match="damaged record") as warned:
            dataset = tr.load_tfds(tmp_path, f"train[{start}:{stop}]", on_corrupt="skip")
        assert len(warned) == 1
        assert ids(dataset) == [number for number in range(start, stop) if number not in lost]


@pytest.fixture
def array_records(tmp_path):
    features = {"id": tensor("int64"), "text": old("text_feature.Text", {})}
    records = [{"id": n, "text": b"text %d" % n} for n in range(8)]
    return prepared(tmp_path, features, [records[:5], records[5:]], {"fileFormat": "array_record"})


def test_array_record_shards_are_read_like_any_others(array_records):
    dataset = tr.load_tfds(array_records, "train[3:7]")
    assert [sample["text"] for sample in dataset] == [f"text {n}" for n in range(3, 7)]
    assert sorted(ids(tr.IterableRecordDataset(dataset, 3, shuffle="window"))) == [3, 4, 5, 6]


def test_skipping_a_damaged_array_record_leaves_a_slice_its_other_records(array_records):
    shard = array_records / "name-train.array_record-00000-of-00002"
    flip(shard, shard.read_bytes().index(b"text 1"))
    with pytest.warns(UserWarning, match="1 damaged record"):
        assert ids(tr.load_tfds(array_records, "train[:3]", on_corrupt="skip")) == [0, 2]


def test_a_shard_that_is_cut_between_records_can_be_skipped_with_a_warning(tmp_path):
    shard = numbered(tmp_path, range(5), range(5, 8)) / "name-train.tfrecord-00000-of-00002"
    shard.write_bytes(shard.read_bytes()[: 3 * SIZE])
    with pytest.raises(tr.CorruptRecordError, match='on_corrupt="skip"'):
        tr.load_tfds(tmp_path, "train")
    with pytest.warns(UserWarning, match="it has 3 records.*says 5"):
        assert ids(tr.load_tfds(tmp_path, "train[1:7]", on_corrupt="skip")) == [1, 2, 5, 6]


def test_a_shard_with_records_to_spare_is_an_error_even_when_skipping(tmp_path):
    shard = numbered(tmp_path, range(2)) / "name-train.tfrecord-00000-of-00001"
    shard.write_bytes(shard.read_bytes() * 2)
    with pytest.raises(tr.CorruptRecordError, match="it has 4 records"):
        tr.load_tfds(tmp_path, "train", on_corrupt="skip")


@pytest.mark.parametrize(
    "content",
    [
        framed(example(other=1)),
        framed(example(id=1.5)),
        framed(example(id=b"text")),
        framed(example(id=[1, 2])),
        framed(b"\xff no Example"),
        framed(example(id=1))[:-3],
        framed(example(id=1)).replace(b"id", b"ID"),
        b"",
        None,
    ],
)
def test_an_error_advises_only_arguments_that_load_tfds_has(tmp_path, content):
    shard = numbered(tmp_path, [0]) / "name-train.tfrecord-00000-of-00001"
    shard.unlink()
    if content is not None:
        shard.write_bytes(content)
    with pytest.raises((tr.RecordError, OSError)) as caught:
        tr.load_tfds(tmp_path, "train")[0]
    message = str(caught.value).replace(str(tmp_path), "")
    assert set(re.findall(r"(\w+)=", message)) <= set(inspect.signature(tr.load_tfds).parameters)
    assert not re.search("Feature|Correct the|transform=", message)
