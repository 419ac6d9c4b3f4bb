"""What is held out is never trained on, and a choice is never misread."""

import hashlib

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset, SubsetRandomSampler, random_split

import torchrecords as tr
from tests.support import documents, ids, numbered
from tests.views.written import NUMBER, SEQUENCE, written


@pytest.fixture
def dataset(tmp_path):
    return documents(tmp_path / "data", np.random.default_rng(0).integers(1, 20, 200))


def records_in(batches):
    return {
        (token - 1) // 10**6 for batch in batches for token in batch["tokens"].unique().tolist()
    }


PARTS = {
    "split": lambda d: d.split(0.8, 0.2),
    "slices": lambda d: (d.select(slice(5, None)), d.select(slice(5))),
    "random_split": lambda d: random_split(d, [0.8, 0.2], torch.Generator().manual_seed(0)),
    "of a concat of a map": lambda d: tr.concat([d.map(dict)]).split(0.8, 0.2),
}
LOADERS = {
    "stream": lambda part: tr.RecordLoader(tr.IterableRecordDataset(part, shuffle=True)),
    "stock": lambda part: DataLoader(part, None, shuffle=True),
}


@pytest.mark.slow
@pytest.mark.parametrize("view", ["pack", "bucket"])
@pytest.mark.parametrize("parts", PARTS)
@pytest.mark.parametrize("loader", LOADERS)
def test_parts_of_packs_and_buckets_share_no_record_in_any_epoch(dataset, view, parts, loader):
    loaders = map(LOADERS[loader], PARTS[parts](getattr(dataset, view)("tokens", 64)))
    train, held_out = (records_in(batch for _ in range(3) for batch in one) for one in loaders)
    assert train & held_out <= {-1}
    assert train | held_out >= set(range(200))


def test_a_sampler_of_some_packs_keeps_them_as_they_are(dataset):
    loader = DataLoader(dataset.pack("tokens", 64), 4, sampler=SubsetRandomSampler(range(4)))
    assert records_in(loader) == records_in(loader) == records_in(loader)


def test_a_part_of_packs_is_still_augmented_anew_and_all_of_them_are_still_repacked(dataset):
    packs = dataset.pack("tokens", 64)
    noisy = packs.map(lambda pack, rng: {**pack, "noise": rng.random()}, seed=0)
    part, everything = noisy.select([0]), packs.select(slice(None, None, -1))
    before = part[0], everything[0]
    packs.set_epoch(1)
    assert part[0]["tokens"].equal(before[0]["tokens"])
    assert part[0]["noise"] != before[0]["noise"]
    assert not everything[0]["tokens"].equal(before[1]["tokens"])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda d: tr.MixedDataset([d], [1]).map(dict), "MixedDataset"),
        (lambda d: tr.MixedDataset([d], [1], advance=False), "MixedDataset"),
        (lambda d: tr.from_sequence(tr.MixedDataset([d], [1]), name="x"), "MixedDataset"),
        (lambda d: tr.from_sequence(d + d, name="x"), "repeats"),
        (lambda d: d.spans("tokens", 3, hop=2), "spans that overlap"),
        (lambda d: d.spans("tokens", {"tokens": [-1, 0]}), "spans that overlap"),
        (lambda d: d.select([1, 2, 1]), "repeats"),
        (lambda d: d.select([1, 2, 1]).pack("tokens", 32), "repeats"),
        (lambda d: tr.concat([d, d.map(dict)]), "repeats"),
        (lambda d: tr.concat([d.select(slice(100)), Subset(d, [99])]), "repeats"),
        (lambda d: tr.concat([d.pack("tokens", 32), d.pack("tokens", 64)]), "repeats"),
    ],
)
def test_a_split_of_what_holds_data_twice_is_refused(dataset, make, words):
    with pytest.raises(ValueError, match=f"{words}.*Split first"):
        make(dataset).split(0.5, 0.5)


def test_a_split_of_overlapping_records_is_refused(tmp_path):
    (tmp_path / "data").write_bytes(bytes(100))
    with pytest.raises(ValueError, match="hop_bytes"):
        tr.FixedLengthRecordDataset(tmp_path / "data", 8, hop_bytes=4).split(0.5, 0.5)


@pytest.mark.parametrize(
    "make",
    [
        lambda d: d.spans("tokens", 3, hop=3),
        lambda d: tr.concat(d.split(0.5, 0.5)),
        lambda d: tr.from_sequence(d, name="x"),
        lambda d: tr.from_sequence(Subset(range(9), [1, 2]), name="x"),
    ],
)
def test_a_split_of_what_holds_data_once_is_allowed(dataset, make):
    view = make(dataset)
    assert sum(map(len, view.split(0.5, 0.5))) == len(view)


def test_overlapping_spans_may_be_split_by_their_record_and_not_by_their_step(dataset):
    spans = dataset.spans("tokens", 3)
    train, held_out = (set(part.column("id")) for part in spans.split(0.7, 0.3, by="id"))
    assert train and held_out and not train & held_out
    with pytest.raises(ValueError, match="overlap"):
        spans.split(0.7, 0.3, by="step")


def people(path, count, kind, feature):
    rows = ({"id": n, "person": kind(n // 3)} for n in range(count))
    return written(path, rows, {"id": NUMBER, "person": feature})


KEYS = {
    "int": (int, NUMBER),
    "text": (lambda n: f"person {n}", tr.Feature(str)),
    "float": (lambda n: n / 4, tr.Feature("float32")),
    "list": (lambda n: [n % 10] * (n // 10), SEQUENCE),
}


@pytest.mark.parametrize("key", KEYS)
def test_a_split_by_a_key_keeps_groups_together_and_holds_as_the_data_grows(tmp_path, key):
    small, large = (people(tmp_path / str(size), size, *KEYS[key]) for size in (300, 900))
    few, many = ([p.column("id") for p in d.split(0.7, 0.3, by="person")] for d in (small, large))
    assert sorted(np.concatenate(many)) == list(range(900))
    assert not set(many[0] // 3) & set(many[1] // 3)
    assert [own.tolist() for own in few] == [own[own < 300].tolist() for own in many]
    assert 0.6 < len(many[0]) / 900 < 0.8
    assert set(large.split(0.7, 0.3, by="person", seed=1)[0].column("id")) != set(many[0])


def test_a_values_part_depends_neither_on_its_type_nor_on_the_release():
    def held_out(values):
        rows = tr.from_sequence([{"id": n, "key": key} for n, key in enumerate(values)], name="x")
        return rows.split(0.5, 0.5, by="key")[1].column("id").tolist()

    numbers, names = range(-6, 6), [hashlib.sha1(bytes(n)).hexdigest() for n in range(12)]
    assert held_out(numbers) == held_out(map(float, numbers)) == held_out(np.int8(numbers))
    assert held_out(names) == held_out(name.encode() for name in names)
    assert (held_out(numbers), held_out(names)) == (
        [0, 1, 2, 5, 6, 7, 8, 9],
        [1, 3, 4, 6, 7, 8, 10],
    )


@pytest.mark.parametrize("form", [np.array, list, torch.tensor, np.uint8, np.float32])
def test_a_column_of_flags_is_not_taken_for_indices(tmp_path, form):
    dataset = numbered(tmp_path / "data", 4)
    with pytest.raises(ValueError, match="!= 0"):
        dataset.select(form([1, 0, 1, 1]))
    assert ids(dataset.select([1, 0, 1])) == [1, 0, 1]
    assert ids(dataset.select([2, 3]).select([1, 0])) == [3, 2]


@pytest.mark.parametrize("view", ["pack", "bucket", "spans"])
@pytest.mark.parametrize(
    "over",
    [
        lambda wrong, right: wrong,
        lambda wrong, right: wrong.map(lambda sample: {"tokens": sample["tokens"]}),
        lambda wrong, right: tr.concat([right, wrong.select([0])]),
    ],
)
def test_a_sequence_that_no_record_holds_is_refused(tmp_path, dataset, view, over):
    rows = [{"id": 0, "input_ids": [1, 2]}] * 3
    wrong = written(tmp_path / "misspelt", rows, {"id": NUMBER, "tokens": SEQUENCE})
    with pytest.raises(ValueError, match=r"None of the 3 records.*misspelt.*'tokens'"):
        getattr(over(wrong, dataset), view)("tokens", 32)


@pytest.mark.parametrize("mapped", [False, True])
def test_records_that_hold_an_empty_sequence_are_bucketed(tmp_path, mapped):
    empty = documents(tmp_path / "data", [0] * 5)
    assert (empty.map(dict) if mapped else empty).bucket("tokens", 8)[0]["tokens"].shape == (5, 0)


@pytest.mark.parametrize("view", ["pack", "bucket", "spans"])
def test_a_selections_order_survives(tmp_path, view):
    order = np.random.default_rng(0).permutation(1200)
    ordered = getattr(documents(tmp_path / "data", [2] * 1200).select(order), view)("tokens", 2)
    assert records_in(ordered[n] for n in range(200)) <= set(order[:264].tolist())
