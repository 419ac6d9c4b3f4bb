import os
import pickle
import shutil
from itertools import pairwise

import numpy as np
import pytest
import torch

import torchrecords as tr
from tests.support import GOLDEN, documents, example, flip, open_documents, plain, write
from torchrecords._datasets.base import view_of
from torchrecords._schemas import column_cache
from torchrecords._schemas.columns import Varying
from torchrecords._schemas.lookup import Query

FEATURES = {
    "label": tr.Feature(torch.int16, default=-1),
    "box": tr.Feature(torch.float32, (2, 2)),
    "points": tr.Feature(torch.int64, (None, 2)),
    "name": tr.Feature(bytes),
    "tags": tr.Feature(str, (None,)),
    "samples": tr.Feature(torch.int16, (None,), raw=True),
}


def record(n):
    label = {"label": n % 3} if n % 5 else {}
    lists = {"points": [n] * 2 * (n % 4), "tags": b"t" if n % 2 else None, "box": [n / 2] * 4}
    steps = {"frames": [[1, 2]] * (n % 3)}
    return example(steps, **label, **lists, name=bytes(n), samples=bytes(4 * n))


def lookup_of(dataset, key):
    return view_of(dataset).column(Query(key))


def as_lists(column):
    if isinstance(column, Varying):
        values = as_lists(column.values)
        return [values[start:stop] for start, stop in pairwise(column.offsets)]
    return column.tolist()


@pytest.fixture
def folder(tmp_path):
    for name, numbers in {"a": range(20), "b": [], "c": range(20, 30)}.items():
        write(tmp_path / "data" / name, map(record, numbers), "GZIP" if name == "c" else None)
    return tmp_path / "data"


@pytest.fixture
def dataset(folder):
    frames = {"frames": tr.Feature(torch.int64, (2,))}
    return tr.TFRecordDataset(folder, FEATURES, sequence_features=frames)


@pytest.fixture
def builds(monkeypatch):
    """The names of the files that are read for a column."""
    names, read = [], column_cache.in_pieces

    def noting(source, numbers, report):
        names.extend(os.path.basename(source.locate(n).path) for n in numbers[:1])
        return read(source, numbers, report)

    monkeypatch.setattr(column_cache, "in_pieces", noting)
    return names


def test_values_have_the_features_type_shape_and_default(dataset):
    labels, boxes = dataset.column("label"), dataset.column("box")
    assert (labels.dtype, boxes.dtype) == (np.int16, np.float32)
    assert labels.tolist() == [n % 3 if n % 5 else -1 for n in range(30)]
    assert boxes.tolist() == [[[n / 2] * 2] * 2 for n in range(30)]
    with pytest.raises(ValueError, match="read-only"):
        labels[0] = 1


@pytest.mark.parametrize(
    ("key", "length"),
    [
        ("points", lambda n: n % 4),
        ("name", lambda n: n),
        ("tags", lambda n: n % 2),
        ("samples", lambda n: 2 * n),
        ("frames", lambda n: n % 3),
        ("box", lambda n: 2),
    ],
)
def test_lengths_are_rows_or_the_bytes_of_one_value(dataset, key, length):
    expected = list(map(length, range(30)))
    for source in (dataset, dataset, dataset.map(dict)):  # Built, cached, and by one pass.
        lengths = source.column(key, lengths=True)
        assert (lengths.tolist(), lengths.dtype) == (expected, np.int64)


@pytest.mark.parametrize("key", ["name", "tags", "points", "frames"])
def test_text_and_lengths_that_vary_are_cached_like_numbers(dataset, builds, key):
    rows = np.array([29, 0, 21, 3, 3])
    expected = [plain(dataset[n][key]) for n in range(30)]
    for _ in range(2):
        lookup = pickle.loads(pickle.dumps(lookup_of(dataset, key)))
        assert as_lists(lookup.between(1, 28)) == expected[1:28]
        assert as_lists(lookup.take(rows)) == [expected[n] for n in rows]
    assert sorted(builds) == ["a", "c"]


def test_views_have_the_columns_of_their_samples(dataset):
    mixed = tr.MixedDataset(
        [dataset.select([9, 2]), dataset], [1, 1], length=9, source_key="from", advance=False
    )
    for view in (tr.concat([dataset.split(0.5, 0.5)[1], dataset.select(slice(3, 0, -1))]), mixed):
        assert view.column("box").tolist() == [sample["box"].tolist() for sample in view]
    assert mixed.column("from").tolist() == [int(sample["from"]) for sample in mixed]
    assert dataset.select([]).column("box").shape == (0, 2, 2)


def test_fields_of_fixed_length_records_are_columns(tmp_path):
    rows = np.zeros(5, [("label", ">i2"), ("pixels", "u1", 7)])
    rows["label"] = [3, 1, 4, 1, 500]
    rows.tofile(tmp_path / "data")
    dataset = tr.FixedLengthRecordDataset(tmp_path / "data", dtype=rows.dtype)
    assert dataset.column("label").tolist() == [3, 1, 4, 1, 500]


def test_a_column_is_read_beneath_a_transform_and_above_a_map(folder):
    def doubled(sample):
        return {"label": sample["label"] * 2}

    stored = tr.TFRecordDataset(folder, FEATURES, transform=doubled).column("label")
    mapped = tr.TFRecordDataset(folder, FEATURES).map(doubled).column("label")
    assert (stored[:3].tolist(), mapped[:3].tolist()) == ([-1, 1, 2], [-2, 2, 4])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda d: d.column("lable"), ValueError, "'lable'.*'label'"),
        (lambda d: d.map(dict).column("lable"), ValueError, "'lable'.*'label'"),
        (lambda d: d.column(["label"]), TypeError, "a feature's name"),
        (lambda d: d.map(max, seed=0).column("label"), ValueError, "before a seeded map"),
        (lambda d: d.map(lambda _: None).column("label"), ValueError, "None.*select"),
    ],
)
def test_what_makes_no_column_is_refused(dataset, call, error, words):
    with pytest.raises(error, match=words):
        call(dataset)


def test_records_without_features_have_no_column(folder):
    with pytest.raises(ValueError, match="features"):
        tr.TFRecordDataset(folder).column("label")


def test_a_record_that_lacks_the_value_is_named(folder):
    with pytest.raises(tr.FeatureError, match=r"data/[ac]: record 0\b.*'label'"):
        tr.TFRecordDataset(folder, {"label": tr.Feature("int64")}).column("label")


def test_each_file_is_read_once_whoever_asks(folder, dataset, builds):
    before = {path: path.read_bytes() for path in folder.glob("[abc]")}
    expected = dataset.column("label").tolist()
    assert sorted(builds) == ["a", "c"]
    last = tr.TFRecordDataset(folder / "c", {"label": FEATURES["label"]})
    assert pickle.loads(pickle.dumps(last)).column("label").tolist() == expected[20:]
    assert sorted(builds) == ["a", "c"]
    assert {path: path.read_bytes() for path in folder.glob("[abc]")} == before


def test_another_feature_for_the_same_key_has_a_column_of_its_own(folder, dataset):
    assert dataset.column("label")[0] == -1
    other = tr.TFRecordDataset(folder, {"label": tr.Feature(torch.int16, default=7)})
    assert other.column("label")[0] == 7


def test_a_label_changed_in_mid_file_is_never_served_from_the_cache(tmp_path):
    def labels(middle):
        records = [example(label=middle if n == 50 else 1, filler=bytes(1000)) for n in range(100)]
        path = write(tmp_path / "data", records)
        os.utime(path, (middle, middle))
        return tr.TFRecordDataset(path, {"label": tr.Feature("int64")}).column("label")

    assert [labels(middle)[50] for middle in (5, 6, 4)] == [5, 6, 4]


def test_a_remote_column_is_cached_until_the_object_changes(http, builds):
    for middle in (5, 5, 6):
        records = [example(label=middle if n == 50 else 1, filler=bytes(1000)) for n in range(100)]
        os.utime(write(http.folder / "data", records), (middle, middle))
        dataset = tr.TFRecordDataset(f"{http.url}/data", {"label": tr.Feature("int64")})
        assert dataset.column("label")[50] == middle
    assert builds == ["data", "data"]


@pytest.mark.slow
def test_a_column_damaged_in_any_byte_or_cut_short_is_built_again(tmp_path, cache):
    dataset = documents(tmp_path / "data", [3, 1, 2])
    dataset.column("id")
    (path,) = cache.rglob("*.column")
    sound = path.read_bytes()
    for position in range(len(sound)):
        flip(path, position)
        assert dataset.column("id").tolist() == [0, 1, 2]
        path.write_bytes(sound)
    for size in (0, 10, len(sound) - 20):
        path.write_bytes(sound[:size])
        assert dataset.column("id").tolist() == [0, 1, 2]
        assert path.read_bytes() == sound


@pytest.mark.parametrize("harm", [os.remove, lambda path: os.truncate(path, 0)])
def test_packs_outlive_their_column_file(tmp_path, cache, harm):
    packed = documents(tmp_path / "data", [4] * 9000).pack("tokens", 8)
    expected = packed[-1]["tokens"].tolist()
    harm(*cache.rglob("*.column"))
    assert packed[-1]["tokens"].tolist() == expected
    assert pickle.loads(pickle.dumps(packed))[-1]["tokens"].tolist() == expected


def test_columns_work_where_nothing_can_be_saved(tmp_path, monkeypatch):
    dataset = documents(tmp_path / "data", [3, 1, 2])
    monkeypatch.setenv("TORCHRECORDS_CACHE", str(tmp_path / "data" / "not a folder"))
    assert dataset.column("tokens", lengths=True).tolist() == [3, 1, 2]
    assert len(dataset.pack("tokens", 3)) == 2


def test_a_version_1_column_opens_without_a_read(tmp_path, builds):
    folder = shutil.copytree(GOLDEN / "v1-columns", tmp_path / "copy")
    assert open_documents(folder).column("tokens", lengths=True).tolist() == [3, 0, 300, 1]
    assert builds == []


def test_version_1_columns_of_text_and_of_lists_open_without_a_read(tmp_path, builds):
    folder = shutil.copytree(GOLDEN / "v1-text-columns", tmp_path / "copy")
    features = {"name": tr.Feature(str), "blob": tr.Feature(bytes)}
    steps = {"words": tr.Feature(str, (None,))}
    dataset = tr.TFRecordDataset(
        folder / "data", features, sequence_features=steps, index_dir=folder / "columns"
    )
    assert {
        key: as_lists(lookup_of(dataset, key).between(0, 2)) for key in (*features, *steps)
    } == {
        "name": ["é", ""],
        "blob": [b"\0", b"\xff\0"],
        "words": [[["a", "b"], ["c"]], []],
    }
    assert builds == []
