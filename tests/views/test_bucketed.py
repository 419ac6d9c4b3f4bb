import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import documents, epoch_in_stages, example, ids, plain, tokens_of, write
from tests.views.test_packed import log_normal
from tests.views.written import SEQUENCE, written


@pytest.mark.parametrize("shuffle", [False, True, "global"])
def test_each_record_comes_once_in_a_padded_batch_within_the_tokens(tmp_path, shuffle):
    lengths = [0, *log_normal(1500, 64), 0, 0, 128]
    buckets = documents(tmp_path / "data", lengths).bucket("tokens", 128, pad=-1)
    stages = [(2, None, 9), (3, None, None)]
    batches, _ = epoch_in_stages(buckets, stages, shuffle=shuffle, window_bytes=50_000)
    assert sorted(n for batch in batches for n in batch["id"]) == list(range(len(lengths)))
    for batch in batches:
        longest = max(lengths[n] for n in batch["id"])
        assert len(batch["id"]) * longest <= 128
        expected = [(tokens_of(n, lengths[n]) + [-1] * longest)[:longest] for n in batch["id"]]
        assert batch["tokens"] == expected


def test_batches_are_mostly_tokens_and_differ_between_epochs(tmp_path):
    buckets = documents(tmp_path / "data", log_normal(3000, 256)).bucket("tokens", 2048)
    loader = tr.RecordLoader(tr.IterableRecordDataset(buckets, shuffle=True))
    epochs = list(loader), list(loader)
    assert np.concatenate([batch["tokens"].ravel() > 0 for batch in epochs[0]]).mean() >= 0.9
    first, second = ({frozenset(batch["id"].tolist()) for batch in epoch} for epoch in epochs)
    assert len(first & second) < len(first) / 2


def test_other_features_batch_as_usual(tmp_path):
    records = [example(a=[1] * n, b=[2] * (3 - n), name=b"%d" % n) for n in (1, 2)]
    features = {**dict.fromkeys("ab", tr.Feature("int64", (None,))), "name": tr.Feature(bytes)}
    dataset = tr.TFRecordDataset(write(tmp_path / "data", records), features)
    for source in (dataset, dataset.map(dict)):
        (batch,) = source.bucket("a", 4)
        assert batch.pop("a_lengths").tolist() == [1, 2]
        assert plain(batch) == {"a": [[1, 0], [1, 1]], "b": [[2, 2], [2]], "name": [b"1", b"2"]}
        assert isinstance(batch["b"], tr.Ragged)


def test_a_map_after_gets_whole_batches(tmp_path):
    buckets = documents(tmp_path / "data", [2, 2, 4]).bucket("tokens", 4)
    shapes = tr.IterableRecordDataset(buckets.map(lambda batch: tuple(batch["tokens"].shape)))
    assert sorted(shapes) == [(1, 4), (2, 2)]


def test_an_empty_dataset_has_no_batches(tmp_path):
    assert (
        list(tr.IterableRecordDataset(documents(tmp_path / "data", []).bucket("tokens", 4))) == []
    )


def test_a_record_too_long_and_a_batch_size_are_refused(tmp_path):
    dataset = documents(tmp_path / "data", [2, 5])
    with pytest.raises(ValueError, match=r"data: record 1\b.*length 5.*select"):
        dataset.bucket("tokens", 4)
    with pytest.raises(ValueError, match="batch_size=None"):
        tr.IterableRecordDataset(dataset.bucket("tokens", 8), 2)


@pytest.mark.parametrize("mapped", [False, True])
def test_several_keys_of_unequal_lengths_each_stay_within_the_tokens(tmp_path, mapped):
    lengths = np.random.default_rng(0).integers(30, size=(200, 2))
    rows = ({"id": n, "a": [1] * a, "b": [2] * b} for n, (a, b) in enumerate(lengths))
    features = {"id": tr.Feature("int64"), "a": SEQUENCE, "b": tr.Feature("int64", (None,), pad=-1)}
    dataset = written(tmp_path / "data", rows, features)
    batches = list((dataset.map(dict) if mapped else dataset).bucket(["a", "b"], 128))
    assert sorted(ids(batches)) == list(range(200))
    for batch in batches:
        own = lengths[batch["id"].numpy()]
        assert max(batch["a"].numel(), batch["b"].numel()) <= 128
        assert np.c_[batch["a_lengths"], batch["b_lengths"]].tolist() == own.tolist()
        assert (batch["b"] == -1).sum() == batch["b"].numel() - own[:, 1].sum()


DURATIONS = np.random.default_rng(0).gamma(4, 1, 300).astype("f4").clip(0, 12)


@pytest.fixture
def speech(tmp_path):
    rows = ({"id": n, "seconds": seconds, "flac": b"x"} for n, seconds in enumerate(DURATIONS))
    features = {"id": tr.Feature("int64"), "seconds": tr.Feature("float32")}
    return written(tmp_path / "speech", rows, features | {"flac": tr.Feature(bytes)})


def test_a_stored_number_plans_buckets_without_the_map_that_decodes(speech):
    decoded = []

    def decode(sample):
        decoded.append(sample)
        return {"id": sample["id"], "wave": torch.ones(int(10 * sample["seconds"]))}

    buckets = speech.map(decode, pad={"wave": 0}).bucket("seconds", 40.5)
    assert len(decoded) <= 3
    batches = list(tr.IterableRecordDataset(buckets, shuffle=True))
    assert sorted(ids(batches)) == list(range(300))
    room = [len(batch["id"]) * DURATIONS[batch["id"].numpy()].max() for batch in batches]
    assert max(room) <= 40.5
    assert DURATIONS.sum() / sum(room) > 0.9
    assert all(batch["wave"].sum(1).tolist() == batch["wave_lengths"].tolist() for batch in batches)


def test_a_number_that_divides_the_tokens_fills_them(speech):
    buckets = speech.select(slice(30)).map(lambda s: {"id": s["id"], "n": 1.5}).bucket("n", 15)
    assert [len(batch["id"]) for batch in buckets] == [10] * 3


def test_a_number_that_a_map_changes_is_taken_from_the_map_or_is_an_error(speech):
    doubled = speech.map(lambda s: {**s, "seconds": 2 * s["seconds"]}).bucket("seconds", 50)
    assert max(len(batch["id"]) * batch["seconds"].max() for batch in doubled) <= 50
    one = speech.map(lambda s: {**s, "seconds": s["seconds"] + (s["id"] == 7)}).bucket(
        "seconds", 50
    )
    with pytest.raises(tr.FeatureError, match=r"record 7\b.*another name"):
        list(one)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda d: d.bucket("seconds", 5), ValueError, r"speech: record \d+.*'seconds'.*Raise"),
        (lambda d: d.map(lambda s: {"n": -1}).bucket("n", 5), ValueError, "'n' is -1.*Leave"),
        (lambda d: d.map(lambda s: {"n": np.nan}).bucket("n", 5), ValueError, "'n' is nan"),
        (lambda d: d.bucket("seconds", float("inf")), ValueError, "finite"),
        (lambda d: d.bucket("seconds", 50, pad=0), TypeError, "dict by key"),
        (lambda d: d.bucket("seconds", 50, pad={"wave": 0}), ValueError, "pad names.*'wave'"),
        (lambda d: d.bucket("flac", 50), ValueError, "one value"),
        (lambda d: d.bucket("second", 50), ValueError, "no feature 'second'"),
        (lambda d: d.map(lambda s: {"a": [1]}).bucket("a", 2.5), TypeError, "integer"),
    ],
)
def test_what_cannot_be_bucketed_is_refused_at_once(speech, call, error, words):
    with pytest.raises(error, match=words):
        call(speech)


def test_a_sequence_whose_time_is_not_its_first_axis_is_refused(speech):
    waves = speech.map(lambda s: {"wave": torch.zeros(1, int(s["id"]))}, pad={"wave": 0})
    with pytest.raises(ValueError, match=r"'wave'.*axis.*stored number"):
        waves.bucket("wave", 100)
    assert waves.bucket("seconds", 50)[0]["wave"].ndim == 3


@pytest.mark.parametrize("workers", [0, 2])
def test_a_collate_fn_gets_each_buckets_records_with_their_source(tmp_path, workers):
    buckets = documents(tmp_path / "data", [2, 1, 4]).bucket("tokens", 4)
    mixed = tr.MixedDataset([buckets], [1], source_key="source")
    stream = tr.IterableRecordDataset(mixed, shuffle=True, collate_fn=list)
    batches = plain(list(tr.RecordLoader(stream, num_workers=workers)))
    records = [
        {"id": n, "tokens": tokens_of(n, size), "source": 0} for n, size in enumerate([2, 1, 4])
    ]
    assert sorted(batches, key=len) == [records[2:], records[:2]]
    with pytest.raises(ValueError, match="Move the map before"):
        tr.IterableRecordDataset(buckets.map(dict), collate_fn=list)


def test_a_stock_loader_takes_buckets_with_no_batch_size(tmp_path):
    buckets = documents(tmp_path / "data", [2, 2, 4]).bucket("tokens", 4)
    assert sorted(batch["tokens"].shape for batch in DataLoader(buckets, None)) == [(1, 4), (2, 2)]
