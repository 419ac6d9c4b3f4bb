"""Features of tar shards: declared, inferred, and none."""

import gzip
import io
import pickle
from codecs import BOM_UTF8

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.containers.tars import shard
from tests.support import plain
from torchrecords import Feature
from torchrecords._schemas import tar_values, value_schema


@pytest.fixture
def written(tmp_path_factory):
    def write(samples):
        path = tmp_path_factory.mktemp("shard") / "a.tar"
        path.write_bytes(shard({"__key__": f"{n:03}", **s} for n, s in enumerate(samples)))
        return path

    return write


def npy(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


GRID = np.arange(6).reshape(2, 3)
SIZE = b'{\n"size": {"w": 4}, "tags": ["a"]}'
READINGS = [
    (Feature(bytes, key="JPG"), [{"jpg": b"\0"}, {"Jpg": b""}], [b"\0", b""]),
    (Feature(bytes, key="jpg;png"), [{"png": b"p"}, {"png": b"p", "jpg": b"j"}], [b"p", b"j"]),
    (Feature(bytes, (None,), key="jpg"), [{"jpg": b"j"}, {"txt": b""}], [[b"j"], []]),
    (Feature(str, key="txt"), [{"txt": BOM_UTF8 + "é\n".encode()}], ["é\n"]),
    (Feature(str, key="txt.gz"), [{"txt.gz": gzip.compress(b"a", mtime=0)}], ["a"]),
    (Feature(bytes, key="txt.gz"), [{"txt.gz": b"as stored"}], [b"as stored"]),
    (Feature(str, key="__key__"), [{"a": b""}, {"a": b""}], ["000", "001"]),
    (Feature("int64", key="__key__"), [{"a": b""}, {"a": b""}], [0, 1]),
    (Feature("int64", key="cls", default=-1), [{"cls": b"007\r\n"}, {"a": b""}], [7, -1]),
    (Feature("int64", key="cls"), [{"cls": b"-9007199254740993"}], [-(2**53) - 1]),
    (Feature("float32", key="score"), [{"score": b"1e-0"}, {"score": b"2"}], [1, 2]),
    (Feature("int64", (None,), key="ids"), [{"ids": b"1 2\n3"}, {"ids": b""}], [[1, 2, 3], []]),
    (Feature("float32", (None, 2), key="txt"), [{"txt": b"0 .5\n\n1 2\n"}], [[[0, 0.5], [1, 2]]]),
    (Feature("int64", key="json/size/w"), [{"json": SIZE}], [4]),
    (Feature(str, (None,), key="meta.json/tags"), [{"meta.json": SIZE}], [["a"]]),
    (Feature(str, key="json"), [{"json": SIZE}], [SIZE.decode()]),
    (Feature("int64", (2,), key="json"), [{"json": b"[1, 2]"}], [[1, 2]]),
    (Feature("int16", (2, 3), key="npy"), [{"npy": npy(GRID.astype(">i4"))}], [GRID.tolist()]),
    (Feature("float32", (None, 2), key="npy"), [{"npy": npy(GRID.T)}], [GRID.T.tolist()]),
    (Feature("int64", key="npy", default=3), [{"a": b""}, {"npy": npy(5)}], [3, 5]),
    (
        Feature("int64", (None, None), serialized=True, key="npy"),
        [{"npy": npy(GRID)}, {"npy": npy([[1]])}],
        [GRID.tolist(), [[1]]],
    ),
    (Feature("int16", (None,), raw=True, key="pcm"), [{"pcm": b"\1\0\0\1"}], [[1, 256]]),
]


@pytest.mark.parametrize(("feature", "samples", "expected"), READINGS, ids=lambda c: str(c)[:40])
def test_a_feature_reads_its_member(written, feature, samples, expected):
    dataset = tr.TarDataset(written(samples), {"x": feature})
    assert plain(dataset.read_batch(range(len(dataset)))) == {"x": expected}
    assert [plain(dataset[n]["x"]) for n in range(len(dataset))] == expected


class Tripwire:
    def __reduce__(self):
        return pytest.fail, ("a member was unpickled",)


MISFITS = [
    (Feature("int64"), "cls", b"cat", "holds b'cat', which is no decimal number"),
    (Feature("int64"), "cls", b"3_1", "no decimal number"),
    (Feature("int64"), "cls", b"1.5", "holds 1.5, not an integer"),
    (Feature("int64"), "cls", b"", "a list of 0"),
    (Feature("int8"), "cls", b"128", "does not fit in int8"),
    (Feature(str), "txt", b"\xff", "not UTF-8 text.*dtype bytes"),
    (Feature(str), "txt.gz", gzip.compress(b"abc", mtime=0)[:-3], "not sound gzip"),
    (
        Feature(str),
        "txt.gz",
        gzip.compress(bytes(1001), mtime=0),
        "more than 1,000 bytes, which is the limit",
    ),
    (Feature("int64", key="json/w"), "json", b"{", "is not JSON"),
    (
        Feature("int64", key="json/w"),
        "json",
        b'{"h": 1}',
        r"missing or null. It has the keys \['h'",
    ),
    (Feature("int64"), "pkl", pickle.dumps(Tripwire()), "pickle, which is never loaded"),
    (Feature("int64", (1,)), "npy", npy(np.array([Tripwire()])), "array of pickled objects"),
    (Feature("int64", (6,)), "npy", npy(GRID), r"shape \(2, 3\), not \(6,\)"),
    (Feature("int64", (2, 3)), "npy", npy(GRID)[:-1], "describes 48 bytes, but 47 follow"),
    (Feature("int64"), "npy", b"PK", r"is no \.npy array"),
    (Feature("int64"), "npy", npy(0.5), "0.5 does not fit in int64"),
    (Feature("float32"), "npy", npy(1j), "complex"),
    (Feature("int16", (None,), raw=True), "pcm", b"123", "3 bytes, which do not fit"),
]


@pytest.mark.parametrize(
    ("feature", "field", "data", "problem"), MISFITS, ids=lambda c: str(c)[:30]
)
def test_a_member_that_does_not_fit_is_named(written, monkeypatch, feature, field, data, problem):
    monkeypatch.setattr(tar_values, "MAX_INFLATED", 1000)
    dataset = tr.TarDataset(written([{"a": b""}, {field: data}]), {field: feature})
    with pytest.raises(
        tr.FeatureError, match=rf"a\.tar: record 1 .*member '001\.{field}'.*{problem}"
    ):
        dataset[1]


def test_a_missing_member_lists_what_the_sample_has(written):
    dataset = tr.TarDataset(
        written([{"jpg": b""}, {"png": b"", "txt": b""}]), {"jpg": Feature(bytes)}
    )
    with pytest.raises(
        tr.FeatureError, match=r"record 1 .*sample '001'.*\['png', 'txt'\].*default="
    ):
        dataset.read_batch([0, 1])


def test_inference_goes_by_extensions_and_leaves_the_rest_as_bytes(written):
    def sample(n):
        return {
            "jpg": b"7",
            "txt": b"8",
            "cls": b"9",
            "json": SIZE,
            "npy": npy(np.ones((n, 2), "f2")),
            "mel.npy": npy(np.ones((2, n), "f4")),
            "pkl": pickle.dumps(Tripwire()),
            "odd.json": b'{"a": 1}' if n == 1 else b'{"a": "b"}',
            "empty.json": b"{}",
            "id": b"abc",
        }

    path = written([sample(1), sample(2) | {"seg.png": b""}])
    assert tr.infer_features(path) == {
        **dict.fromkeys(["__key__", "txt"], Feature(str)),
        **dict.fromkeys(["jpg", "pkl", "odd.json", "empty.json", "id"], Feature(bytes)),
        **dict.fromkeys(["cls", "json/size/w"], Feature(torch.int64)),
        "json/tags": Feature(str, (1,)),
        "npy": Feature(torch.float16, (None, 2)),
        "mel.npy": Feature(torch.float32, (2, None), serialized=True),
        "seg.png": Feature(bytes, (None,)),
    }
    batch = plain(tr.TarDataset(path, "auto").read_batch([1, 0]))
    assert (batch["cls"], batch["seg.png"], batch["mel.npy"][1]) == (
        [9, 9],
        [[b""], []],
        [[1], [1]],
    )


@pytest.mark.parametrize(
    ("odd", "key"), [({"png": b""}, "png"), ({"json": b'{"w": 1, "h": 2}'}, "json/h")]
)
def test_a_field_that_a_sample_missed_is_an_error(written, monkeypatch, odd, key):
    monkeypatch.setattr(value_schema, "_MOST_SAMPLED", 20)
    samples = [{"json": b'{"w": 1}', "cls": b"1"} for _ in range(100)]
    samples[2] |= odd
    dataset = tr.TarDataset(written(samples), "auto")
    assert dataset[1]["json/w"] == 1
    with pytest.raises(tr.FeatureError, match=f"record 2 .*the key '{key}'.*max_records=100"):
        dataset[2]


def test_with_no_features_a_batch_has_a_list_for_each_field(written):
    dataset = tr.TarDataset(written([{"jpg": b"j"}, {"jpg": b"k", "txt": b"t"}]))
    expected = {"__key__": ["000", "001"], "jpg": [b"j", b"k"], "txt": [None, b"t"]}
    assert dataset.read_batch([0, 1]) == next(iter(DataLoader(dataset, 2))) == expected
    assert dataset.column("__key__").tolist() == ["000", "001"]


def test_arrays_pack_and_their_lengths_are_a_column(written):
    path = written({"npy": npy(np.full(n, n, "u2"))} for n in range(4))
    dataset = tr.TarDataset(path, {"tokens": Feature("int64", (None,), key="npy")})
    assert dataset.column("tokens", lengths=True).tolist() == [0, 1, 2, 3]
    assert sorted(dataset.pack("tokens", 6)[0]["tokens"].tolist()) == [1, 2, 2, 3, 3, 3]
