"""What a stock DataLoader's collate_fn is given."""

import copy
import json
import pickle

import pytest
import torch
from torch.utils._pytree import tree_map, tree_map_with_path
from torch.utils.data import DataLoader, default_collate

from tests.support import documents, ids, numbered, plain


@pytest.fixture
def dataset(tmp_path):
    return numbered(tmp_path / "a", 12)


def test_changing_a_batch_in_place_leaves_its_samples_as_they_were(dataset):
    def collate(samples):
        default_collate(samples)["id"] += 100
        default_collate(samples)["id"] += 100
        return {"id": default_collate([sample["id"] for sample in samples])}

    assert ids(DataLoader(dataset, 4, collate_fn=collate)) == list(range(12))


@pytest.mark.parametrize("chosen", [[0, 1, 2, 3], [0, 1], [3, 2, 1, 0], [0, 0, 0, 0], [1, 5, 2, 4]])
def test_any_choice_of_samples_can_be_collated(dataset, chosen):
    samples = dataset.__getitems__([0, 1, 2, 3]) + dataset.__getitems__([4, 5])
    assert default_collate([samples[n] for n in chosen])["id"].tolist() == chosen


def test_a_change_to_one_sample_reaches_the_batch(dataset):
    samples = dataset.__getitems__([0, 1, 2])
    samples[1]["id"] += 10
    assert default_collate(samples)["id"].tolist() == [0, 11, 2]
    assert default_collate([samples[0], dataset[7]])["id"].tolist() == [0, 7]


@pytest.mark.parametrize(
    "through",
    [
        lambda sample: tree_map(torch.clone, sample),
        lambda sample: tree_map_with_path(lambda _, value: value.clone(), sample),
        lambda sample: {"id": None} | sample,
        lambda sample: sample | {},
        lambda sample: sample.copy(),
        copy.copy,
        copy.deepcopy,
        lambda sample: pickle.loads(pickle.dumps(sample)),
    ],
)
@pytest.mark.parametrize("mapped", [False, True])
def test_a_sample_is_a_dict_to_every_library_and_keeps_its_layout(tmp_path, through, mapped):
    def collate(samples):
        assert json.loads(json.dumps(samples, default=plain)) == plain(samples)
        return default_collate(list(map(through, samples)))

    dataset = documents(tmp_path / "data", [2, 1])
    (batch,) = DataLoader(dataset.map(dict) if mapped else dataset, 2, collate_fn=collate)
    assert plain(batch) == {"id": [0, 1], "tokens": [[1, 2], [1_000_001]]}


def test_a_sample_with_nothing_to_remember_is_a_plain_dict(dataset):
    assert {type(dataset.__getitems__([0])[0]), type(dataset.map(dict)[0])} == {dict}


def test_torchs_tree_functions_reach_into_a_maps_tuple(dataset):
    pair = dataset.map(lambda sample: (sample["id"], [sample["id"]]))[3]
    assert plain(tree_map(lambda value: value + 1, pair)) == [4, [4]]
