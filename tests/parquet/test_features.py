import datetime as dt
from decimal import Decimal

import numpy as np
import pytest
import torch

import torchrecords as tr
from tests.parquet.files import pa, write
from tests.schemas.protos import serialized
from tests.support import plain
from torchrecords import Feature

GRID = np.arange(6, dtype="<f4")
PEOPLE = [[{"age": 1}, {"age": 2}], None, []]
ATTRIBUTES = pa.array([[("a", 1)], [("b", 2)], None], pa.map_(pa.string(), pa.int8()))


def read(tmp_path, values, feature):
    path = write(tmp_path / "a.parquet", {"x": values}, group=2)
    dataset = tr.ParquetDataset(path, {"x": feature})
    return dataset.read_batch(range(len(dataset)))["x"]


@pytest.mark.parametrize(
    ("values", "feature", "expected"),
    [
        ([1, None, 3], Feature(torch.int8, default=-1), [1, -1, 3]),
        ([1, 2], Feature(torch.bfloat16), [1.0, 2.0]),
        ([1.0, None], Feature(torch.int64, default=0), [1, 0]),
        ([0, 1], Feature(torch.bool), [False, True]),
        ([None, None], Feature(torch.float32, 2, default=[1, 2]), [[1, 2], [1, 2]]),
        ([5, None], Feature(torch.int64, (None,)), [[5], []]),
        ([[5], [6]], Feature(torch.int64), [5, 6]),
        ([[1, 2], None, [3]], Feature(torch.int64, (None,), pad=-1), [[1, 2], [-1, -1], [3, -1]]),
        ([[1, 2, 3, 4]], Feature(torch.int64, (2, 2)), [[[1, 2], [3, 4]]]),
        ([[1, 2, 3, 4], []], Feature(torch.int64, (None, 2)), [[[1, 2], [3, 4]], []]),
        ([[[1, 2]], [], None], Feature(torch.int64, (None, 2)), [[[1, 2]], [], []]),
        ([[], []], Feature(torch.int64, (None,)), [[], []]),
        (["é", None], Feature(str, default=""), ["é", ""]),
        (["é"], Feature(bytes), ["é".encode()]),
        ([b"\xc3\xa9"], Feature(str), ["é"]),
        (pa.array(["a", "b", "a"]).dictionary_encode(), Feature(str), ["a", "b", "a"]),
        ([["a", "b"], None], Feature(str, (None,)), [["a", "b"], []]),
        ([dt.date(1970, 1, 3)], Feature(torch.int64), [2]),
        (pa.array([1500], pa.timestamp("ms", "UTC")), Feature(torch.int64), [1500]),
        ([Decimal(2**62 + 1)], Feature(torch.int64), [2**62 + 1]),
        ([Decimal("1.25")], Feature(torch.float32), [1.25]),
        ([GRID.tobytes(), b""], Feature(torch.float32, (None,), raw=True), [GRID.tolist(), []]),
        ([GRID.tobytes()], Feature(torch.float32, (2, None), raw=True), [[[0, 1, 2], [3, 4, 5]]]),
        ([serialized(GRID)], Feature(torch.float32, 6, serialized=True), [GRID.tolist()]),
        ([{"a": {"b": 1}}, None], Feature(torch.int64, default=9, key="x/a/b"), [1, 9]),
        ([{"a/b": 1, "a": {"b": 2}}], Feature(torch.int64, key="x/a/b"), [1]),
        (PEOPLE, Feature(torch.int64, (None,), key="x/age"), [[1, 2], [], []]),
        (PEOPLE, Feature(torch.int64, default=0, key="x/1/age"), [2, 0, 0]),
        (ATTRIBUTES, Feature(torch.int64, default=0, key="x/b"), [0, 2, 0]),
    ],
)
def test_a_feature_converts_what_is_stored(tmp_path, values, feature, expected):
    column = read(tmp_path, values, feature)
    assert plain(column) == expected
    if isinstance(feature.dtype, torch.dtype) and not isinstance(column, list):
        assert (column.values if isinstance(column, tr.Ragged) else column).dtype == feature.dtype


@pytest.mark.parametrize(
    ("values", "feature", "message"),
    [
        ([1, 2, None], Feature(torch.int64), "is null.*default="),
        ([None, 1, 300], Feature(torch.int8, default=0), "300 does not fit in int8"),
        ([[1, 2], [], [1, 300]], Feature(torch.int8, (None,)), "300 does not fit in int8"),
        ([1.0, 2.0, 2.5], Feature(torch.int64), "2.5 does not fit"),
        (list(map(Decimal, ["1", "2", "2.5"])), Feature(torch.int64), "2.5, which is no int64"),
        ([[1, 2], [3, 4], [5]], Feature(torch.int64, 2), r"1 value, .* shape \(2,\)"),
        ([[[1, 2]], [], [[1], [2]]], Feature(torch.int64, (None, 2)), "a list of 1"),
        ([[1], None, [1, None]], Feature(torch.int64, (None,)), "a null inside a list"),
        ([b"", b"1234", b"123"], Feature(torch.float32, (None,), raw=True), "no whole number"),
    ],
)
def test_a_value_that_does_not_fit_is_named(tmp_path, values, feature, message):
    with pytest.raises(tr.FeatureError, match=f"row group 1: column 'x' .*{message}") as caught:
        read(tmp_path, values, feature)
    assert (caught.value.path, caught.value.record) == (str(tmp_path / "a.parquet"), 2)


@pytest.mark.parametrize(
    ("values", "feature", "message"),
    [
        (["a"], Feature(torch.int64), "holds string, not numbers.*dtype str"),
        ([[1]], Feature(str, (None,)), "holds list<int64>, not text.*numeric dtype"),
        ([{"a": 1}], Feature(torch.int64), "ends in '/a'"),
        (ATTRIBUTES, Feature(torch.int64), "holds map<string, int8>.*list of names"),
        ([[[1]]], Feature(torch.int64, (None,)), "Correct the shape"),
        ([{"a": 1}], Feature(torch.int64, key="x/b", default=0), r"no column 'x/b'.*\['x/a'\]"),
    ],
)
def test_what_the_schema_rules_out_is_refused_at_once(tmp_path, values, feature, message):
    with pytest.raises(tr.FeatureError, match=rf"a\.parquet: .*{message}"):
        tr.ParquetDataset(write(tmp_path / "a.parquet", {"x": values}), {"x": feature})


@pytest.mark.parametrize("features", ["x", [1], {"x": torch.int64}, {"x"}, [], {}])
def test_features_of_another_kind_are_refused(tmp_path, features):
    with pytest.raises((TypeError, ValueError), match=r"[Ff]eatures"):
        tr.ParquetDataset(write(tmp_path / "a.parquet", {"x": [1]}), features)


def test_a_list_of_names_reads_those_by_the_schema(tmp_path):
    columns = {"a.b": [1, 2, 3], "a": [{"b": 4, "c": "x"}] * 3, "people": PEOPLE, "map": ATTRIBUTES}
    path = write(tmp_path / "a.parquet", columns)
    batch = tr.ParquetDataset(path, ["a/b", "people/age", "a.b", "map/a"]).read_batch([0, 1])
    assert batch.pop("a/b").tolist() == [4, 4]
    assert batch.pop("a.b").tolist() == [1, 2]
    assert batch == {"people/age": [[1, 2], None], "map/a": [1, None]}


def test_two_features_of_one_column_share_no_memory(tmp_path):
    features = {"x": Feature(torch.int64), "y": Feature(torch.int64, key="x")}
    batch = tr.ParquetDataset(write(tmp_path / "a.parquet", {"x": [1]}), features).read_batch([0])
    batch["x"] += 1
    assert batch["y"].tolist() == [1]


def test_inferred_features_read_the_files(tmp_path):
    columns = {"n": [1, None], "meta": [{"w": 0.5}] * 2, "people": PEOPLE[:2], "text": ["a", "b"]}
    path = write(tmp_path / "a.parquet", columns)
    sample = tr.ParquetDataset(path, tr.infer_features(path))[1]
    assert plain(sample) == {"n": [], "meta/w": 0.5, "people/age": [], "text": "b"}
    with pytest.raises(tr.FeatureError, match="No Feature fits the column 'map'"):
        tr.infer_features(write(tmp_path / "b.parquet", {"map": ATTRIBUTES}))
