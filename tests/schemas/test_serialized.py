"""Serialized tensors, and shapes that vary past their first axis."""

import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, default_collate

import torchrecords as tr
from tests.schemas.protos import serialized, tensor_proto
from tests.support import example, field, plain, varint, write
from torchrecords import Feature


def ramp(*shape, dtype=np.float32):
    return (np.arange(np.prod(shape, dtype=int)) + sum(shape)).astype(dtype).reshape(shape)


@pytest.fixture
def dataset(tmp_path):
    """Of records whose `x` has the given values. Arrays are stored as the Feature says."""

    def make(feature, *values, **options):
        store = np.ndarray.tobytes if feature.raw else serialized
        stored = [store(v) if isinstance(v, np.ndarray) else v for v in values]
        records = [example(y=0) if value is None else example(x=value) for value in stored]
        return tr.TFRecordDataset(write(tmp_path / "data", records), {"x": feature}, **options)

    return make


def batches(dataset):
    """The column `x`, by each way there is to make a batch."""
    count = len(dataset)
    return [
        batch["x"]
        for batch in (
            dataset.read_batch(range(count)),
            default_collate(list(dataset)),
            default_collate(pickle.loads(pickle.dumps(list(dataset)))),
            next(iter(DataLoader(dataset, count))),
            next(iter(tr.IterableRecordDataset(dataset, count))),
        )
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "form", "shapes", "layout"),
    [
        ((), "serialized", [(), ()], torch.Tensor),
        ((2, 3), "serialized", [(2, 3), (2, 3)], torch.Tensor),
        ((0, 3), "serialized", [(0, 3), (0, 3)], torch.Tensor),
        ((None, 3), "serialized", [(2, 3), (0, 3), (1, 3)], tr.Ragged),
        ((None, 3), "serialized", [(2, 3), (2, 3)], tr.Ragged),
        ((None, 0), "serialized", [(2, 0), (1, 0)], tr.Ragged),
        ((2, None), "serialized", [(2, 1), (2, 0), (2, 3)], list),
        ((None, None), "serialized", [(2, 3), (3, 2)], list),
        ((4, None, 3), "raw", [(4, 1, 3), (4, 0, 3), (4, 2, 3)], list),
        ((2, None), "raw", [(2, 2), (2, 2)], list),
    ],
)
@pytest.mark.parametrize("transform", [None, dict])
def test_the_declared_shape_decides_the_layout(dataset, shape, form, shapes, layout, transform):
    arrays = [ramp(*sizes) + np.float32(number) for number, sizes in enumerate(shapes)]
    arrays = list(map(np.asarray, arrays))
    found = dataset(Feature(torch.float32, shape, **{form: True}), *arrays, transform=transform)
    for sample, array in zip(found, arrays, strict=True):
        torch.testing.assert_close(sample["x"], torch.from_numpy(array))
    for batch in batches(found):
        assert type(batch) is layout
        assert plain(batch) == plain(arrays)


@pytest.mark.parametrize(
    ("feature", "shapes", "largest"),
    [
        (Feature(torch.float32, (2, None, 3), raw=True, pad=-1), [(2, 1, 3), (2, 4, 3)], (2, 4, 3)),
        (Feature(torch.float32, (None, 2), serialized=True, pad=-1), [(1, 2), (3, 2)], (3, 2)),
        (Feature(torch.float32, (None, None), serialized=True, pad=-1), [(1, 4), (3, 2)], (3, 4)),
    ],
)
def test_pad_fills_every_axis_that_varies(dataset, feature, shapes, largest):
    arrays = [ramp(*shape) for shape in shapes]
    room = [[(0, more) for more in np.subtract(largest, shape)] for shape in shapes]
    expected = [np.pad(*pair, constant_values=-1) for pair in zip(arrays, room, strict=True)]
    found = dataset(feature, *arrays)
    assert found[0]["x"].shape == shapes[0]
    for batch in batches(found):
        torch.testing.assert_close(batch, torch.from_numpy(np.stack(expected)))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"shape": (2, 1), "serialized": True, "default": [7, 8]}, [[7], [8]]),
        ({"shape": (None, 1), "serialized": True}, []),
        ({"shape": (None, 1), "serialized": True, "default": [7]}, [[7]]),
        ({"shape": (None, None), "serialized": True, "default": [[7, 8]]}, [[7, 8]]),
        ({"shape": (2, None), "serialized": True}, [[], []]),
        ({"shape": (2, None), "raw": True}, [[], []]),
        ({"shape": (2, None), "raw": True, "default": [5, 6, 7, 8]}, [[5, 6], [7, 8]]),
    ],
)
def test_a_record_that_lacks_the_feature_gets_the_default_or_nothing(dataset, options, expected):
    found = dataset(Feature(torch.float32, **options), None, ramp(2, 1), None)
    assert plain(found.read_batch([0, 1, 2])["x"]) == [expected, [[3], [4]], expected]
    assert plain(found[0]["x"]) == expected


def test_each_step_of_a_feature_list_may_be_serialized(tmp_path):
    steps = [[ramp(2, 1), ramp(2, 3)], [ramp(2, 2)]]
    path = write(tmp_path / "data", [example({"x": list(map(serialized, s))}) for s in steps])
    features = {
        "x": Feature(torch.float32, (2, None), serialized=True),
        "padded": Feature(torch.float32, (2, None), serialized=True, pad=0, key="x"),
    }
    found = tr.TFRecordDataset(path, sequence_features=features)
    expected = np.zeros((2, 2, 2, 3))
    expected[0, 0, :, :1], expected[0, 1], expected[1, 0, :, :2] = *steps[0], *steps[1]
    for batch in (found.read_batch([0, 1]), default_collate(list(found))):
        assert plain(batch["x"]) == plain(steps)
        assert batch["padded"].tolist() == expected.tolist()


def test_strings_are_bytes_or_text(dataset):
    words = np.array([["é".encode()], [b"b\0"]], object)
    assert dataset(Feature(bytes, (2, 1), serialized=True), words)[0]["x"] == words.tolist()
    assert dataset(Feature(str, (2, None), serialized=True), words)[0]["x"] == [["é"], ["b\0"]]


def test_a_type_converts_within_its_family_whatever_its_neighbours_are(dataset):
    large = np.array([2**62 + 1], np.uint64)
    found = dataset(Feature(torch.int64, (1,), serialized=True), np.array([-1], np.int32), large)
    assert found.read_batch([0, 1])["x"].tolist() == [[-1], [2**62 + 1]]
    brain = tensor_proto(14, (1,), field(4, b"\xc0\x3f"))
    found = dataset(Feature(torch.float16, (1,), serialized=True), brain, np.array([0.25]))
    torch.testing.assert_close(found.read_batch([0, 1])["x"], torch.tensor([[1.5], [0.25]]).half())


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (ramp(2, 3), "serialized float32 tensor. Give its Feature the dtype torch.float32"),
        (ramp(3, 2, dtype=np.int32), r"shape \(3, 2\), not \(2, 3\)"),
        (ramp(6, dtype=np.int32), r"shape \(6,\), not \(2, 3\)"),
        (ramp(2, 3, dtype=np.int32) << 8, "1280 does not fit in int8"),
        (serialized(ramp(2, 3, dtype=np.int32))[:-1], "cut short"),
        (tensor_proto(3, (2, 3), field(4, bytes(20))), "5 values do not fit"),
        (bytes(range(6)), "pass raw=True"),
        ([serialized(ramp(2, 3, dtype=np.int32))] * 2, "2 values, not one.*parse_tensor"),
        ([1, 2, 3, 4, 5, 6], "holds int64.*without raw= or serialized="),
        (None, "is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_tensor_that_does_not_fit_names_its_record(dataset, wrong, words):
    sound = ramp(2, 3, dtype=np.int32)
    found = dataset(Feature(torch.int8, (2, 3), serialized=True), sound, sound, wrong, sound)
    with pytest.raises(tr.FeatureError, match=f"feature 'x' .*{words}") as caught:
        found.read_batch(range(4))
    assert caught.value.record == 2


def test_raw_bytes_that_do_not_fill_the_other_axes_are_an_error(dataset):
    with pytest.raises(tr.FeatureError, match=r"7 values, which do not fit shape \(2, None, 3\)"):
        dataset(Feature(torch.float32, (2, None, 3), raw=True), ramp(7))[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shape": (None, None), "raw": True}, "only one axis"),
        ({"raw": True, "serialized": True}, "one of them"),
        ({"shape": (None, None), "serialized": True, "default": [1]}, "do not fill"),
    ],
)
def test_a_feature_that_cannot_work_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        Feature(torch.uint8, **options)


def test_serialized_is_part_of_what_a_feature_is():
    feature = Feature(torch.int8, (None, 2), serialized=True)
    assert repr(feature) == "Feature(torch.int8, (None, 2), serialized=True)"
    assert pickle.loads(pickle.dumps(feature)) == feature != Feature(torch.int8, (None, 2))


def test_parse_tensor_gives_memory_of_its_own():
    data = bytearray(serialized(ramp(3)))
    tr.parse_tensor(data).zero_()
    assert tr.parse_tensor(memoryview(data)).tolist() == [3, 4, 5]


def test_parse_tensor_takes_more_axes_than_numpy_does():
    assert tr.parse_tensor(tensor_proto(4, [1] * 70, field(4, b"\7"))).shape == (1,) * 70


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "no TensorProto"),
        (b"\xff\xd8\xff\xe0", "no TensorProto"),
        (example(x=1), "no TensorProto"),
        (tensor_proto(21, ()), "number 21, is not supported"),
        (tensor_proto(1, (-1,)), "not fully known"),
        (tensor_proto(1, (2**20, 2**20)), "far larger"),
        (tensor_proto(7, (2**40, 0)), "far larger"),
        (tensor_proto(7, (2**16, *[1] * 30)), "far larger"),
        (tensor_proto(1, [1] * 300), "more than 254 axes"),
        (tensor_proto(3, (1,), field(7, varint(1) + varint(2))), "2 values do not fit"),
        (tensor_proto(7, (2,), field(4, b"\1\5ab")), "cut short"),
        ("text", "takes bytes"),
    ],
)
def test_parse_tensor_refuses_what_is_no_tensor(data, words):
    with pytest.raises((TypeError, ValueError), match=words):
        tr.parse_tensor(data)


def test_a_batch_of_tiny_records_cannot_imply_gigabytes(tmp_path):
    path = write(tmp_path / "data", [example(t=tensor_proto(4, (2**25,)))] * 1000)
    dataset = tr.TFRecordDataset(path, {"t": tr.Feature(torch.uint8, (None,), serialized=True)})
    assert dataset[0]["t"].shape == (2**25,)
    with pytest.raises(tr.FeatureError, match=r"record 2 .*values that are not stored"):
        dataset.read_batch(range(1000))
