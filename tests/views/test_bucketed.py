import numpy as np
import pytest

import torchrecords as tr
from tests.support import documents, epoch_in_stages, example, plain, tokens_of, write
from tests.views.test_packed import log_normal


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
    buckets = documents(tmp_path / "data", log_normal(6000, 256)).bucket("tokens", 2048)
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
