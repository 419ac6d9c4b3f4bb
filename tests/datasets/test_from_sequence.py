"""Lists and other libraries' datasets as sources."""

import datetime
import pickle
import sqlite3

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import torchrecords as tr
from tests.support import documents, epoch_in_stages, ids, numbered, plain, require, tokens_of

ROWS = [{"id": n, "tokens": tokens_of(n, n % 7), "name": f"row {n}"} for n in range(50)]


class Table:
    """sqlite3 refuses any thread but the one that connected."""

    def __init__(self):
        self.database = sqlite3.connect(":memory:")

    def __len__(self):
        return len(ROWS)

    def __getitem__(self, index):
        return ROWS[self.database.execute("select ?", [index]).fetchone()[0]]


def hugging_face():
    require("datasets")
    import datasets

    return datasets.Dataset.from_list(ROWS)


@pytest.fixture(params=[lambda: ROWS, Table, pytest.param(hugging_face, marks=pytest.mark.slow)])
def dataset(request):
    samples = request.param()
    yield tr.from_sequence(samples, name="rows")
    if isinstance(samples, Table):
        samples.database.close()


def tokens_in(batches):
    return sorted(token for batch in batches for token in batch["tokens"].ravel().tolist() if token)


def test_it_has_every_view_and_resumes_on_other_ranks(dataset):
    assert (len(dataset), dataset[-1], dataset.locate(7)[:2]) == (50, ROWS[-1], ("rows", 7))
    samples, _ = epoch_in_stages(dataset, [(2, None, 5), (3, None, None)], shuffle=True)
    assert sorted(samples, key=lambda row: row["id"]) == ROWS
    assert dataset.column("name").tolist() == [row["name"] for row in ROWS]
    assert plain(dataset.column("tokens")) == [row["tokens"] for row in ROWS]
    everything = sorted(token for row in ROWS for token in row["tokens"])
    for view, size in [
        (dataset.map(dict, pad={"tokens": 0}), 8),
        (tr.MixedDataset([dataset.pack("tokens", 16)], [1]), 2),
        (dataset.bucket("tokens", 16), None),
        (dataset.map(lambda row: {"tokens": row["tokens"]}).spans("tokens", 1), 8),
    ]:
        assert tokens_in(tr.IterableRecordDataset(view, size, shuffle=True)) == everything


def test_a_torch_dataset_batches_as_in_its_own_loader():
    own = TensorDataset(torch.arange(12.0).reshape(6, 2), torch.arange(6))
    dataset, expected = tr.from_sequence(own, name="own"), plain(list(DataLoader(own, 4)))
    assert plain(list(DataLoader(dataset, 4))) == expected
    assert (
        plain(list(tr.RecordLoader(tr.IterableRecordDataset(dataset, 4), num_workers=2)))
        == expected
    )
    assert plain(list(pickle.loads(pickle.dumps(dataset)))) == plain(list(own))


def test_one_of_our_own_datasets_may_be_wrapped(tmp_path):
    wrapped = tr.from_sequence(numbered(tmp_path / "data", 5), name="ours")
    assert ids(DataLoader(wrapped, 2)) == list(range(5))


def test_a_map_that_edits_in_place_leaves_the_users_samples_alone():
    def edit(sample):
        sample["array"] += 1
        sample["inner"]["list"].pop()
        return sample

    samples = [{"array": np.zeros(1), "inner": {"list": [1, 2]}}]
    tr.from_sequence(samples, name="mine").map(edit)[0]
    assert plain(samples) == [{"array": [0], "inner": {"list": [1, 2]}}]


def test_what_no_tensor_holds_stays_a_list():
    day = datetime.date(2020, 1, 1)
    rows = [
        {"n": 1, "maybe": None, "day": day, "boxes": []},
        {"n": 2, "maybe": 3, "day": day, "boxes": [{"x": 1}]},
    ]
    batch = tr.from_sequence(rows, name="rows").map(dict).read_batch([0, 1])
    assert batch.pop("n").tolist() == [1, 2]
    assert batch == {"maybe": [None, 3], "day": [day, day], "boxes": [[], [{"x": 1}]]}


@pytest.mark.parametrize(("samples", "name"), [(ROWS, "other"), (ROWS[1:], "rows")])
def test_a_state_knows_it_by_name_and_length(samples, name):
    one, other = (
        tr.RecordLoader(tr.IterableRecordDataset(tr.from_sequence(own, name=label)))
        for own, label in [(ROWS, "rows"), (samples, name)]
    )
    with pytest.raises(ValueError, match="other data"):
        other.load_state_dict(one.state_dict())


def test_an_error_names_the_source_and_the_sample():
    rows = tr.from_sequence([{"tokens": [1]}, {"text": "a"}], name="chat")
    with pytest.raises(ValueError, match=r"chat: record 1\b.*no feature 'tokens'"):
        rows.pack("tokens", 8)


@pytest.mark.parametrize(
    ("samples", "name", "words"),
    [
        (iter(ROWS), "x", "length"),
        ({"train": ROWS}, "x", "split"),
        ("a.txt", "x", "length"),
        (ROWS, None, "name"),
    ],
)
def test_what_is_no_sequence_of_samples_is_refused(samples, name, words):
    with pytest.raises(TypeError, match=words):
        tr.from_sequence(samples, name=name)


@pytest.mark.parametrize("order", [1, -1])
def test_python_numbers_and_lists_batch_with_stored_features(tmp_path, order):
    joined = tr.concat(
        [
            tr.from_sequence(ROWS[:2], name="rows").map(without_name),
            documents(tmp_path / "data", [2], 7),
        ][::order]
    )
    batch = joined.read_batch(range(3))
    assert sorted(batch["id"].tolist()) == [0, 1, 7]
    assert sorted(batch["tokens"].lengths.tolist()) == [0, 1, 2]


def without_name(row):
    return {"id": row["id"], "tokens": row["tokens"]}


def test_spans_carry_values_that_only_some_sources_have():
    sources = [tr.from_sequence([{"steps": [1, 2], "reward": own}], name="x") for own in (None, 3)]
    assert tr.concat(sources).spans("steps", 2).read_batch([0, 1])["reward"] == [None, 3]


def test_a_dataset_of_ours_beneath_follows_the_streams_epoch_and_keeps_one_packing(tmp_path):
    drawn = numbered(tmp_path / "data", 8).map(lambda _, rng: {"id": rng.integers(10**9)}, seed=0)
    loader = tr.RecordLoader(tr.IterableRecordDataset(tr.from_sequence(drawn, name="drawn"), 4))
    for epoch, seen in enumerate([ids(loader), ids(loader)]):
        drawn.set_epoch(epoch)
        assert seen == ids([drawn.read_batch(range(8))])

    packs = documents(tmp_path / "text", [1 + n % 7 for n in range(200)]).pack("tokens", 16)
    held_out = tr.from_sequence(packs, name="packs").select(range(5))
    for loader in (tr.RecordLoader(tr.IterableRecordDataset(held_out)), DataLoader(held_out)):
        assert plain(list(loader)) == plain(list(loader))
