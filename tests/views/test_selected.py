import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, Subset, TensorDataset, random_split

import torchrecords as tr
from tests.support import ids, numbered, open_numbered

SIZE = 300
NUMBERS = np.arange(SIZE)


@pytest.fixture
def dataset(tmp_path):
    return numbered(tmp_path / "data", SIZE)


def all_ids(dataset):
    return ids(tr.IterableRecordDataset(dataset, 64))


def state_of(dataset):
    return tr.RecordLoader(tr.IterableRecordDataset(dataset)).state_dict()


@pytest.mark.parametrize(
    "which",
    [
        slice(None),
        slice(-5, None),
        slice(250, 9999, 7),
        slice(None, None, -3),
        slice(5, 5),
        range(3, 90, 4),
        range(-3, 3),
        range(0),
        [],
        [7],
        [7, 7, 7],
        [5, -1, 5, 0],
        (1, 2, 4),
        np.array([200, 3], np.uint8),
        torch.tensor([9, 1]),
        NUMBERS % 7 < 5,
        NUMBERS % 3 == 1,
        NUMBERS == 299,
        NUMBERS < 0,
        torch.arange(SIZE) % 100 > 96,
        [n % 4 > 1 for n in range(SIZE)],
    ],
    ids=lambda which: f"{which!s:.20}",
)
def test_select_chooses_as_numpy_does(dataset, which):
    index = (
        which if isinstance(which, slice) else np.array(np.asarray(which).tolist() or NUMBERS[:0])
    )
    chosen = dataset.select(which)
    assert all_ids(chosen) == chosen.column("id").tolist() == NUMBERS[index].tolist()


@pytest.mark.parametrize("share", [0.04, 0.5, 0.999])
def test_a_long_mask_finds_every_record(tmp_path, share, kernels):
    np.arange(70_001, dtype="<i4").tofile(tmp_path / "data")
    dataset = tr.FixedLengthRecordDataset(tmp_path / "data", dtype=[("id", "<i4")])
    mask = np.random.default_rng(0).random(len(dataset)) < share
    mask[20_000:40_000] = False
    chosen = dataset.select(mask)
    assert (chosen.read_batch(range(len(chosen)))["id"].numpy() == np.flatnonzero(mask)).all()
    assert len(pickle.dumps(chosen)) < len(mask) / 8 + 3000


def test_later_changes_to_the_argument_do_not_reach_the_view(dataset):
    indices, mask = np.array([4, 2, 9]), NUMBERS % 9 < 2
    views, expected = [dataset.select(indices), dataset.select(mask)], NUMBERS[mask].tolist()
    indices[:], mask[:] = 0, True
    assert list(map(all_ids, views)) == [[4, 2, 9], expected]


@pytest.mark.parametrize(
    ("which", "error", "words"),
    [
        (np.ones(SIZE - 1, bool), ValueError, "each of the 300 samples.*299"),
        (np.ones((SIZE, 1), bool), ValueError, r"\(300, 1\)"),
        ([0, SIZE], IndexError, "300 is out of range"),
        ([-SIZE - 1], IndexError, "-301 is out of range"),
        (range(SIZE + 1), IndexError, "300 is out of range"),
        ([0.5], TypeError, "integers"),
        (3, TypeError, "sequence of integers"),
        ("train", TypeError, "integers"),
        (lambda sample: True, TypeError, "mask from a column"),
    ],
)
def test_a_wrong_choice_is_refused_at_once(dataset, which, error, words):
    with pytest.raises(error, match=words):
        dataset.select(which)


@pytest.mark.parametrize("mask", [NUMBERS % 7 < 5, NUMBERS % 3 == 1, NUMBERS**2 % 299 == 1])
def test_the_same_samples_share_states_however_they_were_chosen(dataset, mask):
    indices = np.flatnonzero(mask)
    forms = [dataset.select(mask), dataset.select(indices), Subset(dataset, indices.tolist())]
    assert state_of(forms[0]) == state_of(forms[1]) == state_of(forms[2])


@pytest.mark.parametrize(
    "make",
    [
        lambda d, n: d.select(np.roll(NUMBERS % 7 < 5, n)),
        lambda d, n: d.select(slice(n, n + 50)),
        lambda d, n: d.select([5, n, 9, 2]),
        lambda d, n: d.split(0.5, 0.5)[n],
        lambda d, n: d.split(0.5, 0.5, seed=n)[0],
        lambda d, n: tr.concat([d.select([1]), d.select([2])][:: 1 - 2 * n]),
    ],
)
def test_a_state_of_other_samples_is_refused_though_they_are_as_many(dataset, make):
    one, other = make(dataset, 0), make(dataset, 1)
    assert len(one) == len(other)
    with pytest.raises(ValueError, match="other data"):
        tr.RecordLoader(tr.IterableRecordDataset(other)).load_state_dict(state_of(one))


@pytest.mark.parametrize("fractions", [(1,), (0.9, 0.1), (1 / 3,) * 3, (0.1,) * 10, (0.5, 0, 0.5)])
def test_parts_are_disjoint_cover_the_dataset_and_keep_its_order(dataset, fractions):
    parts = list(map(all_ids, dataset.split(*fractions)))
    assert sorted(number for part in parts for number in part) == NUMBERS.tolist()
    assert parts == list(map(sorted, parts))
    assert list(map(len, parts)) == [round(SIZE * fraction) for fraction in fractions]


def test_a_part_is_random_and_depends_on_the_seed_alone(dataset, tmp_path):
    part = all_ids(dataset.split(0.5, 0.5, seed=1)[0])
    elsewhere = numbered(tmp_path / "copy", SIZE, compression="GZIP")
    assert all_ids(elsewhere.split(0.5, 0.5, seed=1)[0]) == part
    assert 55 < len(set(part) & set(all_ids(dataset.split(0.5, 0.5)[0]))) < 95
    assert 55 < sum(number < SIZE / 2 for number in part) < 95


@pytest.mark.parametrize("fractions", [(), (0.8, 0.1), (90, 10), (1.5, -0.5), (float("nan"), 1)])
def test_fractions_that_do_not_sum_to_one_are_refused(dataset, fractions):
    with pytest.raises(ValueError, match="sum to 1"):
        dataset.split(*fractions)


def test_a_list_of_fractions_is_shown_the_call_that_works(dataset):
    with pytest.raises(TypeError, match=r"split\(0.9, 0.1\)"):
        dataset.split([0.9, 0.1])


def test_streams_and_mixtures_take_torchs_subset_and_concat(dataset, tmp_path):
    first, second = random_split(dataset, [0.5, 0.5], torch.Generator().manual_seed(0))
    joined = ConcatDataset([Subset(second, [3, 1]), first]) + numbered(tmp_path / "more", 2, 900)
    expected = [second.indices[3], second.indices[1], *first.indices, 900, 901]
    assert all_ids(joined) == all_ids(tr.concat([joined])) == expected
    assert sorted(all_ids(tr.MixedDataset([joined], [1]))) == sorted(expected)


def test_what_cannot_be_joined_is_refused(dataset):
    with pytest.raises(TypeError, match="TensorDataset"):
        tr.concat([dataset, Subset(TensorDataset(torch.zeros(3)), [0])])
    with pytest.raises(TypeError, match="list of datasets"):
        tr.concat(dataset)
    with pytest.raises(ValueError, match="at least one"):
        tr.concat([])


def test_each_joined_dataset_keeps_its_transform(dataset, tmp_path):
    doubled = open_numbered(tmp_path / "data", transform=lambda s: {"id": s["id"] * 2})
    assert all_ids(tr.concat([doubled.select([3, 4]), dataset.select([5])])) == [6, 8, 5]


def test_a_subclass_may_use_the_new_methods_names_for_itself(dataset, tmp_path):
    class Mine(tr.TFRecordDataset):
        def __init__(self, path):
            self.split, self.map, self.column, self.select, self.set_epoch = "train", *[None] * 4
            super().__init__(path, {"id": tr.Feature("int64")})

    mine = Mine(tmp_path / "data")
    loader = tr.RecordLoader(tr.IterableRecordDataset(tr.concat([mine]), 64))
    assert ids(loader) == NUMBERS.tolist()


def test_class_names_survive_views_where_the_datasets_agree(dataset, tmp_path):
    other = open_numbered(tmp_path / "data")
    dataset.class_names = {"id": ["cat", "dog"], "colour": ["red"]}
    other.class_names = {"id": ["cat", "dog"], "colour": ["blue"]}
    assert dataset.split(0.5, 0.5)[0].map(dict).select([0]).class_names == dataset.class_names
    for joined in (
        tr.concat([dataset, Subset(other, [0])]),
        tr.MixedDataset([dataset, other], [1, 1]),
    ):
        assert joined.class_names == {"id": ["cat", "dog"]}


def test_files_that_were_opened_twice_are_not_split_unless_their_parts_are_disjoint(tmp_path):
    first, again, other = (numbered(tmp_path / name, 10) for name in "aab")
    with pytest.raises(ValueError, match="repeats records"):
        tr.concat([first, again]).split(0.5, 0.5)
    for parts in ([first, other], [first.select(slice(5)), again.select(slice(5, None))]):
        assert len(tr.concat(parts).split(0.5, 0.5)) == 2
