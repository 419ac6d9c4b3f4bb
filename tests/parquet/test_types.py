"""With no Features, every type reads as pyarrow's own values."""

import datetime as dt
import json
import uuid
from decimal import Decimal

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.parquet.files import pa, pq, write
from tests.support import PUBLIC, needs_public, plain, public_files_of, require
from torchrecords._schemas.arrow import inference

NOON = dt.datetime(2024, 2, 29, 12, 0, 1)
POINT = pa.struct([("x", pa.int32()), ("name", pa.string())])
WORDS = pa.dictionary(pa.int8(), pa.string())
# A type, and two values of it.
TYPES = [
    *((pa.type_for_alias(f"{u}int{bits}"), 1, 127) for u in ("", "u") for bits in (8, 16, 32, 64)),
    (pa.uint64(), 0, 2**64 - 1),
    (pa.bool_(), True, False),
    (pa.float16(), np.float16(0.5), np.float16(-2)),
    (pa.float32(), 0.5, float("inf")),
    (pa.float64(), 0.1, -1e300),
    (pa.string(), "", "naïve"),
    (pa.large_string(), "a", "bc"),
    (pa.binary(), b"", b"\xff\0"),
    (pa.large_binary(), b"a", b"bc"),
    (pa.binary(2), b"a\0", b"bc"),
    (pa.decimal128(20, 2), Decimal("1.25"), Decimal("-123456789012345678.01")),
    (pa.decimal256(50, 0), Decimal(1), Decimal(10**45)),
    (pa.date32(), dt.date(1, 1, 1), dt.date(9999, 12, 31)),
    (pa.time32("ms"), dt.time(1, 2, 3), dt.time(0)),
    (pa.time64("us"), dt.time(1, 2, 3, 4), dt.time(0)),
    (pa.timestamp("ms"), NOON, dt.datetime(1900, 1, 1)),
    (pa.timestamp("ns"), NOON, dt.datetime(1970, 1, 1)),
    (pa.timestamp("us", "+13:00"), NOON, dt.datetime(1970, 1, 1)),
    (pa.duration("us"), dt.timedelta(1), dt.timedelta(-2, 3)),
    (WORDS, "a", "b"),
    (pa.dictionary(pa.int32(), pa.int64()), 5, 6),
    (pa.list_(pa.int32()), [], [1, 2, 3]),
    (pa.list_(pa.field("value", pa.float32(), nullable=False)), [0.5], [1.0, 2.0]),
    (pa.large_list(pa.bool_()), [True], [False, True]),
    (pa.list_(pa.int64()), [None], [1, None]),
    (pa.list_(pa.float32(), 2), [0.5, 1.0], [2.0, 3.0]),
    (pa.list_(pa.list_(pa.int8(), 2)), [], [[1, 2], [3, 4]]),
    (pa.list_(pa.list_(pa.int8()), 2), [[], [1]], [[1, 2], [3]]),
    (pa.list_(pa.list_(pa.int16())), [[], [1]], [[2, 3]]),
    (pa.list_(pa.string()), [], ["a", None]),
    (pa.list_(WORDS), ["a"], ["b", "a"]),
    (pa.list_(POINT), [], [{"x": 1, "name": "a"}, None]),
    (POINT, {"x": 1, "name": "a"}, {"x": 2, "name": None}),
    (POINT, {"x": None, "name": None}, {"x": 2, "name": "b"}),
    (pa.struct([("a", POINT), ("b", pa.list_(pa.int8()))]), {"a": None, "b": [1]}, {"b": []}),
    (pa.struct([("word", WORDS)]), {"word": "a"}, {"word": "b"}),
    (pa.map_(pa.string(), pa.int64()), [], [("a", 1), ("b", None)]),
    (pa.map_(pa.int32(), pa.list_(POINT)), [(1, [])], [(2, [{"x": 1, "name": "a"}])]),
    (pa.null(), None, None),
    (pa.list_(pa.null()), [], []),
]
if int(pa.__version__.partition(".")[0]) >= 25:
    TYPES += [
        (pa.string_view(), "short", "a text of more than twelve bytes"),
        (pa.binary_view(), b"a", b"b" * 20),
        (pa.list_view(pa.int32()), [], [1, 2]),
        (pa.uuid(), uuid.UUID(int=1).bytes, uuid.UUID(int=2**127).bytes),
        (pa.json_(), "{}", "[1]"),
        (pa.decimal32(5, 1), Decimal("1.5"), Decimal("0.0")),
    ]


def by_row(batch, row):
    return {k: by_row(v, row) for k, v in batch.items()} if isinstance(batch, dict) else batch[row]


@pytest.mark.parametrize("has_nulls", [False, True])
def test_every_type_has_the_values_that_pyarrow_gives(tmp_path, has_nulls):
    columns = {"id": range(9)}
    for type, a, b in TYPES:
        # Older versions of pyarrow cannot read these back.
        gap = None if has_nulls and not pa.types.is_fixed_size_list(type) else a
        columns[f"{len(columns)} {type}"] = pa.array([a, b, b, a, a, b, gap, b, a], type)
    path = write(tmp_path / "all.parquet", columns, group=4)
    groups = map(pq.ParquetFile(path).read_row_group, range(3))
    expected = plain([row for group in groups for row in group.to_pylist()])
    dataset = tr.ParquetDataset(path)
    assert [plain(dataset[row]) for row in range(9)] == expected
    stream = tr.IterableRecordDataset(dataset, 4, shuffle=True)
    for batch in [dataset.read_batch([8, 6, 6, 0]), dataset.read_batch(range(9)), *stream]:
        for row, number in enumerate(batch["id"].tolist()):
            assert plain(by_row(batch, row)) == expected[number]


@needs_public
def test_other_peoples_files_have_the_values_that_pyarrow_gives():
    require("pandas")  # Without it, pyarrow has no Python value for nanoseconds.
    files = public_files_of("parquet")
    assert len(files) >= 8
    for file in files:
        expected = pq.ParquetFile(PUBLIC / file["path"]).read().to_pylist()
        dataset = tr.ParquetDataset(PUBLIC / file["path"])
        assert len(dataset) == file["count"]
        batch = dataset.read_batch(range(len(dataset)))
        rows = [plain(by_row(batch, row)) for row in range(len(dataset))]
        np.testing.assert_equal(rows, plain(expected), file["path"])  # NaN equals NaN.


def test_numbers_are_tensors_of_the_stored_type_that_can_be_written_to(tmp_path):
    columns = {
        "count": pa.array([1, 2], pa.int16()),
        "tokens": pa.array([[], [1, 2]], pa.list_(pa.int32())),
        "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        "meta": [{"flag": True, "source": None}, {"flag": False, "source": "web"}],
    }
    dataset = tr.ParquetDataset(write(tmp_path / "a.parquet", columns))
    for rows in ([0, 1], [1]):
        batch = dataset.read_batch(rows)
        assert (batch["count"].dtype, batch["tokens"].values.dtype) == (torch.int16, torch.int32)
        assert batch["vector"].shape == (len(rows), 2)
        assert batch["meta"]["flag"].dtype == torch.bool
        batch["count"] += 1
        batch["tokens"].values.zero_()
    assert plain(dataset[1]) == pa.table(columns).to_pylist()[1]
    assert isinstance(dataset.read_batch([])["tokens"], tr.Ragged)


@pytest.mark.parametrize("manifest", [False, True])
@pytest.mark.parametrize("statistics", [False, True])
def test_a_null_in_any_file_gives_every_batch_the_same_layout(tmp_path, manifest, statistics):
    for number, (x, tokens, meta) in enumerate([(1, [], {"a": 1})] * 2 + [(None, None, None)]):
        columns = {"x": [x, 2], "tokens": [tokens, [3]], "meta": [meta, {"a": 2}], "y": [[], [4]]}
        write(tmp_path / f"data/{number}.parquet", columns, write_statistics=statistics)
    if manifest:
        tr.build_index(tmp_path / "data", manifest=tmp_path / "all")
    batch = tr.ParquetDataset(tmp_path / ("all" if manifest else "data")).read_batch([0, 1])
    assert isinstance(batch.pop("y"), tr.Ragged)
    assert batch == {"x": [1, 2], "tokens": [[], [3]], "meta": [{"a": 1}, {"a": 2}]}


def test_a_null_that_nothing_showed_is_a_python_value_but_makes_no_column(tmp_path, monkeypatch):
    monkeypatch.setattr(inference, "_BYTES_LOOKED_AT", 1)
    dataset = tr.ParquetDataset(write(tmp_path / "a.parquet", {"tokens": [[1], [], None]}))
    assert isinstance(dataset.read_batch([0, 1])["tokens"], tr.Ragged)
    assert dataset.read_batch([0, 2]) == {"tokens": [[1], None]}
    with pytest.raises(tr.FeatureError, match=r"record 2 .*'tokens' is null.*default="):
        dataset.pack("tokens", 4)


@pytest.mark.parametrize("mapped", [False, True])
def test_python_values_are_a_list_from_a_stock_loader_and_after_a_map(tmp_path, mapped):
    columns = {
        "text": [None, "a", "b", None],
        "score": [1.5, None, None, 2.0],
        "day": [NOON.date()] * 4,
        "turns": [[{"role": "user"}], [], [{"role": "a"}, {"role": "b"}], None],
        "meta": [{"a": 1}, None, None, {"a": 2}],
    }
    dataset = tr.ParquetDataset(write(tmp_path / "a.parquet", columns))
    batches = list(DataLoader(dataset.map(dict) if mapped else dataset, batch_size=2))
    assert batches == [{key: values[n : n + 2] for key, values in columns.items()} for n in (0, 2)]


def test_a_value_that_python_cannot_hold_is_named_with_a_way_to_read_it(tmp_path):
    columns = {
        "when": pa.array([0, 2**62], pa.timestamp("us")),
        "text": pa.array([b"a", b"\xff"]).view(pa.string()),
    }
    path = write(tmp_path / "a.parquet", columns)
    with pytest.raises(tr.FeatureError, match=r"record 1 .*'when' .*Feature\(torch.int64\)"):
        tr.ParquetDataset(path, ["when"]).read_batch([0, 1])
    with pytest.raises(tr.CorruptRecordError, match=r"record 1 .*'text' .*not UTF-8.*bytes"):
        tr.ParquetDataset(path, ["text"]).read_batch([0, 1])
    features = {"when": tr.Feature(torch.int64), "text": tr.Feature(bytes)}
    assert plain(tr.ParquetDataset(path, features)[1]) == {"when": 2**62, "text": b"\xff"}


def test_a_tensor_extension_has_its_shape(tmp_path):
    values = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    path = write(tmp_path / "a.parquet", {"x": pa.FixedShapeTensorArray.from_numpy_ndarray(values)})
    assert np.array_equal(tr.ParquetDataset(path).read_batch([0, 1])["x"], values)


@pytest.mark.parametrize("text", ["{", "[]", '{"info": {"features": {"x": 3}}}', "[" * 10**5])
def test_metadata_that_is_not_hugging_faces_changes_nothing(tmp_path, text):
    dataset = tr.ParquetDataset(
        write(tmp_path / "a.parquet", {"x": [1]}, None, {"huggingface": text})
    )
    assert (plain(dataset[0]), dataset.class_names) == ({"x": 1}, {})


def test_class_names_follow_the_keys_of_a_sample(tmp_path):
    label = {"_type": "ClassLabel", "names": ["cat", "dog"]}
    declared = {"label": label, "objects": {"_type": "Sequence", "feature": {"kind": label}}}
    metadata = {"huggingface": json.dumps({"info": {"features": declared}})}
    path = write(tmp_path / "a.parquet", {"label": [1], "objects": [{"kind": [0]}]}, None, metadata)
    assert list(tr.ParquetDataset(path).class_names) == ["label", "objects/kind"]
    renamed = tr.ParquetDataset(path, {"y": tr.Feature(torch.int64, key="label")})
    assert renamed.class_names == {"y": ["cat", "dog"]}
    swapped = {"huggingface": metadata["huggingface"].replace('"cat", "dog"', '"dog", "cat"')}
    write(tmp_path / "b.parquet", {"label": [1], "objects": [{"kind": [0]}]}, None, swapped)
    with pytest.raises(tr.RecordError, match=r"b\.parquet: column 'label' has other class names"):
        tr.ParquetDataset(tmp_path)


@pytest.mark.slow
def test_what_datasets_and_pandas_write(tmp_path):
    require("datasets", "PIL")
    import datasets
    import pandas as pd
    from PIL import Image

    pixels = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["no", "yes"]),
        "grid": datasets.Array2D((2, 3), "float32"),
        "steps": datasets.Array2D((None, 3), "int32"),
    }
    columns = {
        "image": [Image.fromarray(pixels), {"bytes": None, "path": "far/away.png"}],
        "label": [1, -1],
        "grid": [pixels[0, :2]] * 2,
        "steps": [pixels[0, :1], pixels[1]],
    }
    path = tmp_path / "hub.parquet"
    datasets.Dataset.from_dict(columns, datasets.Features(features)).to_parquet(path, batch_size=2)
    dataset = tr.ParquetDataset(path)
    batch = dataset.read_batch([0, 1])
    assert (dataset.class_names, batch["label"].tolist()) == ({"label": ["no", "yes"]}, [1, -1])
    assert (batch["grid"].shape, batch["steps"].values.shape) == ((2, 2, 3), (4, 3))
    assert np.array_equal(tr.decode_image(dataset[0]["image"]["bytes"]), pixels)
    images = tr.ParquetDataset(path, {"image": tr.Feature(bytes)})
    assert np.array_equal(tr.decode_image(images[0]["image"]), pixels)
    with pytest.raises(tr.FeatureError, match=r"record 1 .*names the file 'far/away.png'"):
        images[1]

    frame = pd.DataFrame(
        {
            "kind": pd.Categorical(["b", "a"]),
            "count": pd.array([1, None], "Int64"),
            "month": pd.period_range("1970-02", periods=2, freq="M"),
            "bin": pd.interval_range(0, 2),
        },
        index=pd.Index([7, 3], name="id"),
    )
    frame.to_parquet(tmp_path / "frame.parquet")
    expected = {"kind": "a", "count": None, "month": 2, "bin": {"left": 1, "right": 2}, "id": 3}
    assert plain(tr.ParquetDataset(tmp_path / "frame.parquet")[1]) == expected
