import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import example, framed, plain, write
from torchrecords import Feature


@pytest.fixture
def column(tmp_path, kernels):
    """Reads records whose `x` has the given values, as one batch."""

    def read(spec, *values):
        path = write(
            tmp_path / "data", [example(y=0) if v is ... else example(x=v) for v in values]
        )
        return tr.TFRecordDataset(path, {"x": spec}).read_batch(range(len(values)))["x"]

    return read


@pytest.mark.parametrize(
    ("spec", "values", "expected"),
    [
        (Feature(bytes), [b"a\0\0", b""], [b"a\0\0", b""]),
        (Feature(str, (2,)), [["é".encode(), b"b"]], [["é", "b"]]),
        (Feature(str, default="none"), [..., b"a", None], ["none", "a", "none"]),
        (Feature(bytes, (None,)), [[b"a", b"b"], ...], [[b"a", b"b"], []]),
        (Feature(bytes, (None,), pad=b"-"), [[b"a", b"b"], None], [[b"a", b"b"], [b"-", b"-"]]),
        (Feature(torch.int8, (None,), default=[7]), [..., [], [1, 2], ...], [[7], [], [1, 2], [7]]),
        (Feature(torch.float32, (None, 2)), [[1.0, 2.0], None], [[[1, 2]], []]),
        (Feature(torch.uint16, (None,), pad=9), [[65535], [1, 2]], [[65535, 9], [1, 2]]),
        (Feature(torch.bool, 2), [[0, 1]], [[False, True]]),
        (
            Feature(torch.bfloat16, (2,), default=[1, 2]),
            [[0.1, 3.0], ...],
            [[0.10009765625, 3], [1, 2]],
        ),
        (Feature(np.dtype(">i2"), (2,), raw=True), [b"\1\0\xff\xfe"], [[256, -2]]),
        (
            Feature(torch.uint8, (None,), raw=True),
            [b"ab", ..., [b"c", b"d"]],
            [[97, 98], [], [99, 100]],
        ),
        (Feature(torch.bfloat16, raw=True), [b"\xc0\x3f"], [1.5]),
        (Feature(torch.int64, key="y"), [...], [0]),
    ],
    ids=repr,
)
def test_a_spec_shapes_its_values(column, spec, values, expected):
    found = column(pickle.loads(pickle.dumps(spec)), *values)
    assert plain(found) == expected
    if isinstance(spec.dtype, torch.dtype):
        assert (found.values if isinstance(found, tr.Ragged) else found).dtype == spec.dtype


@pytest.mark.parametrize(
    ("spec", "sound", "wrong", "words"),
    [
        (Feature(torch.int64), 1, 1.0, "holds float32, not int64"),
        (Feature(torch.float32), 1.0, b"", "holds bytes, not float32.*raw=True"),
        (Feature(torch.int64, (2,)), [1, 2], [1], "has 1 values"),
        (Feature(torch.int64, default=0), 1, [], "has 0 values"),
        (Feature(torch.int64, (None, 2)), [], [1, 2, 3], "has 3 values"),
        (Feature(torch.int8, (None,)), [1, 2, 3], [0, 128], "128 does not fit in int8"),
        (Feature(torch.uint64), 1, -1, "-1 does not fit"),
        (Feature(torch.bool), 1, 2, "2 does not fit"),
        (Feature(torch.float16), 1.0, 1e6, "does not fit in float16"),
        (Feature(str), b"a", b"\xff", "not UTF-8"),
        (Feature(torch.int32, (None,), raw=True), b"", b"abc", "has 3 bytes"),
        (Feature(torch.int64), 1, ..., r"is missing.*has the keys \['y'\].*default="),
    ],
)
def test_a_value_that_does_not_fit_names_its_record(column, spec, sound, wrong, words):
    with pytest.raises(tr.FeatureError, match=f"feature 'x' .*{words}") as caught:
        column(spec, sound, sound, wrong, sound)
    assert (caught.value.record, caught.value.offset) == (2, 2 * len(framed(example(x=sound))))


def test_a_huge_shape_allocates_nothing(column):
    with pytest.raises(tr.FeatureError, match="has 1 values"):
        column(Feature(torch.int64, (2**20, 2**20)), 1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"dtype": "text"}, "dtype must be"),
        ({"dtype": torch.complex64}, "no complex"),
        ({"dtype": bytes, "raw": True}, "numeric"),
        ({"dtype": int, "shape": (2, None)}, "first axis"),
        ({"dtype": int, "shape": (-1,)}, "as None"),
        ({"dtype": int, "shape": (2,), "default": 1}, "do not fill"),
        ({"dtype": int, "default": 1.5}, "does not fit"),
        ({"dtype": bytes, "default": "text"}, "must hold"),
        ({"dtype": torch.uint8, "shape": (None,), "pad": -1}, "does not fit"),
    ],
)
def test_a_spec_that_cannot_work_is_refused(arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Feature(**arguments)


def test_specs_that_clash_are_refused(tmp_path):
    path, spec = write(tmp_path / "data", []), Feature(int)
    with pytest.raises(ValueError, match="both features and sequence_features"):
        tr.TFRecordDataset(path, {"x": spec}, sequence_features={"x": spec})
    with pytest.raises(ValueError, match="fixed shape"):
        tr.TFRecordDataset(path, {"x": Feature(int, pad=0)})
    with pytest.raises(TypeError, match="Feature"):
        tr.TFRecordDataset(path, {"x": "int"})


def test_feature_lists_have_time_first(tmp_path, kernels):
    lists = [{"s": [[1, 2], [3, 4]], "v": [[1], [], [2, 3]]}, {"s": [None]}]
    path = write(tmp_path / "data", [example(steps, id=n) for n, steps in enumerate(lists)])
    steps = {
        "s": Feature(int, (2,), default=[8, 9]),
        "v": Feature(int, (None,)),
        "padded": Feature(int, (None,), pad=-1, key="v"),
    }
    dataset = tr.TFRecordDataset(path, {"id": Feature(int)}, sequence_features=steps)
    assert dataset[0]["s"].tolist() == [[1, 2], [3, 4]]
    assert plain(dataset[0]["padded"]) == [[1], [], [2, 3]]
    expected = {
        "id": [0, 1],
        "s": [[[1, 2], [3, 4]], [[8, 9]]],
        "v": [[[1], [], [2, 3]], []],
        "padded": [[[1, -1], [-1, -1], [2, 3]], [[-1, -1]] * 3],
    }
    assert plain(dataset.read_batch([0, 1])) == expected
    assert plain(torch.utils.data.default_collate([dataset[0], dataset[1]])) == expected
    for spec, words in [
        ({"s": Feature(int, (2,))}, "record 1 .*'s' at step 0 has no value"),
        ({"v": Feature(int)}, r"record 1 .*'v' is missing.* the feature lists \['s'\]"),
    ]:
        with pytest.raises(tr.FeatureError, match=words):
            tr.TFRecordDataset(path, sequence_features=spec).read_batch([0, 1])


def test_a_feature_error_survives_a_worker(tmp_path):
    dataset = tr.TFRecordDataset(
        write(tmp_path / "data", [example(**{"\x1b": 1})]), {"x": Feature(int)}
    )
    with pytest.raises(tr.FeatureError, match=r"\['\\x1b'\]") as caught:
        list(DataLoader(dataset, num_workers=1))
    assert (caught.value.path, caught.value.record) == (str(tmp_path / "data"), 0)


def test_inference_sees_the_whole_data_set(tmp_path):
    records = [example(a=n, b=[1.0, 2.0], c=[b"x"] * (1 + n % 2), d=None) for n in range(3000)]
    path = write(tmp_path / "data", [*records, example(a=0, b=[0.0, 0.0], c=b"", late=1)])
    expected = {
        "a": Feature(torch.int64),
        "b": Feature(torch.float32, (2,)),
        "c": Feature(bytes, (None,)),
        "d": Feature(bytes, (None,)),
        "late": Feature(torch.int64, (None,)),
    }
    assert tr.infer_features(path) == expected
    assert tr.infer_features(path, max_records=1)["c"] == Feature(bytes)
    assert repr(tr.infer_features(path)["b"]) == "Feature(torch.float32, (2,))"
    assert plain(tr.TFRecordDataset(path, "auto")[-1]["late"]) == [1]


def test_inference_does_not_lose_feature_lists_or_settle_a_conflict(tmp_path):
    path = write(tmp_path / "lists", [example({"s": [1.0, 2.0]}, id=1)])
    assert plain(tr.TFRecordDataset(path, "auto")[0]) == {"id": 1, "s": [1, 2]}
    with pytest.warns(UserWarning, match="feature lists"):
        assert list(tr.infer_features(path)) == ["id"]
    with pytest.raises(tr.FeatureError, match=r"record 1 .*float32 and int64"):
        tr.infer_features(write(tmp_path / "mixed", [example(x=1), example(x=1.0)]))
