"""`features="auto"`, `infer_features` and `info` claim what they saw, and no more."""

import pickle
import re
import struct

import pytest
import torch

import torchrecords as tr
from tests.support import everything, example, field, needs_native, plain, varint, write
from torchrecords._cli import main

NAMES = {"tr": tr, "torch": torch}


@pytest.fixture
def hurried(monkeypatch):
    """Time for only the least sample, of 20 records."""
    monkeypatch.setattr("torchrecords._schemas.survey._NANOSECONDS", 0)


def printed(path, capsys):
    """The arguments that `info` says to paste."""
    assert main(["info", str(path)]) == 0
    dicts = re.findall(r"^(\w+)=(\{.*?^\})", capsys.readouterr().out, re.MULTILINE | re.DOTALL)
    return {name: eval(code, NAMES) for name, code in dicts}


def tensor(*shape):
    """A serialized float32 tensor of ones."""
    count = torch.ones(shape).numel()
    dimensions = b"".join(field(2, b"\x08" + varint(size)) for size in shape)
    return b"\x08\x01" + field(2, dimensions) + field(4, struct.pack("<f", 1) * count)


@needs_native
@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_one_odd_record_among_many_is_seen(tmp_path, capsys):
    records = [example({"s": [1]}, id=1, pair=[1, 2])] * 150_000
    records[123_456] = example({"s": [[1, 2]], "t": [1.0]}, id=1, pair=[1, 2, 3], rare=7)
    path = write(tmp_path / "data", records)
    odd = {"id": 1, "pair": [1, 2, 3], "rare": [7], "s": [[1, 2]], "t": [[1.0]]}
    assert plain(tr.TFRecordDataset(path, "auto")[123_456]) == odd
    assert plain(tr.TFRecordDataset(path, **printed(path, capsys))[123_456]) == odd


def test_a_sample_is_called_one(tmp_path, hurried, capsys):
    path = write(tmp_path / "data", [example(id=n) for n in range(1000)])
    for infer in (tr.infer_features, lambda path: tr.TFRecordDataset(path, "auto")):
        with pytest.warns(UserWarning, match="sample of 20 of 1,000 records.*max_records=1000"):
            infer(path)
    main(["info", str(path)])
    assert "a sample of 20 of the 1,000 records" in capsys.readouterr().out
    main(["info", str(path), "--max-records", "1000"])
    assert "judging by every record" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("odd", "value"),
    [
        (example({"s": [1]}, x=[1, 2], t=tensor(2)), {"x": [1, 2]}),
        (example({"s": [1]}, t=tensor(2)), {"x": []}),
        (example({"s": [[1, 2]]}, x=1, t=tensor(2)), {"s": [[1, 2]]}),
        (example({"s": [1]}, x=1, t=tensor(3)), {"t": [1, 1, 1]}),
        (example({"s": [1]}, x=1, t=b"text"), {"t": b"text"}),
        (example({"s": [1]}, x=1, t=tensor(2), rare=3), {"rare": [3]}),
        (example({"s": [1], "rare": [3]}, x=1, t=tensor(2)), {"rare": [[3]]}),
    ],
    ids=[
        "longer",
        "absent",
        "a longer step",
        "another shape",
        "no tensor",
        "a new key",
        "a new list",
    ],
)
@pytest.mark.filterwarnings("ignore:The features are inferred")
def test_an_error_from_an_inferred_feature_gives_the_line_that_mends_it(
    tmp_path, hurried, capsys, odd, value
):
    records = [example({"s": [1]}, x=1, t=tensor(2))] * 1000
    path = write(tmp_path / "data", [*records[:7], odd, *records[8:]])
    with pytest.raises(tr.FeatureError, match=r"record 7 .* from 20 of 1,000 records") as caught:
        everything(tr.TFRecordDataset(path, "auto"))
    argument, line = re.search(r"in (\w+)= put (.*)", str(caught.value)).groups()
    arguments = printed(path, capsys)
    arguments[argument] |= eval(f"{{{line}}}", NAMES)
    assert plain(everything(tr.TFRecordDataset(path, **arguments))[7]).items() >= value.items()


def test_the_features_that_infer_features_gave_have_that_error_too(tmp_path):
    train = write(tmp_path / "train", [example(x=1)] * 5 + [example(x=[1, 2])] + [example(x=1)] * 5)
    test = write(tmp_path / "test", [example(x=1)])
    line = re.escape("put 'x': tr.Feature(torch.int64, (None,))")
    with pytest.raises(tr.FeatureError, match=f"from 2 of 11 records.*{line}"):
        everything(tr.TFRecordDataset(train, tr.infer_features(train, max_records=2)))
    with pytest.raises(tr.FeatureError, match=f"from other records.*{line}"):
        everything(pickle.loads(pickle.dumps(tr.TFRecordDataset(train, tr.infer_features(test)))))


def test_a_key_that_was_missed_is_an_error_unless_features_were_dropped(tmp_path, kernels):
    path = write(tmp_path / "data", [example(x=1, y=2), example(x=1, y=2, z=3), example(x=1, y=2)])
    features = tr.infer_features(path, max_records=2)
    dataset = tr.TFRecordDataset(path, features)
    assert plain(dataset[0]) == {"x": 1, "y": 2}
    with pytest.raises(tr.FeatureError, match=r"record 1 .* the key 'z'"):
        dataset.read_batch([0, 2, 1])
    assert dataset.column("x").tolist() == [1, 1, 1]
    del features["y"]
    assert plain(tr.TFRecordDataset(path, features)[1]) == {"x": 1}


def test_records_with_no_new_key_are_parsed_once(tmp_path, monkeypatch):
    path = write(tmp_path / "data", [example(x=1, y=2)] * 5)
    dataset = tr.TFRecordDataset(path, tr.infer_features(path, max_records=2))
    monkeypatch.delattr("torchrecords._schemas.guess.find_keys")
    assert len(everything(dataset)) == 5


@pytest.mark.filterwarnings("ignore:The features are inferred")
def test_a_column_of_features_inferred_from_a_sample_is_cached(tmp_path, hurried, http):
    write(tmp_path / "data", [example(id=n, filler=bytes(5000)) for n in range(1000)])
    tr.TFRecordDataset(f"{http.url}/data", "auto").column("id")
    dataset = tr.TFRecordDataset(f"{http.url}/data", "auto")
    http.reset()
    assert dataset.column("id").tolist() == [*range(1000)]
    assert http.bytes_sent < 100_000


def test_a_key_in_both_context_and_feature_lists_gets_two_names(tmp_path, capsys):
    path = write(tmp_path / "data", [example({"n": [1, 2]}, n=7, n_list=8)])
    both = {"n": 7, "n_list": 8, "n_list_list": [1, 2]}
    assert plain(tr.TFRecordDataset(path, "auto")[0]) == both
    assert plain(tr.TFRecordDataset(path, **printed(path, capsys))[0]) == both
    mine = {"n": tr.Feature("int64")}
    assert plain(tr.TFRecordDataset(path, mine, sequence_features="auto")[0]) == {
        "n": 7,
        "n_list": [1, 2],
    }
    assert plain(tr.TFRecordDataset(path, "auto", sequence_features=mine)[0]) == {
        "n_context": 7,
        "n_list": 8,
        "n": [1, 2],
    }


def test_a_feature_list_whose_type_varies_is_a_conflict(tmp_path):
    path = write(tmp_path / "data", [example({"s": [1]})] * 3000 + [example({"s": [1, 1.5]})])
    with pytest.raises(tr.FeatureError, match=r"record 3000 .*float32 and int64"):
        tr.TFRecordDataset(path, "auto")


def test_serialized_tensors_are_recognised(tmp_path, capsys):
    first = {"fixed": tensor(2, 3), "rows": tensor(1, 3), "ranks": tensor(1), "mixed": tensor(1)}
    second = {"fixed": tensor(2, 3), "rows": tensor(4, 3), "ranks": tensor(1, 1), "mixed": b""}
    path = write(tmp_path / "data", [example(**first, once=tensor(2)), example(**second)])
    expected = {
        "fixed": tr.Feature(torch.float32, (2, 3), serialized=True),
        "rows": tr.Feature(torch.float32, (None, 3), serialized=True),
        "once": tr.Feature(torch.float32, (None,), serialized=True),
        "ranks": tr.Feature(bytes),
        "mixed": tr.Feature(bytes),
    }
    assert tr.infer_features(path) == printed(path, capsys)["features"] == expected
    assert plain(tr.TFRecordDataset(path, "auto")[1]["rows"]) == [[1, 1, 1]] * 4
