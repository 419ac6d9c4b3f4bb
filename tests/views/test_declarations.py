"""No view, after any other, loses a declared padding, dtype or layout, or shares random numbers."""

from itertools import product

import pytest
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.views.kinds import BATCHES, CUTTING, VIEWS, is_allowed
from tests.views.written import NUMBER, written

PAD = -7
FEATURES = {
    "id": NUMBER,
    "tokens": tr.Feature(torch.int32, (None,), pad=PAD),
    "boxes": tr.Feature(torch.float16, (None, 4)),
    "words": tr.Feature(str, (None,)),
}
PAIRS = list(product(VIEWS, repeat=2))
ALLOWED = [pair for pair in PAIRS if is_allowed(pair)]
MAPS = {"map", "seeded map"}
PACKS = {name for name in VIEWS if "pack" in name}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    rows = (
        {"id": n, "tokens": [1000 + n] * (n * 37 % 90), "boxes": [0.5] * 4 * (n % 3)}
        | {"words": ["a"] * (n % 2)}
        for n in range(24)
    )
    return written(tmp_path_factory.mktemp("declared") / "data", rows, FEATURES)


def nested(dataset, names):
    for name in names:
        dataset = VIEWS[name].make(dataset)
    return dataset


def batches_of(dataset, names):
    if BATCHES & set(names):
        return [dataset[0], dataset[-1]]
    numbers = range(min(len(dataset), 12))
    by_torch = DataLoader(dataset, sampler=numbers, batch_size=12, collate_fn=torchs_default)
    return [dataset.read_batch(numbers), dataset.read_batch([0]), *by_torch]


def torchs_default(samples):
    return torch.utils.data.default_collate(samples)


@pytest.mark.slow
@pytest.mark.parametrize("first", VIEWS)
def test_padding_dtype_and_layout_hold_through_every_two_views(dataset, first):
    for names in (pair for pair in ALLOWED if pair[0] == first and pair != ("spans", "spans")):
        is_negated_after_padding = names[1] == "map" and names[0] in CUTTING
        for batch in batches_of(nested(dataset, names), names):
            tokens = batch["tokens"]
            assert (type(tokens), tokens.dtype) == (torch.Tensor, torch.int32), names
            pads = set(tokens[tokens.abs() < 1000].tolist())
            assert pads <= {-PAD if is_negated_after_padding else PAD}, names
            if not PACKS & set(names):
                boxes = batch["boxes"]
                assert type(boxes) is tr.Ragged, names
                assert (boxes.values.dtype, boxes.values.shape[1:]) == (torch.float16, (4,)), names
                assert [type(words) for words in batch["words"]] == [list] * len(tokens), names


@pytest.mark.slow
@pytest.mark.parametrize("first", sorted(set(VIEWS) - MAPS - BATCHES))
def test_a_batch_of_no_samples_has_the_keys_and_dtypes_of_any_other(dataset, first):
    for names in ALLOWED:
        if names[0] == first and not (MAPS | BATCHES) & set(names) and "spans" not in names[1:]:
            view = nested(dataset, names)
            empty, full = view.read_batch([]), view.read_batch([0])
            assert list(empty) == list(full), names
            assert (len(empty["tokens"]), empty["tokens"].dtype) == (0, torch.int32), names


def test_what_cannot_be_right_after_another_view_is_refused_with_what_to_do(dataset):
    for names in set(PAIRS) - set(ALLOWED):
        with pytest.raises(ValueError, match=r"Call \w+ first|Split first|column of the dataset"):
            nested(dataset, names)


def draw(sample, rng):
    return {**sample, f"draw {len(sample)}": rng.integers(1 << 62)}


@pytest.mark.parametrize("first", sorted(set(VIEWS) - CUTTING))
def test_no_two_maps_sources_or_repeats_share_random_numbers(dataset, first):
    for second in set(VIEWS) - CUTTING - {"split by"}:
        if first == "split by" or not is_allowed([first, second]):
            continue
        view = dataset.select(slice(10)).map(draw, seed=1)
        for name in (first, second):
            view = VIEWS[name].make(view).map(draw, seed=1)
        draws = []
        for epoch in range(2):
            view.set_epoch(epoch)
            batch = view.read_batch(range(len(view)))
            keys = [key for key in batch if key.startswith("draw") or key == "noise"]
            draws += [number for key in keys for number in batch[key].tolist()]
        assert len(set(draws)) == len(draws) >= 6 * len(view), (first, second)


def test_sequences_that_declare_no_pad_are_packed_with_those_that_do(dataset):
    declared = dataset.select([1]).map(lambda sample: {"tokens": sample["tokens"][:2]})
    joined = tr.concat([tr.from_sequence([{"tokens": [5]}], name="undeclared"), declared])
    assert sorted(joined.pack("tokens", 4)[0]["tokens"].tolist()) == [PAD, 5, 1001, 1001]
    assert sorted(joined.bucket("tokens", 4, pad=PAD)[0]["tokens_lengths"].tolist()) == [1, 2]
    other = joined.select([0]).map(dict, pad={"tokens": 1})
    with pytest.raises(tr.FeatureError, match="the same pad"):
        tr.concat([other, declared]).pack("tokens", 4)
