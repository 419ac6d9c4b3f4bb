"""Features of JSON Lines: declared, inferred, and none."""

import json

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import plain
from torchrecords import Feature
from torchrecords._cli import main
from torchrecords._schemas import json_decoder, value_schema


@pytest.fixture
def lines(tmp_path_factory):
    def write(rows):
        path = tmp_path_factory.mktemp("lines") / "a.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write


def whole_batch(dataset):
    return plain(dataset.read_batch(range(len(dataset))))


CHAT = [{"m": [{"role": "user"}, {"role": "bot"}]}, {"m": [{"role": "system"}]}]
READINGS = [
    (Feature(torch.int32), [{"x": 7}, {"x": -3.0}], [7, -3]),
    (Feature(np.uint64), [{"x": 2**64 - 1}, {"x": 0}], [2**64 - 1, 0]),
    (Feature(torch.float64), [{"x": 0.1}, {"x": 10**30}], [0.1, 1e30]),
    (Feature(torch.bfloat16), [{"x": 1.5}], [1.5]),
    (Feature(torch.bool), [{"x": True}, {"x": 0}], [True, False]),
    (Feature(str, default="?"), [{"x": "é"}, {"x": None}, {}], ["é", "?", "?"]),
    (Feature(bytes), [{"x": "é"}], ["é".encode()]),
    (Feature("int64", (None,)), [{"x": [1, 2]}, {}, {"x": 3}, {"x": []}], [[1, 2], [], [3], []]),
    (Feature("int64", (None,), pad=-1), [{"x": [1, 2]}, {"x": [3]}], [[1, 2], [3, -1]]),
    (Feature("int8", (None, 2)), [{"x": [[1, 2], [3, 4]]}, {"x": []}], [[[1, 2], [3, 4]], []]),
    (Feature("int64", (2,), default=[0, 9]), [{}, {"x": [1, 2]}], [[0, 9], [1, 2]]),
    (Feature("int64", key="a/b"), [{"a": {"b": 1}}, {"a/b": 2, "a": {"b": 0}}], [1, 2]),
    (Feature(str, (None,), key="m/role"), CHAT, [["user", "bot"], ["system"]]),
    (Feature(str, key="m/1/role", default=""), CHAT, ["bot", ""]),
    (Feature("int64", (None,), key=""), [[1, 2], [3]], [[1, 2], [3]]),
    (Feature("int64", key=""), [{"": 5}], [5]),
]


@pytest.mark.parametrize(("feature", "rows", "expected"), READINGS, ids=lambda case: str(case)[:40])
def test_a_feature_reads_its_values(lines, kernels, feature, rows, expected):
    dataset = tr.JSONLinesDataset(lines(rows), {"x": feature})
    assert whole_batch(dataset) == {"x": expected}
    assert plain(dataset[0]) == {"x": expected[0]}


MISFITS = [
    (Feature("int64"), 1, "7", "holds '7', not an integer.*dtype str"),
    (Feature("int64"), 1, 7.5, "holds 7.5, not an integer.*torch.float32"),
    (Feature("int64"), 1, True, "holds True, not an integer.*torch.bool"),
    (Feature("int64"), 1, 2**63, "too large.*wider dtype"),
    (Feature("uint8", (None,)), [1], [1, 256], "256 does not fit in uint8"),
    (Feature("float32"), 1, 1e300, "does not fit in float32"),
    (Feature("bool"), True, "no", "not true or false"),
    (Feature("bool"), True, 2, "2 does not fit in bool"),
    (Feature(str), "a", 7, "holds 7, not text"),
    (Feature(str), "a", {"b": 1}, "Name a value inside it"),
    (Feature("int64"), 1, [1, 2], r"a list of 2, which does not fit shape \(\)"),
    (Feature("int64", (None, 2)), [], [[1, 2], [3]], "a list of 1, which does not fit"),
    (Feature("int64", (None,)), [], [1, None], "holds null, not an integer"),
    (Feature("int64"), 1, None, r"missing or null. The record has the keys \['x'\].*default="),
    (Feature("int64", key="x/a"), {"a": 1}, {"b": 1}, r"the keys \['b'\] in 'x'"),
    (Feature("int64", key="x/a"), {"a": 1}, "\x1b", r"needs an object .* there is '\\x1b'"),
]


@pytest.mark.parametrize(("feature", "good", "bad", "problem"), MISFITS, ids=lambda c: str(c)[:30])
def test_a_value_that_does_not_fit_names_its_line_and_the_remedy(
    lines, feature, good, bad, problem
):
    dataset = tr.JSONLinesDataset(lines([{"x": good}, {"x": bad}, {"x": good}]), {"x": feature})
    with pytest.raises(
        tr.FeatureError, match=rf"a\.jsonl: record 1 .*line 2: feature 'x.*{problem}"
    ):
        dataset.read_batch([0, 2, 1])


def test_features_that_cannot_work_are_refused_at_once(lines):
    path = lines([{"x": 1}])
    with pytest.raises(ValueError, match="JSON holds no binary values"):
        tr.JSONLinesDataset(path, {"x": Feature("uint8", (None,), raw=True)})
    with pytest.raises(ValueError, match="pad= but a fixed shape"):
        tr.JSONLinesDataset(path, {"x": Feature("int64", pad=0)})
    with pytest.raises(TypeError, match=r"Features map names to torchrecords\.Feature"):
        tr.JSONLinesDataset(path, {"x": int})
    with pytest.raises(ValueError, match="typo"):
        tr.JSONLinesDataset(path, {"typo": Feature("int64", (None,))}).pack("typo", 8)


VARIED = [
    {"id": 0, "score": 1, "ok": True, "ids": [1], "box": [[1, 2]], "meta": {"url": "a"}, **CHAT[0]},
    {"id": 1, "score": 0.1, "ok": False, "ids": [], "box": [], "meta": {"url": "b"}, **CHAT[1]},
]
VARIED[0] |= {"pair": [1, 2], "rare": None, "hash": 1}
VARIED[1] |= {"pair": [3, 4], "rare": "r", "hash": 2**63}


def test_inference_finds_a_feature_for_every_path_and_info_prints_them(lines, capsys):
    expected = {
        "id": Feature(torch.int64),
        "score": Feature(torch.float64),
        "ok": Feature(torch.bool),
        "ids": Feature(torch.int64, (None,)),
        "box": Feature(torch.int64, (None, 2)),
        "meta/url": Feature(str),
        "m/role": Feature(str, (None,)),
        "pair": Feature(torch.int64, (2,)),
        "rare": Feature(str, (None,)),
        "hash": Feature(torch.uint64),
    }
    path = lines(VARIED)
    assert tr.infer_features(path) == expected
    batch = whole_batch(tr.JSONLinesDataset(path, "auto"))
    assert batch == whole_batch(tr.JSONLinesDataset(path, expected))
    assert (batch["score"], batch["rare"]) == ([1, 0.1], [[], ["r"]])
    main(["info", "--json", str(path)])
    assert eval(f"dict({json.loads(capsys.readouterr().out)['code']})") == {"features": expected}


def test_lines_that_are_no_objects_are_inferred_as_one_value(lines):
    assert whole_batch(tr.JSONLinesDataset(lines([[1, 2], [3]]), "auto")) == {
        "value": [[1, 2], [3]]
    }


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ([1, "a"], "key 'x', which holds int64 or str"),
        ([{"a": 1}, 2], "int64 or object"),
        ([[[1], [2, 3]]], "uneven shapes"),
        ([[[1]], [1]], "uneven shapes"),
        ([10**30], "huge integer"),
        ([[[{"a": 1}]], [[{"a": 2}]]], "object values"),
        ([[{"a": 1}, None], "a"], "null or object or str"),
    ],
)
def test_what_no_feature_fits_stays_a_python_value(lines, values, problem):
    path = lines({"x": value, "id": 1} for value in values)
    dataset = tr.JSONLinesDataset(path, "auto")
    assert whole_batch(dataset) == {"id": [1] * len(values), "x": values}
    assert plain(next(iter(DataLoader(dataset, 2))))["x"] == [s["x"] for s in dataset] == values
    with pytest.raises(tr.FeatureError, match=problem):
        tr.infer_features(path)


def test_the_keys_of_a_mapping_are_too_many_to_infer(lines):
    with pytest.raises(tr.FeatureError, match="more than 4,096 different keys"):
        tr.JSONLinesDataset(lines([dict.fromkeys(map(str, range(5000)), 1)]), "auto")


@pytest.mark.parametrize(
    ("odd", "problem"),
    [({"new": 1}, "key 'new'"), ({"meta": {"a": 1, "b": 2}}, "key 'meta/b'"), ({"id": "x"}, "'x'")],
)
def test_a_record_that_a_sample_missed_is_an_error(lines, monkeypatch, odd, problem):
    monkeypatch.setattr(value_schema, "_MOST_SAMPLED", 20)
    rows = [{"id": n, "meta": {"a": n}} for n in range(200)]
    rows[1] |= {"nothing": None}
    rows[2] |= odd
    path = lines(rows)
    for features in ("auto", tr.infer_features(path)):
        dataset = tr.JSONLinesDataset(path, features)
        assert dataset[1]["id"] == 1
        with pytest.raises(tr.FeatureError, match=f"line 3: .*{problem}.*max_records=200"):
            dataset[2]


def test_with_no_features_batches_go_by_keys_and_views_work(lines):
    rows = [{"id": n, "ids": [n + 1] * n, "note": "x" if n % 2 else None} for n in range(4)]
    dataset = tr.JSONLinesDataset(lines(rows))
    expected = {key: [row[key] for row in rows] for key in rows[0]}
    stream = tr.IterableRecordDataset(dataset, 4)
    for batch in (dataset.read_batch(range(4)), *DataLoader(dataset, 4), *tr.RecordLoader(stream)):
        assert plain(batch) == expected
        assert isinstance(batch["id"], torch.Tensor)
    assert dataset.column("id").tolist() == expected["id"]
    assert sorted(dataset.pack("ids", 6)[0]["ids"].tolist()) == [2, 3, 3, 4, 4, 4]


def test_the_command_saves_columns_that_datasets_then_use(lines, monkeypatch):
    path = lines({"id": n, "ids": [1] * n, "url": f"u{n}"} for n in range(5))
    main(["index", "--lengths", "ids", "--column", "id", "--column", "url", str(path)])
    features = {"id": Feature("int64"), "ids": Feature("int16", (None,)), "url": Feature(str)}
    dataset, parse = tr.JSONLinesDataset(path, features), json_decoder.parse_json
    monkeypatch.setattr(json_decoder, "parse_json", lambda texts: parse(texts and 1 / 0))
    assert (
        dataset.column("ids", lengths=True).tolist() == dataset.column("id").tolist() == [*range(5)]
    )
    assert dataset.column("url").tolist() == [f"u{n}" for n in range(5)]


def test_columns_of_two_keys_or_defaults_are_cached_apart(lines):
    path = lines([{"a": 1, "b": 2}, {}])
    for key, default, expected in [("a", 0, [1, 0]), ("b", 0, [2, 0]), ("b", 5, [2, 5])]:
        dataset = tr.JSONLinesDataset(path, {"x": Feature("int64", key=key, default=default)})
        assert dataset.column("x").tolist() == expected


def test_a_large_batch_keeps_its_rows_and_names_the_right_line(lines):
    rows = [{"x": list(range(n % 4))} for n in range(1000)]
    features = {"x": Feature("int64", (None,))}
    assert whole_batch(tr.JSONLinesDataset(lines(rows), features)) == {"x": [r["x"] for r in rows]}
    rows[777] = {"x": ["text"]}
    with pytest.raises(tr.FeatureError, match="line 778"):
        whole_batch(tr.JSONLinesDataset(lines(rows), features))
