"""How the results of a map, a transform or a mixture are batched."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import example, plain, write
from torchrecords._batching import padding

FEATURES = {
    "id": tr.Feature("int64"),
    "padded": tr.Feature("int64", (None,), pad=-1),
    "ragged": tr.Feature("int64", (None,)),
    "words": tr.Feature(bytes, (None,)),
}
READERS = {
    "read_batch": lambda dataset: dataset.read_batch(range(len(dataset))),
    "DataLoader": lambda dataset: next(iter(DataLoader(dataset, len(dataset)))),
    "stream": lambda dataset: next(iter(tr.IterableRecordDataset(dataset, len(dataset)))),
}


@pytest.fixture(params=READERS)
def as_one_batch(request):
    return READERS[request.param]


@pytest.fixture
def path(tmp_path):
    rows = [[n] * n for n in (1, 3, 2)]
    records = [example(id=row[0], padded=row, ragged=row, words=[b"w"] * row[0]) for row in rows]
    return write(tmp_path / "data", records)


@pytest.fixture
def dataset(path):
    return tr.TFRecordDataset(path, FEATURES)


@pytest.mark.parametrize("kept", [1, 2], ids=["even", "uneven"])
def test_declared_keys_keep_their_layout_whatever_the_values(dataset, as_one_batch, kept):
    keys = ["padded", "ragged", "words"]
    batch = as_one_batch(dataset.map(lambda sample: {key: sample[key][:kept] for key in keys}))
    assert [type(batch[key]) for key in keys] == [torch.Tensor, tr.Ragged, list]
    assert batch["padded"].tolist() == [row[:kept] for row in [[1, -1], [3, 3], [2, 2]]]
    assert plain(batch["ragged"]) == [row[:kept] for row in [[1], [3, 3], [2, 2]]]
    assert batch["words"] == [[b"w"] * min(kept, n) for n in (1, 3, 2)]


@pytest.mark.parametrize("convert", [torch.clone, torch.Tensor.numpy, torch.Tensor.tolist])
def test_pad_pads_a_new_key_through_later_maps(dataset, as_one_batch, convert):
    renamed = dataset.map(lambda sample: {"new": convert(sample["ragged"])}, pad={"new": 9})
    assert as_one_batch(renamed.map(dict))["new"].tolist() == [[1, 9, 9], [3, 3, 3], [2, 2, 9]]


def test_pad_pads_every_axis_and_reaches_into_tuples_and_dicts(dataset, as_one_batch):
    def squares(sample):
        square = torch.ones(int(sample["id"]), int(sample["id"]))
        return square, {"inner": {"square": square}}

    first, second = as_one_batch(dataset.map(squares, pad={0: 0, "inner/square": 2}))
    assert first.sum((1, 2)).tolist() == [1, 9, 4]
    assert second["inner"]["square"].sum((1, 2)).tolist() == [17, 9, 14]


def test_unequal_shapes_name_the_key_the_record_and_pad(dataset, as_one_batch):
    with pytest.raises(ValueError, match=r"data: record 1\b.*'new'.*\(3,\).*pad=\{'new'"):
        as_one_batch(dataset.map(lambda sample: {"new": sample["ragged"]}))


class Pair(NamedTuple):
    name: str
    value: torch.Tensor


def test_structures_are_kept_and_text_gives_an_entry_for_each_sample(dataset, as_one_batch):
    def describe(sample):
        n = int(sample["id"])
        inner = {"tags": ["a", str(n)], "data": bytes(n), "array": np.full(2, n, ">i4")}
        return Pair(str(n), sample["id"]), inner, n / 2

    pair, inner, halves = as_one_batch(dataset.map(describe))
    assert (type(pair), plain(pair)) == (Pair, [["1", "3", "2"], [1, 3, 2]])
    assert inner["tags"] == [["a", "1"], ["a", "3"], ["a", "2"]]
    assert inner["data"] == [bytes(1), bytes(3), bytes(2)]
    assert plain([inner["array"], halves]) == [[[1, 1], [3, 3], [2, 2]], [0.5, 1.5, 1]]


def test_a_named_tuple_is_padded_by_position_also_where_workers_share_a_batch(dataset):
    pairs = dataset.map(lambda sample: Pair("a", sample["ragged"]), pad={1: 0})
    stream = tr.IterableRecordDataset(pairs, 3, shuffle="window")
    (batch,) = tr.RecordLoader(stream, num_workers=2)
    assert (type(batch), sorted(batch.value.tolist())) == (Pair, [[1, 0, 0], [2, 2, 0], [3, 3, 3]])


def test_a_key_that_some_results_lack_is_an_error(dataset, as_one_batch):
    with pytest.raises(ValueError, match=r"record 1\b.*'extra'"):
        as_one_batch(dataset.map(lambda s: {"id": 0, "extra": 0} if s["id"] == 3 else {"id": 0}))


@pytest.mark.parametrize(
    "transform", [lambda s: {"padded": s["padded"] * 2}, lambda s: s | {"padded": s["padded"] * 2}]
)
def test_pad_survives_a_transform_that_makes_a_new_tensor(path, as_one_batch, transform):
    batch = as_one_batch(tr.TFRecordDataset(path, FEATURES, transform=transform))
    assert batch["padded"].tolist() == [[2, -1, -1], [6, 6, 6], [4, 4, -1]]


def test_a_transform_that_evens_a_ragged_key_still_gives_a_tensor(path, as_one_batch):
    dataset = tr.TFRecordDataset(path, FEATURES, transform=lambda s: {"ragged": s["ragged"][:1]})
    assert as_one_batch(dataset)["ragged"].tolist() == [[1], [3], [2]]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "join",
    [
        tr.concat,
        lambda datasets: tr.MixedDataset(datasets, [1, 1], advance=False),
        lambda datasets: tr.MixedDataset(datasets, [1, 1], advance=True).map(dict),
    ],
)
def test_joined_datasets_never_drop_a_key(path, dataset, as_one_batch, join, order):
    narrow = tr.TFRecordDataset(path, {key: FEATURES[key] for key in ("id", "padded", "ragged")})
    with pytest.raises(ValueError, match=r"only some samples.*'words'"):
        as_one_batch(join([narrow, dataset][::order]))


def test_a_padded_batch_too_large_to_allocate_names_its_feature_and_record(
    dataset, as_one_batch, monkeypatch
):
    monkeypatch.setattr(padding, "_MEMORY", 71)
    with pytest.raises(tr.FeatureError, match=r"data: record 1\b.*'padded'.*72 bytes.*Ragged"):
        as_one_batch(dataset)


@pytest.mark.parametrize(
    ("dtype", "pad"), [(torch.uint8, -100), (torch.bool, 2), (torch.int64, 0.5)]
)
def test_a_pad_that_does_not_fit_is_refused(dataset, as_one_batch, dtype, pad):
    masks = dataset.map(lambda sample: {"mask": sample["ragged"].to(dtype)}, pad={"mask": pad})
    with pytest.raises(ValueError, match=rf"'mask'.*{pad} does not fit"):
        as_one_batch(masks)


def test_a_pad_that_names_no_key_is_refused(dataset, as_one_batch):
    with pytest.raises(ValueError, match=r"record 0\b.*pad names \['raged'\].*'ragged'"):
        as_one_batch(dataset.map(dict, pad={"raged": 0}))


@pytest.mark.parametrize("empty", [[], torch.tensor([])])
def test_empty_lists_take_the_type_and_shape_of_the_others_or_of_the_pad(dataset, empty):
    def with_boxes(sample):
        return {"boxes": [[0.5] * 4] if sample["id"] == 3 else empty}

    boxes = dataset.map(with_boxes, pad={"boxes": 0.0})
    assert boxes.read_batch([0, 1])["boxes"].shape == (2, 1, 4)
    assert boxes.read_batch([0, 2])["boxes"].dtype == torch.float32


def test_empty_lists_of_a_declared_key_keep_its_layout(dataset, as_one_batch):
    batch = as_one_batch(dataset.map(lambda _: {"padded": [], "ragged": [], "words": []}))
    assert [type(value) for value in batch.values()] == [torch.Tensor, tr.Ragged, list]


@pytest.mark.parametrize(
    "value",
    [lambda n: 1_700_000_000 + n / 8, lambda n: [n / 3, 1], lambda n: 1 if n == 1 else 0.1, str],
)
def test_a_maps_column_has_the_values_of_its_batches(dataset, as_one_batch, value):
    mapped = dataset.map(lambda sample: {"x": value(int(sample["id"]))})
    assert mapped.column("x").tolist() == plain(as_one_batch(mapped)["x"])


def test_a_maps_column_of_a_declared_key_is_ragged_whatever_its_lengths(dataset):
    column = dataset.map(lambda sample: {"ragged": sample["ragged"][:1]}).column("ragged")
    assert (type(column), plain(column)) == (tr.Ragged, [[1], [3], [2]])


def declared(path, **features):
    return tr.TFRecordDataset(path, features)


def test_joined_datasets_that_pad_differently_are_refused_until_one_pad_is_chosen(
    path, as_one_batch
):
    joined = tr.concat(
        [declared(path, padded=tr.Feature("int64", (None,), pad=n)) for n in (0, -1)]
    )
    with pytest.raises(ValueError, match=r"record 0\b.*'padded' has pad=-1, and pad=0"):
        as_one_batch(joined)
    assert set(as_one_batch(joined.map(dict, pad={"padded": 9}))["padded"][:, 2].tolist()) == {3, 9}


def test_joined_datasets_give_one_dtype_in_every_batch(path):
    joined = tr.concat([declared(path, id=tr.Feature(dtype)) for dtype in ("uint8", "int32")])
    assert {batch["id"].dtype for batch in DataLoader(joined, 2)} == {torch.int32}
    assert joined.column("id").dtype == np.int32


def test_joined_datasets_of_different_shapes_name_the_feature(path, as_one_batch):
    joined = tr.concat([declared(path, id=tr.Feature("int64", shape)) for shape in ((), (1,))])
    with pytest.raises(ValueError, match=r"record 0\b.*'id' has shape \(1,\)"):
        as_one_batch(joined)


def test_a_pad_holds_for_a_map_after_the_feature_was_cut(dataset, as_one_batch):
    spans = dataset.spans("padded", 2).map(lambda s: {"padded": s["padded"][: int(s["id"]) - 1]})
    assert as_one_batch(spans)["padded"].tolist() == [[3, 3], [3, 3], [2, -1]]
