"""What a stock DataLoader's collate_fn is given."""

import pytest
from torch.utils.data import DataLoader, default_collate

from tests.support import ids, numbered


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
